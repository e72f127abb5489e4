"""Says, for each service, what its traces lack, which metrics that rules out, and what would fix it."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain

from msgspec import Struct

from spanscore_collector.case import Case, ModelCall, Passage, Retrieval, ToolCall
from spanscore_collector.dialects import DIALECTS
from spanscore_collector.dialects.step import Step
from spanscore_collector.store import Selection, Store
from spanscore_collector.store.database import REJECTED
from spanscore_collector.store.derived import Deriver

_CAPTURE = "{capture}"
_SETTINGS = {dialect.dialect: dialect.capture_setting for dialect in DIALECTS}
_TOOL_METRICS = ("tool_correctness", "loop_detection", "step_efficiency", "tool_arguments", "tool_choice")
_CONTEXT_METRICS = ("contextual_precision", "contextual_recall", "contextual_relevancy")
_RANK_METRICS = ("retrieval_recall", "retrieval_precision", "retrieval_ndcg")
_CONVERSATION_METRICS = ("turn_relevancy", "conversation_completeness", "context_carry_over", "self_contradiction")


class Check(Struct, frozen=True):
    field: str
    problem: str
    lacks: Callable[[Case], bool]
    rules_out: tuple[str, ...]
    fix: str


def _succeeded(case: Case) -> list[ModelCall]:
    return [call for call in case.model_calls if not call.error]


def _unpriced(case: Case) -> list[ModelCall]:
    metered = (call for call in _succeeded(case) if call.input_tokens is not None and call.output_tokens is not None)
    return [call for call in metered if call.cost is None]


def _has_cut_content(case: Case) -> bool:
    parts: Iterable[ToolCall | Retrieval | Passage] = chain(
        case.tools_called or (), case.retrievals or (), case.instructions, case.history, case.prompts
    )
    return any(part.cut for part in parts) or "input" in case.cut or "output" in case.cut


CHECKS = (
    Check(
        "input",
        "the question is not recorded",
        lambda case: case.input is None,
        ("answer_relevancy", "task_completion", "tool_choice"),
        _CAPTURE,
    ),
    Check(
        "output",
        "the answer is not recorded",
        lambda case: case.output is None and case.error is None and not case.tools_called,
        ("faithfulness", "error_recovery", "answer_relevancy", "answer_correctness", "exact_match", "rubric"),
        f"put @spanscore.agent on the function that answers, so that a request is one trace; or {_CAPTURE}",
    ),
    Check(
        "tools_called", "tool calls are not recorded", lambda case: case.tools_called is None, _TOOL_METRICS, _CAPTURE
    ),
    Check(
        "tool_arguments",
        "tools' arguments are not recorded",
        lambda case: any(call.arguments is None for call in case.tools_called or ()),
        _TOOL_METRICS,
        _CAPTURE,
    ),
    Check(
        "tool_results",
        "tools' results are not recorded",
        lambda case: any(call.result is None and not call.error for call in case.tools_called or ()),
        ("faithfulness",),
        f"put the whole request inside one span, so that its model calls share a trace; or {_CAPTURE}",
    ),
    Check(
        "tool_definitions",
        "tools' schemas are not recorded",
        lambda case: bool(case.tools_called) and not any(tool.parameters for tool in case.tool_definitions),
        ("tool_arguments",),
        "use an instrumentor that records tool definitions, such as spanscore.init() or OpenInference",
    ),
    Check(
        "retrievals",
        "retrieval is not recorded",
        lambda case: case.retrievals is None,
        (*_CONTEXT_METRICS, *_RANK_METRICS),
        "decorate the search function with @spanscore.retriever, or name its span under [mapping.spans]",
    ),
    Check(
        "retrieval_context",
        "retrieved documents have no text",
        lambda case: bool(case.retrievals) and case.retrieval_context is None,
        _CONTEXT_METRICS,
        f"name the attribute that holds the documents under [mapping]; or {_CAPTURE}",
    ),
    Check(
        "instructions",
        "no system prompt is recorded",
        lambda case: bool(case.model_calls) and not case.instructions,
        ("role_adherence", "policy_adherence"),
        f"if the application has one, {_CAPTURE}; else give these metrics a role or policy",
    ),
    Check(
        "llm_calls",
        "no model call is recorded",
        lambda case: not case.model_calls,
        ("token_budget", "cost_budget"),
        "instrument the model's client, or decorate the function that calls it with @spanscore.llm",
    ),
    Check(
        "tokens",
        "token counts are not recorded",
        lambda case: any(call.input_tokens is None or call.output_tokens is None for call in _succeeded(case)),
        ("token_budget", "cost_budget"),
        'for streams, pass stream_options={"include_usage": True}',
    ),
    Check(
        "cost",
        "a model has no known price",
        lambda case: bool(_unpriced(case)),
        ("cost_budget",),
        "add {models} under [prices] in spanscore.toml, then run `spanscore rederive`",
    ),
    Check(
        "session_id",
        "no session is recorded",
        lambda case: case.session_id is None,
        _CONVERSATION_METRICS,
        "if there are conversations, set session.id on a span or use spanscore.session(); "
        "Logfire scrubs session.id, and MLflow does not export its own, so there set gen_ai.conversation.id",
    ),
    Check(
        "root",
        "the root span is missing",
        lambda case: not case.finished,
        ("latency_budget",),
        "send the calling service's spans here too, and flush before the process exits",
    ),
    Check(
        "dropped_attributes",
        "the sender dropped attributes or events",
        lambda case: "attributes" in case.cut,
        ("faithfulness",),
        "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT, which are 128 by default",
    ),
    Check(
        "cut",
        "content was cut short",
        _has_cut_content,
        ("faithfulness",),
        "raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, or record less in one value",
    ),
)


class Finding(Struct, frozen=True):
    field: str
    problem: str
    cases: int
    rules_out: tuple[str, ...]
    """The metrics that cannot score those cases, or can only in part."""
    fix: str
    example: str
    """A trace id."""


class Service(Struct, frozen=True):
    name: str | None
    dialects: tuple[str, ...]
    traces: int
    cases: int
    findings: tuple[Finding, ...]


def examine(store: Store, selection: Selection, *, latest: int = 500) -> list[Service]:
    """Looks at each service's latest traces. A trace counts for every service that did LLM work in it."""
    condition, params = selection.sql()
    with store.read() as con:
        rows = con.execute(
            f"""
            SELECT service, trace_id, list(DISTINCT dialect) FILTER (kind <> 'other' AND dialect <> 'none'),
                bool_or(kind <> 'other') AS worked
            FROM spans WHERE trace_id IN (SELECT trace_id FROM traces WHERE {condition})
            GROUP BY service, trace_id
            QUALIFY row_number() OVER (PARTITION BY service, worked ORDER BY max(start_time) DESC, trace_id) <= ?
            ORDER BY service, max(start_time) DESC, trace_id
            """,
            [*params, latest],
        ).fetchall()
    seen: dict[str | None, dict[str, list[str] | None]] = {}
    for service, trace_id, dialects, worked in rows:
        seen.setdefault(service, {})[trace_id] = sorted(dialects or [Step.dialect]) if worked else None
    return [_examine_service(store, name, traces) for name, traces in seen.items()]


