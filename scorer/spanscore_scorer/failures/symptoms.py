"""Reads what went wrong in one case: the facts that a cause shares exactly, and the words that it shares roughly.

- A tool error or crash is compared by its kind (time-out, rate limit, access, connection, not found, context length),
  or else by its words without the call's arguments and ids.
- An unsupported claim, by its words and their meaning, and the questions and evidence that it shares beyond chance.
- A rule's failure, by the fault, such as which call is missing or which argument is wrong.
- A judged failure or a thumbs-down, by the reason or comment, the question and the reply.
"""

import re
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from spanscore_collector.case import Case, ModelCall, Retrieval, ToolCall
from spanscore_scorer.failures.error_kinds import NOT_FOUND, kind_of, without_arguments
from spanscore_scorer.failures.rule_faults import read_rule
from spanscore_scorer.matching.json_values import as_text
from spanscore_scorer.metrics.agents.recovered_calls import unrecovered_calls

Kind = Literal["tool_error", "crash", "nothing_found", "claim", "rule", "judged", "thumbs_down"]

_LONGEST = 300
_MOST_CLAIMS = 3
_SAYS = ", and the reply says"
_QUOTED_CLAIM = re.compile(r'reply claims "(.+?)["…](?:;|$)')


class Finding(Struct, frozen=True, gc=False):
    """The part of a failed score that tells of its cause."""

    metric: str
    method: str
    stage: str | None
    turn: int | None
    reason: str
    span_ids: Sequence[str]
    details: dict[str, Any] | None


class Symptom(Struct, gc=False):
    """Cases with the same first five fields are a family, and those of a family with like words have one cause.

    A title is `opening "subject" ending "reply"`.
    """

    kind: Kind
    stage: str
    agent: str | None
    tool: str | None
    detail: str
    opening: str
    subject: str = ""
    """The error, claims, reason or comment, one to a line. Empty if the family is one cause."""
    ending: str = ""
    reply: str = ""
    question: str = ""
    setting: str = ""
    """The evidence nearest to a claim, or the reply that a user or a judge disliked."""
    turn: int | None = None
    span_id: str | None = None


def read_symptom(
    case: Case, finding: Finding | None, comment: str | None = None, *, error: str | None = None
) -> Symptom:
    """With no finding, the case crashed or, failing that, got a thumbs-down. `error` is what a run saw raised."""
    number = finding.turn if finding else next((n for n, turn in enumerate(case.turns, 1) if turn.error), None)
    turn = case.turns[number - 1] if number and 0 < number <= len(case.turns) else case
    if finding:
        symptom = _of_finding(turn, finding)
    elif error := turn.error or error:
        symptom = _crash(turn, error)
    else:
        symptom = _lack_of_evidence(turn, turn.output or "") or _thumbs_down(turn, comment)
    symptom.turn, symptom.question = number, (turn.input or "")[:_LONGEST]
    return symptom


def _of_finding(turn: Case, finding: Finding) -> Symptom:
    span_id = finding.span_ids[0] if finding.span_ids else None
    if claims := [claim for claim in _listed(finding, "claims") if claim.get("verdict") == "unsupported"]:
        claims = [claim for claim in claims if claim.get("turn") == claims[0].get("turn")][:_MOST_CLAIMS]
        said = "\n".join(_line(claim.get("text")) for claim in claims)
        return _lack_of_evidence(turn, said) or _claim(turn, finding, said, claims[0], span_id)
    if finding.stage == "tool_execution":
        failed = [call for call in turn.tools_called or () if call.error and call.span_id == span_id]
        if call := next((call for call in failed if call.name in finding.reason), failed[0] if failed else None):
            quoted = _QUOTED_CLAIM.search(finding.reason)
            return _tool_error(call, quoted[1] if quoted else turn.output or "")
    if finding.stage == "retrieval" and (empty := _nothing_found(turn, turn.output or "")):
        return empty
    part = _blamed_part(turn, finding, span_id)
    agent, tool = (part.agent if part else _last_agent(turn)), getattr(part, "name", None)
    stage = finding.stage or "none"
    if verdicts := _listed(finding, "verdicts"):
        return _judged(finding, verdicts, Symptom("judged", stage, agent, tool, finding.metric, "", span_id=span_id))
    fault = read_rule(finding.metric, finding.reason, tool)
    detail = f"{finding.metric} {fault.detail}"
    return Symptom("rule", stage, agent, fault.tool, detail, fault.opening, _line(fault.subject), span_id=span_id)


def _claim(turn: Case, finding: Finding, said: str, first: dict[str, Any], span_id: str | None) -> Symptom:
    writer = next((call for call in turn.model_calls if call.span_id == span_id), None)
    agent = writer.agent if writer else _last_agent(turn)
    is_one_of_several = agent and len({call.agent for call in turn.model_calls}) > 1
    opening = f"{agent if is_one_of_several else 'The reply'} says"
    ending, evidence = ", which the evidence does not support", _line(first.get("evidence"))
    stage = finding.stage or "generation"
    return Symptom("claim", stage, agent, None, "", opening, said, ending, setting=evidence, span_id=span_id)


