"""Did the agent take more steps than it needed?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import ClassVar

from pydantic import Field

from spanscore_collector.case import Case, ExpectedTool, ToolCall
from spanscore_scorer.metric import LocalMetric
from spanscore_scorer.metrics.agents.progress import RETRIEVAL, actions, steps
from spanscore_scorer.metrics.tools.tool_calls import CALLS_NOT_RECORDED, shown, without
from spanscore_scorer.result import Result, not_applicable, scored
from spanscore_scorer.wording import counted, listed


class StepEfficiency(LocalMetric):
    """The share of calls and retrievals that neither repeat an earlier one in vain nor go beyond the golden's tools."""

    version: ClassVar[int] = 2

    name: str = "step_efficiency"
    threshold: float = Field(default=0.8, gt=0, le=1)
    max_steps: int | None = Field(default=None, ge=0)
    """More steps than this fail the case, whatever the score."""
    ignore: tuple[str, ...] = ()
    """Patterns for tools that are not counted."""

    def measure(self, case: Case) -> Result:
        if case.tools_called is None:
            return CALLS_NOT_RECORDED
        calls = without(actions(case), self.ignore)
        if not calls:
            return not_applicable("No call or retrieval was made.")
        history = list(steps(calls))
        repeats = {place for place, step in enumerate(history) if step.previous is not None}
        over = () if self.max_steps is None else range(self.max_steps, len(calls))
        wasted = {*(place for place in repeats if history[place].certain), *over}
        if case.expected.tools is not None:
            wasted = {*_beyond(case.expected.tools, calls, repeats), *over}
        blamed = [calls[place] for place in sorted(wasted)]
        score = (len(calls) - len(blamed)) / len(calls)
        passed = score >= self.threshold and not over
        if passed and case.expected.tools is None and not all(history[place].certain for place in repeats):
            return not_applicable("Calls repeat, but their arguments were cut or not recorded.", evidence_missing=True)
        reason = f"{counted(len(calls), 'step')}"
        reason += f", over the limit of {self.max_steps}" if over else ""
        reason += f"; not needed: {listed([shown(call) for call in blamed])}." if blamed else ", all needed."
        return scored(
            score,
            passed=passed,
            reason=reason,
            span_ids=[call.span_id for call in (calls if passed else blamed)],
            stage="tool_choice",
            turn=blamed[0].turn if blamed else None,
        )


def _beyond(expected: Sequence[ExpectedTool], calls: Sequence[ToolCall], repeats: set[int]) -> Iterator[int]:
    """The places of the steps that the golden does not ask for. It may ask for repeats, but never for retrievals."""
    allowed = Counter(tool.name for tool in expected)
    for place in sorted(range(len(calls)), key=repeats.__contains__):
        call = calls[place]
        if call.name.startswith(RETRIEVAL) or (call.error and call.name in allowed):
            if place in repeats:
                yield place
        elif allowed[call.name] > 0:
            allowed[call.name] -= 1
        else:
            yield place