def _examine_service(store: Store, name: str | None, traces: dict[str, list[str] | None]) -> Service:
    dialects_of = {trace_id: dialects for trace_id, dialects in traces.items() if dialects}
    lacking: dict[str, list[str]] = {check.field: [] for check in CHECKS}
    models: set[str] = set()
    cases = 0
    for case, _ in chain.from_iterable(store.cases(Selection(trace_ids=list(dialects_of)))):
        cases += 1
        models.update(call.model or "the model's name" for call in _unpriced(case))
        for check in CHECKS:
            if check.lacks(case):
                lacking[check.field].append(case.id)
    findings = []
    for check in CHECKS:
        if ids := lacking[check.field]:
            settings = (
                _SETTINGS.get(dialect, Step.capture_setting) for dialect in _commonest(dialects_of[i] for i in ids)
            )
            fix = check.fix.replace(_CAPTURE, "; or ".join(settings)).replace("{models}", ", ".join(sorted(models)[:5]))
            findings.append(Finding(check.field, check.problem, len(ids), check.rules_out, fix, ids[-1]))
    return Service(name, _commonest(dialects_of.values()), len(traces), cases, tuple(findings))


def _commonest(dialects: Iterable[list[str]]) -> tuple[str, ...]:
    return tuple(name for name, _ in Counter(chain.from_iterable(dialects)).most_common())


def store_notes(store: Store) -> list[str]:
    """What is amiss with the stored data as a whole."""
    with store.read() as con:
        [(unread, outdated, spanless)] = con.execute(
            """
            SELECT count(*) FILTER (derived_by = 'failed'),
                count(*) FILTER (span_count > 0 AND derived_by NOT IN ('failed', ?)), count(*) FILTER (span_count = 0)
            FROM trace_rows
            """,
            [Deriver(store.config).identity],
        ).fetchall()
    rejected = store.inbox / REJECTED
    counts = {
        "Traces read by an older version, mapping or price list: {:,}. Run `spanscore rederive`.": outdated,
        "Traces whose spans are stored but could not be read: {:,}. Please report this.": unread,
        "Traces with log records but no spans: {:,}. Export traces here as well as logs.": spanless,
    }
    notes = [note.format(count) for note, count in counts.items() if count]
    if files := sum(1 for _ in rejected.glob("*.pb")):
        notes.append(f"Requests that could not be stored: {files:,}. They are in {rejected}.")
    return notes
