"""Retrieval against the documents that a golden expects, given by id or by text."""

from abc import abstractmethod
from collections.abc import Sequence
from math import log2
from typing import ClassVar

from pydantic import Field

from spanscore_collector.case import Case, Chunk
from spanscore_scorer.matching.json_values import brief
from spanscore_scorer.metric import LocalMetric
from spanscore_scorer.metrics.retrieval.document_matching import documents_in
from spanscore_scorer.metrics.turns import whole_and_turns
from spanscore_scorer.result import Result, not_applicable, scored
from spanscore_scorer.wording import counted, listed

Hits = Sequence[set[int]]
"""For each chunk in rank order, the expected documents that it is."""


class _RetrievalMetric(LocalMetric):
    version: ClassVar[int] = 2

    k: int | None = Field(default=None, ge=1)
    """Counts only the first k chunks of each retrieval."""

    @abstractmethod
    def _score(self, hits: Hits, expected: int) -> float: ...

    def measure(self, case: Case) -> Result:
        return whole_and_turns(case, self._check)

    def _check(self, case: Case) -> Result:
        if case.expected.context is None:
            return not_applicable("The case has no expected documents.")
        retrievals = case.retrievals
        if retrievals is None or any(found.chunks is None and not found.error for found in retrievals):
            return not_applicable("What was retrieved was not recorded.", evidence_missing=True)
        expected = list(dict.fromkeys(document for document in case.expected.context if document.strip()))
        chunks = list({(c.id, c.text): c for found in retrievals for c in (found.chunks or ())[: self.k]}.values())
        hits = documents_in(chunks, expected)
        score = self._score(hits, len(expected)) if expected else float(not chunks)
        found = set[int]().union(*hits)
        missing = [document for index, document in enumerate(expected) if index not in found]
        if score < self.threshold and (gap := _gap(chunks, missing, cut=any(found.cut for found in retrievals))):
            return not_applicable(gap, evidence_missing=True)
        ranks = [rank for rank, hit in enumerate(hits, 1) if hit]
        reason = (
            f"Found {len(found)} of {counted(len(expected), 'expected document')} in {counted(len(chunks), 'chunk')}"
        )
        reason += f", at rank {listed([str(rank) for rank in ranks])}" if ranks else ""
        reason += f"; missing: {listed([brief(document) for document in missing])}." if missing else "."
        return scored(
            score,
            passed=score >= self.threshold,
            reason=reason,
            span_ids=[found.span_id for found in retrievals] or [case.root_span_id],
            stage="retrieval",
            details={"ranks": ranks, "missing": missing},
        )


class RetrievalRecall(_RetrievalMetric):
    """The share of the expected documents that were retrieved."""

    name: str = "retrieval_recall"

    def _score(self, hits: Hits, expected: int) -> float:
        return len(set[int]().union(*hits)) / expected


class RetrievalPrecision(_RetrievalMetric):
    """The share of the distinct chunks retrieved that belong to an expected document."""

    name: str = "retrieval_precision"
    threshold: float = Field(default=0.5, gt=0, le=1)

    def _score(self, hits: Hits, expected: int) -> float:
        return sum(map(bool, hits)) / len(hits) if hits else 0.0


class RetrievalNdcg(_RetrievalMetric):
    """Normalised discounted cumulative gain: each expected document gains once, at the rank where it first appears."""

    name: str = "retrieval_ndcg"
    threshold: float = Field(default=0.7, gt=0, le=1)

    def _score(self, hits: Hits, expected: int) -> float:
        first_ranks: dict[int, int] = {}
        for rank, hit in enumerate(hits, 1):
            for document in hit:
                first_ranks.setdefault(document, rank)
        # Documents that share a chunk take successive ranks, or one chunk could make up for a missing document.
        ranks = [max(rank, place) for place, rank in enumerate(first_ranks.values(), 1)]
        return min(1.0, _gain(ranks) / _gain(range(1, min(expected, self.k or expected) + 1)))


def _gain(ranks: Sequence[int]) -> float:
    return sum(1 / log2(rank + 1) for rank in ranks)


def _gap(chunks: Sequence[Chunk], missing: Sequence[str], *, cut: bool) -> str | None:
    """Why a document that seems to be missing may have been retrieved after all."""
    if missing and cut:
        return "The retrieved documents were cut when they were recorded."
    if any(map(_is_prose, missing)):
        if any(chunk.text is None for chunk in chunks):
            return "Documents are expected by text, but the text of what was retrieved was not recorded."
    elif missing and chunks and all(chunk.id is None and (not chunk.text or _is_prose(chunk.text)) for chunk in chunks):
        return "Documents are expected by id, but the ids of what was retrieved were not recorded."
    return None


def _is_prose(text: str) -> bool:
    """As against an id."""
    return " " in text or not text.isascii()
