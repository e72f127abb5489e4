"""Were the right tools called, when there is no golden to say which those are?"""

from typing import ClassVar

from msgspec import structs

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.judging.questions import Finding, Question, decide
from spanscore_scorer.judging.tally import tally, unless_gap
from spanscore_scorer.judging.transcript import instructions, transcript, transcript_gap, user_messages
from spanscore_scorer.matching.json_values import as_text
from spanscore_scorer.metric import JudgedMetric
from spanscore_scorer.metrics.tools.tool_calls import CALLS_NOT_RECORDED
from spanscore_scorer.result import Result, Stage, not_applicable

_POINTS = {"wrong_tool": 0, "wrong_arguments": 0, "unneeded": 0, "missing_call": 0, "right": 1}


class ToolChoice(JudgedMetric):
    """The share of decisions that were right: each tool call, and each reply made without a further call."""

    prompts: ClassVar[tuple[str, ...]] = ("tool_choice",)

    name: str = "tool_choice"

    async def ask(self, case: Case, judge: Consultation) -> Result:
        if case.tools_called is None:
            return CALLS_NOT_RECORDED
        if not case.tools_called and not case.tool_definitions:
            return not_applicable("no tool was called, and none is known to have been offered")
        if not user_messages(case):
            return not_applicable("the user's request was not recorded", evidence_missing=True)
        offered = [Block("available_tool", as_text(tool)) for tool in case.tool_definitions]
        question = Question(
            "tool_choice",
            tuple(_POINTS),
            transcript(case),
            judged=lambda block: block.tag in ("tool_call", "reply"),
            background=[*instructions(case), *offered],
            in_order=True,
        )
        findings = [_with_stage(finding) for finding in await decide(judge, question)]
        result = tally(findings, _POINTS, threshold=self.threshold, noun="decisions")
        return unless_gap(result, transcript_gap(case), passed=True)


def _with_stage(finding: Finding) -> Finding:
    stage: Stage = "tool_arguments" if finding.verdict == "wrong_arguments" else "tool_choice"
    return structs.replace(finding, block=finding.block._replace(stage=stage))
