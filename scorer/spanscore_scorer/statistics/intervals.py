"""Confidence intervals for a share."""

from math import hypot, sqrt
from statistics import NormalDist
from typing import NamedTuple

from spanscore.errors import SpanscoreError


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def tail_of(confidence: float) -> float:
    """The chance left on each side of a two-sided interval."""
    if not 0 < confidence < 1:
        raise SpanscoreError(f"confidence lies between 0 and 1, such as 0.95; got {confidence}")
    return (1 - confidence) / 2


def wilson(passed: float, total: float, confidence: float = 0.95) -> tuple[float, float]:
    """Wilson's score interval. Counts may be fractional (effective sizes); no data gives (0, 1)."""
    z = -NormalDist().inv_cdf(tail_of(confidence))
    if not 0 <= passed <= total:
        raise SpanscoreError(f"cannot have {passed} passes out of {total}")
    if total == 0:
        return 0.0, 1.0
    centre = (passed + z * z / 2) / (total + z * z)
    half = z * sqrt(passed * (total - passed) / total + z * z / 4) / (total + z * z)
    return 0.0 if passed == 0 else max(0.0, centre - half), 1.0 if passed == total else min(1.0, centre + half)


def share(passed: int, total: int, confidence: float = 0.95) -> Estimate | None:
    return Estimate(passed / total, *wilson(passed, total, confidence)) if total else None


def weighted_sum(*terms: tuple[float, Estimate]) -> Estimate:
    """The sum of independent estimates, each times a factor. Their intervals' skew carries over (Zou's MOVER)."""
    value = sum(factor * term.value for factor, term in terms)
    reaches = [sorted(factor * (end - term.value) for end in (term.low, term.high)) for factor, term in terms]
    return Estimate(value, value - hypot(*(down for down, _ in reaches)), value + hypot(*(up for _, up in reaches)))
