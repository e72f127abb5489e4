"""How much of what was retrieved bears on the input?"""

from itertools import chain
from typing import ClassVar

from pydantic import Field

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.documents import documents_gap, judge_documents, rankings, requests, unscorable
from spanscore_scorer.judging.tally import tally_turns, unless_gap
from spanscore_scorer.metric import JudgedMetric
from spanscore_scorer.result import Result, not_applicable

_POINTS = {"relevant": 1, "irrelevant": 0}


class ContextualRelevancy(JudgedMetric):
    """The share of retrieved documents that are relevant. It needs no golden."""

    prompts: ClassVar[tuple[str, ...]] = ("contextual_relevancy",)

    name: str = "contextual_relevancy"
    threshold: float = Field(default=0.5, gt=0, le=1)

    async def ask(self, case: Case, judge: Consultation) -> Result:
        if lacking := unscorable(case):
            return lacking
        if not (asked := requests(case)):
            return not_applicable("neither the input nor the query was recorded", evidence_missing=True)
        documents = list(chain.from_iterable(rankings(case)))
        findings = await judge_documents(judge, "contextual_relevancy", ("relevant", "irrelevant"), documents, asked)
        result = tally_turns(findings, _POINTS, threshold=self.threshold, noun="documents")
        return unless_gap(result, documents_gap(case), passed=False)
