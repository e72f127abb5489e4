"""A metric made from a sentence of criteria."""

from typing import Annotated, ClassVar

from pydantic import Field, StringConstraints

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.questions import Question, decide
from spanscore_scorer.judging.tally import tally
from spanscore_scorer.judging.transcript import instructions, outcome, reference, transcript, transcript_gap
from spanscore_scorer.metric import JudgedMetric
from spanscore_scorer.result import Result, not_applicable

_POINTS = {"not_met": 0, "partly_met": 0.5, "met": 1}

_Criterion = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1500)]


class Rubric(JudgedMetric):
    """Each criterion is met (1), partly met (0.5) or not met (0) by the whole case. The score is their mean."""

    prompts: ClassVar[tuple[str, ...]] = ("rubric",)

    name: str = Field(default="rubric", min_length=1)
    criteria: _Criterion | Annotated[tuple[_Criterion, ...], Field(min_length=1)]

    async def ask(self, case: Case, judge: Consultation) -> Result:
        record = transcript(case)
        last = outcome(record)
        # A criterion may ask for something or forbid it, so what is missing could overturn either verdict.
        if (gap := transcript_gap(case)) or last is None:
            return not_applicable(gap or "no answer was recorded", evidence_missing=True)
        criteria = [self.criteria] if isinstance(self.criteria, str) else self.criteria
        question = Question(
            "rubric",
            tuple(_POINTS),
            [last._replace(tag="criterion", text=text, attributes="") for text in criteria],
            background=[*instructions(case), *reference(case), *record],
            extra="step",
        )
        return tally(await decide(judge, question), _POINTS, threshold=self.threshold, noun="criteria")
