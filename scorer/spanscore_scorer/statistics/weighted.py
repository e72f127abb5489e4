"""A pass rate from a sample in which cases have unequal chances and come in clusters, such as sessions."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from spanscore.errors import SpanscoreError
from spanscore_scorer.statistics.intervals import Estimate, tail_of


class Sampled(NamedTuple):
    passed: bool
    probability: float = 1.0
    """The chance that the case had of being in the sample."""
    cluster: Hashable = None
    """Shared by cases that tend to pass or fail together; None for a case that stands alone."""


class Sums(NamedTuple):
    """All that a rate needs. In each cluster, w is the sum of 1 / probability, and y that sum over the passes."""

    w: float = 0.0
    y: float = 0.0
    ww: float = 0.0
    wy: float = 0.0
    yy: float = 0.0


def sums_of_clusters(clusters: Iterable[tuple[float, float]]) -> Sums:
    """From each cluster's (w, y)."""
    return pooled(Sums(w, y, w * w, w * y, y * y) for w, y in clusters)


def sums_of(rows: Iterable[Sampled]) -> Sums:
    clusters: defaultdict[Hashable, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for row in rows:
        if not 0 < row.probability <= 1:
            raise SpanscoreError(f"an inclusion probability is above 0 and at most 1; got {row.probability}")
        totals = clusters[object() if row.cluster is None else row.cluster]
        totals[0] += 1 / row.probability
        totals[1] += bool(row.passed) / row.probability
    return sums_of_clusters((w, y) for w, y in clusters.values())


def pooled(parts: Iterable[Sums]) -> Sums:
    """The sums of several samples that share no cluster."""
    return Sums(*map(sum, zip(*parts, strict=True)))


def weighted_rate(sums: Sums, confidence: float = 0.95) -> Estimate | None:
    """The pass rate of all traffic; None for an empty sample.

    With equal weights and no clusters the interval is Clopper and Pearson's. Like theirs, each end supposes one more
    observation on its own side, here a cluster of typical weight, so that a sample which happens to hold no failure
    of a rarely sampled kind does not look certain.
    """
    tail = tail_of(confidence)
    if not sums.w:
        return None
    rate = min(1.0, sums.y / sums.w)
    typical = sums.ww / sums.w
    low = _quantile(pooled([sums, sums_of_clusters([(typical, 0)])]), tail)
    high = _quantile(pooled([sums, sums_of_clusters([(typical, typical)])]), 1 - tail)
    return Estimate(rate, min(low, rate), max(high, rate))


def _quantile(sums: Sums, level: float) -> float:
    """Of the beta distribution that has the rate as its mean, and the effective sample size."""
    from scipy.special import betaincinv

    rate = sums.y / sums.w
    variance = (sums.yy - 2 * rate * sums.wy + rate * rate * sums.ww) / sums.w**2
    if variance <= 0 or not 1e-12 < rate < 1 - 1e-12:
        return float(round(rate))
    size = rate * (1 - rate) / variance
    return float(betaincinv(rate * size, (1 - rate) * size, level))