def _judged(finding: Finding, verdicts: list[dict[str, Any]], symptom: Symptom) -> Symptom:
    """The reason quotes the verdict that the judge's failure is blamed on."""
    quoted = [one for one in verdicts if f'"{one.get("text")}"' in finding.reason]
    first = next((one for one in quoted if f"({one.get('why')})" in finding.reason), (quoted or verdicts)[0])
    verdict = _line(first.get("verdict")).replace("_", " ")
    where = f" on {symptom.tool}" if symptom.tool else ""
    symptom.opening = f"{finding.metric} fails{where} ({verdict}):"
    symptom.subject, symptom.setting = _line(first.get("why") or first.get("text")), _line(first.get("text"))
    return symptom


def _lack_of_evidence(turn: Case, reply: str) -> Symptom | None:
    """Whatever is made up, or disliked, after a look-up came to nothing has that for its cause."""
    if failed := unrecovered_calls(turn):
        return _tool_error(failed[0], reply)
    return _nothing_found(turn, reply)


def _tool_error(call: ToolCall, reply: str) -> Symptom:
    message = _message(call)
    kind = kind_of(message)
    return Symptom(
        *("tool_error", "tool_execution", call.agent, call.name, kind or ""),
        opening=f"{call.name} {kind or ('fails with' if message else 'fails')}",
        subject="" if kind else _line(without_arguments(message, call.arguments)),
        ending=_SAYS if reply else ", and there is no reply",
        reply=reply[:_LONGEST],
        span_id=call.span_id,
    )


def _nothing_found(turn: Case, reply: str) -> Symptom | None:
    if not turn.retrievals or any(not call.error for call in turn.tools_called or ()):
        return None
    if turn.retrieval_context is None or any(text.strip() for text in turn.retrieval_context):
        return None
    found = turn.retrievals[0]
    how = "fails" if found.error else "finds nothing"
    return Symptom(
        *("nothing_found", "retrieval", found.agent, found.name, how, f"{found.name or 'Retrieval'} {how}"),
        ending=_SAYS if reply else "",
        reply=reply[:_LONGEST],
        span_id=found.span_id,
    )


def _crash(turn: Case, error: str) -> Symptom:
    calls, kind = turn.tools_called or (), kind_of(error)
    tool = next((call for call in reversed(calls) if call.error and _message(call)[-40:] in error), None)
    model = turn.model_calls[-1] if turn.model_calls and turn.model_calls[-1].error else None
    search = next((found for found in turn.retrievals or () if found.error), None)
    part = tool or model or search
    name = getattr(part, "name", None)
    culprit = name or ("the model call" if model else "retrieval" if search else None)
    if kind == NOT_FOUND and not tool:  # a file, a model and a key have nothing in common
        kind = None
    if kind:
        opening = f"The application crashes when {culprit or 'it'} {kind}"
    else:
        opening = f"The application crashes when {culprit} fails with" if culprit else "The application crashes with"
    return Symptom(
        *("crash", "application", part.agent if part else _last_agent(turn), name, kind or "", opening),
        subject="" if kind else _line(without_arguments(error, tool.arguments if tool else None)),
        span_id=(part and part.span_id) or turn.root_span_id,
    )


def _thumbs_down(turn: Case, comment: str | None) -> Symptom:
    return Symptom(
        *("thumbs_down", "feedback", _last_agent(turn), None, "", "Users give a thumbs-down", _line(comment)),
        setting=_line(turn.output),
        span_id=turn.answer_span_id,
    )


def _blamed_part(turn: Case, finding: Finding, span_id: str | None) -> ToolCall | Retrieval | ModelCall | None:
    """Calls that are known only from messages share the span of the model call that asked for them, or have none."""
    if finding.stage not in ("generation", None):
        steps: list[ToolCall | Retrieval] = [*(turn.tools_called or ()), *(turn.retrievals or ())]
        steps = [step for step in steps if step.span_id == span_id]
        named = [step for step in steps if step.name and step.name in finding.reason]
        if found := sorted(named, key=lambda step: finding.reason.index(step.name or "")) or (span_id and steps):
            return found[0]
    return next((call for call in turn.model_calls if call.span_id == span_id), None)


def _last_agent(turn: Case) -> str | None:
    working = [call for call in turn.model_calls if not call.guardrail]
    return working[-1].agent if working else None


def _message(call: ToolCall) -> str:
    if call.error_message or call.result is None:
        return call.error_message or ""
    return call.result if isinstance(call.result, str) else as_text(call.result)


def _listed(finding: Finding, key: str) -> list[dict[str, Any]]:
    """A metric of the user's own may keep anything under the same key."""
    items = finding.details.get(key) if isinstance(finding.details, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _line(text: object) -> str:
    return "" if text is None else " ".join(str(text)[:_LONGEST].split())
