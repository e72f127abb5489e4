"""Does the answer respond to what was asked?"""

from typing import ClassVar

from pydantic import Field

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.judging.questions import Finding, Question, decide
from spanscore_scorer.judging.tally import tally_turns, unanswered, unless_gap
from spanscore_scorer.judging.transcript import request_gap, sentences, transcript, transcript_gap
from spanscore_scorer.metric import JudgedMetric
from spanscore_scorer.result import Result, not_applicable

_POINTS = {"irrelevant": 0, "relevant": 1, "courtesy": None}


class AnswerRelevancy(JudgedMetric):
    """The share of the answer's sentences that respond to the input. Courtesy counts neither way, but alone is 0."""

    version: ClassVar[int] = 2
    prompts: ClassVar[tuple[str, ...]] = ("answer_relevancy",)

    name: str = "answer_relevancy"
    threshold: float = Field(default=0.7, gt=0, le=1)

    async def ask(self, case: Case, judge: Consultation) -> Result:
        said = transcript(case, actions=False)
        asked = {block.turn for block in said if block.tag == "user"}
        body: list[Block] = []
        findings = unanswered(case, "irrelevant")
        for block in said:
            if block.tag != "reply" or block.turn not in asked:
                body.append(block)
            elif parts := sentences(block, "sentence"):
                body += parts
            else:
                findings.append(Finding(block, "irrelevant", "the answer is empty"))
        findings += await decide(
            judge,
            Question("answer_relevancy", tuple(_POINTS), body, judged=lambda b: b.tag == "sentence", in_order=True),
        )
        if not findings:
            return not_applicable("no input with an answer was recorded", evidence_missing=True)
        result = tally_turns(findings, _POINTS, threshold=self.threshold, noun="sentences")
        return unless_gap(result, transcript_gap(case) or request_gap(case), passed=True)
