"""A pass rate is over what was checked, and stands beside the share that was not."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from spanscore_scorer.results.outcomes import FAILED, Origin, Standing
from spanscore_scorer.statistics.intervals import Estimate
from spanscore_scorer.statistics.weighted import Sums, pooled, sums_of_clusters, weighted_rate

MOST_CLUSTERS = 50_000
"""Further clusters are pooled at random into this many groups, which bounds memory. Groups of whole
clusters are as independent as clusters are, so the interval still holds."""

WHOLE_CASES = "cases (all metrics)"


class Rate(Struct, frozen=True, kw_only=True):
    """A pass rate with its 95% interval; all three are None if nothing was checked. The counts are not weighted."""

    metric: str | None
    """None for whole cases."""
    method: str | None = None
    conversations: bool = False
    """Its cases are stored sessions, not single traces."""
    rate: float | None
    low: float | None
    high: float | None
    passed: int
    failed: int
    """Crashes of the application included."""
    unchecked: int
    """The errors and those with no evidence. Among whole cases, also those to which no metric applied."""
    unchecked_share: float | None
    """Of those that should have been checked."""
    errors: int
    no_evidence: int
    not_applicable: int

    @property
    def name(self) -> str:
        return (self.metric or WHOLE_CASES) + ", conversations" * self.conversations


class StageCount(NamedTuple):
    """The failed cases that have the same first fault."""

    stage: Origin
    conversations: bool
    cases: int
    traffic: float
    """How many failed cases those stand for."""


@dataclass(kw_only=True)
class Totals:
    """All that a rate needs, whether Python or SQL added it up."""

    metric: str | None
    passed: int
    failed: int
    errors: int
    no_evidence: int
    not_applicable: int
    sums: Sums
    """Of the cases that were checked."""
    traffic: float
    """How many cases the checked and the unchecked stand for together."""

    @property
    def checked(self) -> int:
        return self.passed + self.failed

    @property
    def unchecked(self) -> int:
        return self.errors + self.no_evidence + (0 if self.metric else self.not_applicable)

    @property
    def unchecked_share(self) -> float | None:
        if not self.traffic:
            return None
        return min(1.0, max(0.0, 1 - self.sums.w / self.traffic)) if self.unchecked else 0.0

    @cached_property
    def estimate(self) -> Estimate | None:
        """None if nothing was checked."""
        return weighted_rate(self.sums)

    def as_rate(self, method: str | None = None, *, conversations: bool = False) -> Rate:
        rate, low, high = self.estimate or (None, None, None)
        return Rate(
            metric=self.metric,
            method=method,
            conversations=conversations,
            rate=rate,
            low=low,
            high=high,
            passed=self.passed,
            failed=self.failed,
            unchecked=self.unchecked,
            unchecked_share=self.unchecked_share,
            errors=self.errors,
            no_evidence=self.no_evidence,
            not_applicable=self.not_applicable,
        )


class Tally:
    """The running totals of one metric, or with None of whole cases, in bounded memory."""

    def __init__(self, metric: str | None = None) -> None:
        self.metric = metric
        self._cases: Counter[tuple[Standing, float, bool]] = Counter()
        self._clusters: dict[str | int, tuple[float, float]] = {}
        self._counted: list[tuple[Standing, int, float]] = []
        self._summed: list[Sums] = []

    def add_counted(self, cases: Iterable[tuple[Standing, int, float]], sums: Sums) -> None:
        """Cases that share no cluster with any others: standings, each with a count and a total weight."""
        self._counted += cases
        self._summed.append(sums)

    def add(self, standing: Standing, weight: float = 1.0, cluster: str | None = None) -> None:
        """The cases of a cluster, such as a session or the repeats of a golden, tend to agree."""
        self._cases[standing, weight, cluster is None] += 1
        if cluster is not None and _is_checked(standing):
            has_room = len(self._clusters) < MOST_CLUSTERS or cluster in self._clusters
            group = cluster if has_room else crc32(cluster.encode()) % MOST_CLUSTERS
            total, passed = self._clusters.get(group, (0.0, 0.0))
            self._clusters[group] = total + weight, passed + weight * (standing == "passed")

    def totals(self) -> Totals:
        counts: Counter[Standing] = Counter()
        parts, traffic = [sums_of_clusters(self._clusters.values()), *self._summed], 0.0
        added = [(standing, count, count * weight) for (standing, weight, _), count in self._cases.items()]
        for standing, count, weight in (*added, *self._counted):
            counts[standing] += count
            if standing != "not_applicable" or self.metric is None:
                traffic += weight
        for (standing, weight, is_alone), count in self._cases.items():
            if is_alone and _is_checked(standing):
                one = sums_of_clusters([(weight, weight * (standing == "passed"))])
                parts.append(Sums(*(count * part for part in one)))
        return Totals(
            metric=self.metric,
            passed=counts["passed"],
            failed=counts["failed"] + counts["crashed"],
            errors=counts["error"],
            no_evidence=counts["no_evidence"],
            not_applicable=counts["not_applicable"],
            sums=pooled(parts),
            traffic=traffic,
        )


def _is_checked(standing: Standing) -> bool:
    return standing == "passed" or standing in FAILED
