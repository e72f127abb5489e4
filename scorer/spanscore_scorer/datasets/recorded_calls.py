"""Reads a trace's tool calls and retrievals as a replayed run needs them.

A case has them as a metric should see them: parsed, unwrapped, and counted once. The application needs what each
function really returned or raised, so our own spans are read as they are, and the case serves for other tracers'.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, json, to_builtins

from spanscore import conventions as names
from spanscore_collector.case import Case, ToolCall
from spanscore_collector.records import STATUS_ERROR, Span
from spanscore_collector.store import Store
from spanscore_collector.store.access import extents, raw
from spanscore_scorer.goldens import FRAMEWORK, RecordedCall

Spans = Mapping[str, Span]
Fields = dict[str, Any]

_KINDS = {names.EXECUTE_TOOL: "tool", names.RETRIEVAL: "retriever"}
_FRAMEWORKS = re.compile(
    r"lang(chain|graph)|llama.?index|crewai|dspy|openai.agents|pydantic.ai|strands|vertex\.agent|adk|mcp|chroma|qdrant"
)
"""In the name of a tracer that records a library whose calls replay intercepts."""
_METHOD = re.compile(r"\.(_?a?retrieve|forward)$")


def spans_by_trace(store: Store, trace_ids: Sequence[str]) -> dict[str, dict[str, Span]]:
    with store.read(drain=False) as con:
        rows = extents.select(con, "spans", raw.SPAN_FIELDS, extents.find(con, trace_ids))
    found: dict[str, dict[str, Span]] = {}
    for span in raw.read_spans(rows):
        found.setdefault(span.trace_id, {})[span.span_id] = span
    return found


def recorded_calls(case: Case, spans: Spans, turn: int | None = None) -> list[RecordedCall]:
    """Of one trace, in order of start. Calls inside another are kept, for when that one is to run for real."""
    own = {span.span_id: fields for span in spans.values() if (fields := _own_call(span))}
    for call in case.tools_called or ():
        if call.span_id in own and own[call.span_id]["name"] != call.name:
            own[call.span_id]["requested_as"] = call.name
        if call.span_id in own and call.generated:
            own[call.span_id]["grounds"] = _found_inside(call.span_id, case, spans)
    placed = [
        (spans[span_id].start_ns, fields)
        for span_id, fields in own.items()
        if not any(own.get(above, {}).get("name") == fields["name"] for above in _ancestors(spans[span_id], spans))
        and fields.get("paused") != []  # it waited for approval before it ran, and has another span for that
    ]
    placed += _other_calls(case, spans, own)
    return [RecordedCall(**fields, turn=turn) for _, fields in sorted(placed, key=lambda entry: entry[0])]


def _found_inside(tool_span_id: str, case: Case, spans: Spans) -> list[Any]:
    found = [(call.span_id, call.result) for call in case.tools_called or () if not (call.error or call.generated)]
    found += [(each.span_id, chunk.text) for each in case.retrievals or () for chunk in each.chunks or ()]
    found += [(given.span_id, given.text) for given in case.instructions]
    return [
        result
        for span_id, result in found
        if result is not None and span_id and span_id in spans and tool_span_id in _ancestors(spans[span_id], spans)
    ]


def _ancestors(span: Span, spans: Spans) -> Iterator[str]:
    for _ in spans:  # a faulty trace may have a cycle
        if span.parent_span_id is None or span.parent_span_id not in spans:
            return
        span = spans[span.parent_span_id]
        yield span.span_id


def _own_call(span: Span) -> Fields | None:
    attributes = span.attributes
    if span.scope.name != names.SCOPE or (kind := _KINDS.get(str(attributes.get(names.OPERATION)))) is None:
        return None
    if kind == "tool":
        name, arguments, held_in = attributes.get(names.TOOL_NAME), _data(span, names.TOOL_ARGUMENTS), names.TOOL_RESULT
    else:
        query = {"query": attributes[names.RETRIEVAL_QUERY]} if names.RETRIEVAL_QUERY in attributes else {}
        name, held_in = attributes.get(names.DATA_SOURCE), names.RETRIEVAL_DOCUMENTS
        arguments = {**given, **query} if isinstance(given := _data(span, names.INPUT), dict) else query
    return {
        "name": str(name),
        "kind": kind,
        "arguments": arguments,
        "result": _data(span, held_in),
        "form": _data(span, names.FORM),
        "paused": _data(span, names.PAUSED),
        "source": attributes.get(names.FUNCTION) if names.KIND in attributes else FRAMEWORK,
        "incomplete": attributes.get(names.CONTENT) is False or held_in in str(attributes.get(names.CUT)),
        **_failure(span),
    }


def _data(span: Span, name: str) -> Any:
    if isinstance(text := span.attributes.get(name), str):
        with suppress(DecodeError):
            return json.decode(text)
    return text


def _failure(span: Span) -> Fields:
    if span.status_code != STATUS_ERROR:
        return {}
    raised = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    kind = raised.get("exception.type") or span.attributes.get(names.ERROR_TYPE)
    message = raised.get("exception.message", (span.status_message or "").removeprefix(f"{kind}: "))
    return {"error": str(message), "error_type": str(kind) if kind else None}


def _other_calls(case: Case, spans: Spans, own: Mapping[str, Fields]) -> Iterator[tuple[int, Fields]]:
    """Those that only another tracer recorded, or that only the messages of a model tell of."""

    def is_ours_too(span: Span, name: str) -> bool:
        twins = (spans[span_id] for span_id, fields in own.items() if fields["name"] == name)
        return span.span_id in own or any(one.start_ns <= span.end_ns and span.start_ns <= one.end_ns for one in twins)

    def source(span: Span) -> str | None:
        return FRAMEWORK if _FRAMEWORKS.search(span.scope.name or "") else None

    for call in case.tools_called or ():
        fields = {"name": call.name, "arguments": call.arguments, "result": call.result}
        span = spans.get(call.span_id or "")
        if span and call.start_ns is not None:
            if not is_ours_too(span, call.name):
                failure = _failure(span)
                if (failure.get("error_type") or "").isupper() and call.result is not None:
                    failure = {}  # a code such as TOOL_ERROR, for a result that reports an error
                elif failure:
                    fields["result"] = None  # it is what the model was told of the exception
                is_lacking = call.cut or (call.result is None and not failure)
                yield span.start_ns, {**fields, **failure, "source": source(span), "incomplete": is_lacking}
        elif _was_run(call, case):
            yield span.end_ns if span else 0, {**fields, "incomplete": call.cut or call.result is None}
    for found in case.retrievals or ():
        name, span = _METHOD.sub("", found.name or "retriever"), spans.get(found.span_id or "")
        if span and not (span.scope.name == names.SCOPE or is_ours_too(span, name)):
            documents = [to_builtins(chunk) for chunk in found.chunks or ()]
            yield (
                span.start_ns,
                {
                    "name": name,
                    "kind": "retriever",
                    "arguments": {"query": found.query} if found.query else {},
                    "result": [{"content": document.pop("text"), **document} for document in documents],
                    "source": source(span),
                    "incomplete": found.cut or (found.chunks is None and not found.error),
                    **_failure(span),
                },
            )


def _was_run(call: ToolCall, case: Case) -> bool:
    """Of a call with no span: not if it belongs to an earlier turn, or the request was turned down."""
    if call.replayed or not call.error:
        return not call.replayed
    is_unknown = bool(case.tool_definitions) and all(tool.name != call.name for tool in case.tool_definitions)
    has_spans = any(other.name == call.name and other.start_ns is not None for other in case.tools_called or ())
    return not (is_unknown or has_spans)
