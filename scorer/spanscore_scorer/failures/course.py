"""Says whether a cause is new, growing, gone or back.

Time is counted in checked cases, so a quiet night, or traffic that nobody scored, is not a cause that went away.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from spanscore_scorer.failures.records import Status

DAY_US = 86_400 * 10**6
RECENT_US = 7 * DAY_US
_CHANCE = 0.002
_LEAST_GROWTH = 1.5


class Sighting(NamedTuple):
    place: int
    """Among the checked cases in order of time, from 1."""
    time_us: int


class Extent(NamedTuple):
    """Of the checked cases."""

    cases: int
    last_us: int
    in_last_day: int


def course_of(seen: Sequence[Sighting], traffic: Extent) -> tuple[Status, int | None]:
    """Also gives the time at which it came back. `seen` is in order, and has one case of each session."""
    if not seen:
        return "steady", None
    places, total = [sighting.place for sighting in seen], traffic.cases
    first, last, others = places[0], places[-1], len(places) - 1
    # Each chance is that of so long a silence, if the cases were spread evenly.
    if others and ((last - first + 1) / (total - first + 1)) ** others < _CHANCE:
        return "gone", None
    if others > 1:
        gap, at = max((later - earlier - 1, at) for at, (earlier, later) in enumerate(pairwise(places), 1))
        is_recent = traffic.last_us - seen[at].time_us < RECENT_US
        if is_recent and others * (1 - gap / (last - first)) ** (others - 1) < _CHANCE:
            return "back", seen[at].time_us
    if traffic.last_us - seen[0].time_us < RECENT_US and (1 - (first - 1) / total) ** len(places) < 5 * _CHANCE:
        return "new", None
    since = total - first + 1
    is_growing = any(_grew(places, total, since, late) for late in (traffic.in_last_day, since // 4, since // 2))
    return "growing" if is_growing else "steady", None


def _grew(places: Sequence[int], total: int, since: int, late: int) -> bool:
    """Whether the last `late` cases have more than their part, of the `since` cases from its first on."""
    from scipy.special import bdtrc

    recent = len(places) - bisect_left(places, total - late + 1)
    if not (recent and 0 < late < since) or recent / late < _LEAST_GROWTH * (len(places) - recent) / (since - late):
        return False
    return bool(bdtrc(recent - 1, len(places), late / since) < _CHANCE / 3)
