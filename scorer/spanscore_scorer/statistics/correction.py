"""Corrects a judge's pass rate for the judge's own errors, using people's labels on a random part of its cases."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from spanscore_scorer.statistics.intervals import Estimate, weighted_sum
from spanscore_scorer.statistics.weighted import Sampled, Sums, sums_of, weighted_rate


class Labelled(NamedTuple):
    judge: bool
    person: bool
    probability: float = 1.0
    """The case's chance of being scored. Any chance of being labelled that all share may be left out."""
    cluster: Hashable = None


def corrected_rate(judged: Sums, labels: Iterable[Labelled], confidence: float = 0.95) -> Estimate | None:
    """The rate at which people would pass all traffic; None without scores or labels.

    This is prediction-powered inference in its post-stratified form: the labels say how many of the judge's passes,
    and how many of its failures, are really passes. Unlike adding the mean error, it stays between 0 and 1, and a poor
    judge does not make it much worse than the labels alone.
    """
    rows = [(bool(label.judge), Sampled(label.person, label.probability, label.cluster)) for label in labels]
    rate = weighted_rate(judged, confidence)
    overall = weighted_rate(sums_of(row for _, row in rows), confidence)
    if rate is None or overall is None:
        return None
    of_passes, of_failures = (
        weighted_rate(sums_of(row for judge, row in rows if judge == verdict), confidence)
        or Estimate(overall.value, 0.0, 1.0)
        for verdict in (True, False)
    )
    judge_error = Estimate(0.0, rate.low - rate.value, rate.high - rate.value)
    value, low, high = weighted_sum(
        (rate.value, of_passes), (1 - rate.value, of_failures), (of_passes.value - of_failures.value, judge_error)
    )
    return Estimate(min(1.0, value), max(0.0, low), min(1.0, high))
