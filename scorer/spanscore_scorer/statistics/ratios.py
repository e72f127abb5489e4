"""By what share an amount, such as cost, differs between two runs of the same goldens."""

from collections.abc import Sequence
from math import exp, sqrt
from statistics import fmean, stdev

from spanscore_scorer.statistics.pairs import t_quantile

_WIDEST = 20
"""In natural logarithms: it keeps the interval of two wild pairs finite."""


def change_interval(pairs: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    """The 95% interval of mean(after) / mean(before) - 1, by the delta method on its logarithm.

    Each pair is (before, after). None for a single pair, and where the first mean is zero.
    """
    before, after = fmean(old for old, _ in pairs), fmean(new for _, new in pairs)
    if len(pairs) < 2 or not before:
        return None
    if not after:
        return -1.0, -1.0
    error = stdev(new / after - old / before for old, new in pairs) / sqrt(len(pairs))
    reach = exp(min(t_quantile(len(pairs) - 1) * error, _WIDEST))
    return after / before / reach - 1, after / before * reach - 1
