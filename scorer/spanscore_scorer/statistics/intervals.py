"""Confidence intervals for a share."""

from math import sqrt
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
