"""Does the answer say what the golden's expected output says?"""

from functools import partial
from typing import ClassVar

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.questions import Question, decide
from spanscore_scorer.judging.quotes import Quotable
from spanscore_scorer.judging.tally import tally, unless_gap
from spanscore_scorer.judging.transcript import reference_statements, transcript, transcript_gap, user_messages
from spanscore_scorer.metric import JudgedMetric
from spanscore_scorer.result import Result, not_applicable

_POINTS = {"contradicted": 0, "conveyed": 1, "missing": 0, "no_claim": None}


class AnswerCorrectness(JudgedMetric):
    """The share of the expected output's sentences that the answer conveys. In a conversation, the last answer."""

    prompts: ClassVar[tuple[str, ...]] = ("answer_correctness",)

    name: str = "answer_correctness"

    async def ask(self, case: Case, judge: Consultation) -> Result:
        if not (case.expected.output or "").strip():
            return not_applicable("no expected output was given")
        replies = [block for block in transcript(case, actions=False) if block.tag == "reply"]
        if not replies:
            return not_applicable("no answer was recorded", evidence_missing=True)
        answer = replies[-1]._replace(tag="answer")
        question = Question(
            "answer_correctness",
            tuple(_POINTS),
            reference_statements(case, blame=answer),
            sources=[answer],
            background=user_messages(case),
            extra="quote",
            verify=partial(Quotable([answer]).verify, claimed="conveyed", otherwise="missing"),
        )
        findings = await decide(judge, question)
        result = tally(findings, _POINTS, threshold=self.threshold, noun="expected statements", required=True)
        return unless_gap(result, transcript_gap(case), passed=False)
