"""Does the evidence in the trace support every claim of the answer?"""

from typing import TYPE_CHECKING, ClassVar

from spanscore_collector.case import Case
from spanscore_scorer.grounding.checker import IDENTITY
from spanscore_scorer.grounding.verdicts import summarise
from spanscore_scorer.metric import DualMetric
from spanscore_scorer.result import Result, not_applicable, provisional

if TYPE_CHECKING:
    from spanscore_scorer.judging.client import Consultation


class Faithfulness(DualMetric):
    """The score is the share of the answer's claims that the evidence supports.

    The default threshold of 1 fails an answer for one unsupported claim; 0.8 allows one in five.
    """

    version: ClassVar[int] = 3
    local_model: ClassVar[str | None] = IDENTITY
    prompts: ClassVar[tuple[str, ...]] = ("faithfulness",)

    name: str = "faithfulness"
    strict: bool = False
    """With a judge, harmless additions and general advice fail too."""

    def measure(self, case: Case) -> Result:
        if unanswered := _unanswered(case):
            return unanswered
        from spanscore_scorer.grounding.examiner import Examination  # it loads NumPy

        examination = Examination(case)
        result = summarise(examination.claims, case, threshold=self.threshold)
        return provisional(result) if examination.lacked_model else result

    async def ask(self, case: Case, judge: "Consultation") -> Result:
        from spanscore_scorer.judging.faithfulness import judge_faithfulness

        return _unanswered(case) or await judge_faithfulness(case, judge, threshold=self.threshold, strict=self.strict)


def _unanswered(case: Case) -> Result | None:
    answers = [turn.output for turn in case.turns or (case,) if turn.output is not None]
    if any(answer.strip() for answer in answers):
        return None
    return not_applicable("The answer is empty." if answers else "No answer was recorded.", evidence_missing=True)
