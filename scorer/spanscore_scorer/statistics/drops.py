"""Whether a pass rate fell by more than noise between periods or versions."""

from collections.abc import Sequence
from typing import NamedTuple

from spanscore.errors import SpanscoreError
from spanscore_scorer.statistics.intervals import Estimate, weighted_sum
from spanscore_scorer.statistics.weighted import Sums, pooled, weighted_rate

_FALSE_ALARMS = 0.05
_REFERENCE_BUCKETS = 7


class Shift(NamedTuple):
    before: float
    after: float
    difference: Estimate
    """After less before. The interval is as wide as the number of comparisons demands."""

    @property
    def dropped(self) -> bool:
        return self.difference.high < 0


def shift(before: Sums, after: Sums, *, comparisons: int = 1, at_best: tuple[Sums, Sums] | None = None) -> Shift | None:
    """None if a side is empty. Among that many `comparisons` of steady rates, a drop shows at most 5% of the time.

    `at_best` has the same two sides with all that was not checked taken as passed. A drop that does not show there too
    may only be a loss of coverage, and gives None.
    """
    if comparisons < 1:
        raise SpanscoreError(f"the number of comparisons is 1 or more; got {comparisons}")
    confidence = 1 - _FALSE_ALARMS / comparisons
    old, new = weighted_rate(before, confidence), weighted_rate(after, confidence)
    found = Shift(old.value, new.value, weighted_sum((1, new), (-1, old))) if old and new else None
    if found and found.dropped and at_best:
        confirmed = shift(*at_best, comparisons=comparisons)
        return found if confirmed and confirmed.dropped else None
    return found


def shifts(buckets: Sequence[Sums], *, series: int = 1, at_best: Sequence[Sums] | None = None) -> list[Shift | None]:
    """Compares each bucket, oldest first, with up to seven before it. `series` is how many trends are watched.

    After a drop the reference starts anew, so that a lasting drop is flagged once.
    """
    comparisons = series * max(1, sum(bool(bucket.w) for bucket in buckets) - 1)
    found: list[Shift | None] = []
    reference: list[int] = []
    for place, bucket in enumerate(buckets):
        recent = reference[-_REFERENCE_BUCKETS:]
        best = (pooled(at_best[at] for at in recent), at_best[place]) if at_best else None
        found.append(
            latest := shift(pooled(buckets[at] for at in recent), bucket, comparisons=comparisons, at_best=best)
        )
        if latest and latest.dropped:
            reference.clear()
        if bucket.w:
            reference.append(place)
    return found
