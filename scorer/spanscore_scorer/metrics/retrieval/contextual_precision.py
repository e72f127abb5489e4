"""Are the useful documents ranked above the others?"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from statistics import fmean
from typing import ClassVar

from pydantic import Field

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.documents import documents_gap, judge_documents, rankings, requests, unscorable
from spanscore_scorer.judging.questions import Finding
from spanscore_scorer.judging.tally import conclude_turns, unless_gap
from spanscore_scorer.judging.transcript import reference
from spanscore_scorer.metric import JudgedMetric
from spanscore_scorer.result import Result, not_applicable

_POINTS = {"useful": 1, "not_useful": 0}


class ContextualPrecision(JudgedMetric):
    """The average precision of each ranking, averaged over a turn's retrievals. An expected output guides the judge."""

    prompts: ClassVar[tuple[str, ...]] = ("contextual_precision",)

    name: str = "contextual_precision"
    threshold: float = Field(default=0.5, gt=0, le=1)

    async def ask(self, case: Case, judge: Consultation) -> Result:
        if lacking := unscorable(case):
            return lacking
        if not (background := [*requests(case), *reference(case)]):
            return not_applicable("neither the input nor the query was recorded", evidence_missing=True)
        ranked = rankings(case)
        documents = list(chain.from_iterable(ranked))
        findings = await judge_documents(judge, "contextual_precision", ("useful", "not_useful"), documents, background)
        precisions: dict[int | None, list[float]] = defaultdict(list)
        remaining = iter(findings)
        for ranking in ranked:
            precisions[ranking[0].turn].append(_average_precision(islice(remaining, len(ranking))))
        scores = {turn: fmean(values) for turn, values in precisions.items()}
        result = conclude_turns(findings, _POINTS, scores, threshold=self.threshold, noun="documents")
        return unless_gap(result, documents_gap(case), passed=False)


def _average_precision(ranking: Iterable[Finding]) -> float:
    ranks = [rank for rank, finding in enumerate(ranking, 1) if finding.verdict == "useful"]
    return fmean(useful / rank for useful, rank in enumerate(ranks, 1)) if ranks else 0.0
