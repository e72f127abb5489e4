"""Did retrieval find what the expected output needs?"""

from functools import partial
from itertools import chain
from typing import ClassVar

from msgspec import structs

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.documents import documents_gap, rankings, requests, unscorable
from spanscore_scorer.judging.questions import Question, decide
from spanscore_scorer.judging.quotes import Quotable
from spanscore_scorer.judging.tally import tally, unless_gap
from spanscore_scorer.judging.transcript import reference_statements
from spanscore_scorer.metric import JudgedMetric
from spanscore_scorer.result import Result, not_applicable

_POINTS = {"found": 1, "missing": 0, "no_claim": None}


class ContextualRecall(JudgedMetric):
    """The share of the expected output's sentences that the documents support. The actual answer plays no part."""

    prompts: ClassVar[tuple[str, ...]] = ("contextual_recall",)

    name: str = "contextual_recall"

    async def ask(self, case: Case, judge: Consultation) -> Result:
        if not (case.expected.output or "").strip():
            return not_applicable("no expected output was given")
        if lacking := unscorable(case):
            return lacking
        documents = list(chain.from_iterable(rankings(case)))
        question = Question(
            "contextual_recall",
            tuple(_POINTS),
            reference_statements(case, blame=documents[-1]),
            sources=documents,
            background=requests(case),
            extra="quote",
            verify=partial(Quotable(documents).verify, claimed="found", otherwise="missing"),
        )
        findings = await decide(judge, question)
        result = tally(findings, _POINTS, threshold=self.threshold, noun="expected statements", required=True)
        if result.status == "scored":  # any of the retrievals could have found what is missing
            spans = dict.fromkeys(filter(None, [*result.span_ids, *(document.span_id for document in documents)]))
            result = structs.replace(result, span_ids=tuple(spans))
        return unless_gap(result, documents_gap(case), passed=False)
