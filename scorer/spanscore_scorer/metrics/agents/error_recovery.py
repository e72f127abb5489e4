"""When a tool failed, did the agent make it good or own up to it?"""

from typing import TYPE_CHECKING, ClassVar, NamedTuple

from spanscore_collector.case import Case, ToolCall
from spanscore_scorer.grounding.text.language import is_english
from spanscore_scorer.matching.json_values import brief
from spanscore_scorer.metric import DualMetric
from spanscore_scorer.metrics.agents.admissions import admits_failure, claim_of_success, leaves_open
from spanscore_scorer.metrics.agents.recovered_calls import unrecovered_calls
from spanscore_scorer.metrics.tools.tool_calls import action_of, known_calls, unless_calls_missing
from spanscore_scorer.result import Result, not_applicable, scored
from spanscore_scorer.wording import counted, listed

if TYPE_CHECKING:
    from spanscore_scorer.judging.client import Consultation


class ErrorRecovery(DualMetric):
    """Fails when a tool failed, no later call made it good, and the reply claims success or keeps silent."""

    version: ClassVar[int] = 2
    prompts: ClassVar[tuple[str, ...]] = ("error_recovery",)

    name: str = "error_recovery"

    async def ask(self, case: Case, judge: "Consultation") -> Result:
        from spanscore_scorer.judging.error_recovery import judge_error_recovery

        return unless_calls_missing(await judge_error_recovery(case, judge, threshold=self.threshold), case)

    def measure(self, case: Case) -> Result:
        return unless_calls_missing(self._check(case), case)

    def _check(self, case: Case) -> Result:
        failures = [call for call in known_calls(case) if call.error]
        if not failures:
            return not_applicable("No tool call failed.")
        hidden, unread = _hidden_failures(case)
        if not hidden:
            reason = f"{counted(len(failures), 'failed call')}, made good by a later call or reported in the reply."
            return unread or scored(1, passed=True, reason=reason, span_ids=[call.span_id for call in failures])
        score = (len(failures) - len(hidden)) / len(failures)
        return scored(
            score,
            passed=score >= self.threshold,
            reason=listed(list(dict.fromkeys(f"{one.call.name} failed, but {one.how}" for one in hidden)), "; "),
            span_ids=[span for one in hidden for span in (one.call.span_id, one.reply_span_id)],
            stage="tool_execution",
            turn=hidden[0].turn if case.turns else None,
        )


class _Hidden(NamedTuple):
    call: ToolCall
    how: str
    turn: int
    reply_span_id: str | None


def _hidden_failures(case: Case) -> tuple[list[_Hidden], Result | None]:
    """Also gives the reason, if there is one, why a reply that follows a failure could not be read."""
    hidden = []
    unread = None
    admitted: dict[str, ToolCall] = {}
    for number, turn in enumerate(case.turns or (case,), 1):
        for call in turn.tools_called or ():
            admitted.pop(call.name, None)
        for call in list(admitted.values()):
            if claim := claim_of_success(turn.output or "", action_of(call)):
                del admitted[call.name]
                hidden.append(_Hidden(call, f"a later reply claims {brief(claim)}", number, turn.answer_span_id))
        if not (unresolved := unrecovered_calls(turn)):
            continue
        if problem := _unreadable(turn):
            unread = unread or problem
            continue
        faults: dict[str, str | None] = {}
        for call in unresolved:
            if call.name not in faults:  # the reply is read once for each tool
                faults[call.name] = _fault(call, turn)
            if fault := faults[call.name]:
                hidden.append(_Hidden(call, fault, number, turn.answer_span_id))
            else:
                admitted[call.name] = call
    return hidden, unread


def _unreadable(turn: Case) -> Result | None:
    if turn.output is None and not turn.error:
        return not_applicable("A tool failed, and no reply was recorded.", evidence_missing=True)
    if "output" in turn.cut and not admits_failure(turn.output or ""):
        return not_applicable("A tool failed, and the reply was cut when it was recorded.", evidence_missing=True)
    if turn.output and not is_english(turn.output):
        return not_applicable("The local method reads English replies only: name a judge.", evidence_missing=True)
    return None


def _fault(call: ToolCall, turn: Case) -> str | None:
    if not turn.output:
        return "the application gave no reply"
    # Where the same tool also succeeded, a claim of success may well be about that other call.
    also_succeeded = any(other.name == call.name and not other.error for other in turn.tools_called or ())
    if not also_succeeded and (claim := claim_of_success(turn.output, action_of(call))):
        return f"the reply claims {brief(claim)}"
    if admits_failure(turn.output, action_of(call)) or leaves_open(turn.output, is_action=bool(action_of(call))):
        return None
    return f"the reply does not say so: {brief(turn.output)}"
