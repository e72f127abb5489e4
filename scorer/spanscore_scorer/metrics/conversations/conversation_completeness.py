"""Was everything that the user asked for dealt with by the end?"""

from typing import ClassVar

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.questions import Question, decide
from spanscore_scorer.judging.tally import tally, unless_gap
from spanscore_scorer.judging.transcript import outcome, request_gap, transcript, transcript_gap, user_messages
from spanscore_scorer.metric import JudgedMetric
from spanscore_scorer.result import Result, not_applicable

_POINTS = {"unmet": 0, "met": 1, "withdrawn": None, "no_request": None}


class ConversationCompleteness(JudgedMetric):
    """The share of the user's requests that were met. A failure names the turn in which the request was made."""

    version: ClassVar[int] = 2
    conversational: ClassVar[bool] = True
    prompts: ClassVar[tuple[str, ...]] = ("conversation_completeness",)

    name: str = "conversation_completeness"

    async def ask(self, case: Case, judge: Consultation) -> Result:
        record = transcript(case)
        requests = [block._replace(tag="request") for block in user_messages(case)]
        if not requests or outcome(record) is None:
            return not_applicable("no exchange with the user was recorded", evidence_missing=True)
        question = Question("conversation_completeness", tuple(_POINTS), requests, background=record)
        result = tally(await decide(judge, question), _POINTS, threshold=self.threshold, noun="requests")
        result = unless_gap(result, request_gap(case), passed=True)
        return unless_gap(result, transcript_gap(case), passed=False)
