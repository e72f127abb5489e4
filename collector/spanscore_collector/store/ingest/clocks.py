"""Finds the times that cannot be true, and what stands in for them, so that they decide no age and no duration.

Those are before 2020, over a day ahead, or far from the rest of their trace. The span keeps its time, and a trace with
no believable one dates from its arrival. A time after the year 2262 is stored as that year.
"""

from collections.abc import Sequence
from operator import attrgetter
from statistics import median_low
from typing import NamedTuple

from msgspec import structs

from spanscore_collector.records import Span

DAY_NS = 86_400 * 10**9
YEAR_NS = 365 * DAY_NS
EARLIEST_NS = 1_577_836_800 * 10**9  # 2020. A clock that was never set, or a time in the wrong unit, is earlier.
_STRAY_NS = 30 * DAY_NS
_start, _end = attrgetter("start_ns"), attrgetter("end_ns")


class Mended(NamedTuple):
    start_ns: int
    end_ns: int
    is_timed: bool
    """Whether its duration is still known."""


def believable_sql(time: str) -> str:
    """A row's `time` or, if that cannot be true, when the row arrived."""
    is_possible = f"{time} BETWEEN to_timestamp({EARLIEST_NS // 10**9}) AND received_at + INTERVAL 24 HOURS"
    return f"CASE WHEN {is_possible} THEN {time} ELSE coalesce(received_at, {time}) END"


def mend_times(spans: Sequence[Span], received_ns: int) -> dict[str, Mended]:
    """By span id, for those that need it: within the rest of their trace or, if none is believable, at its arrival."""
    starts, ends = sorted(map(_start, spans)), sorted(map(_end, spans))
    latest = received_ns + DAY_NS
    if not spans or (EARLIEST_NS <= starts[0] <= ends[0] and starts[-1] - starts[0] <= DAY_NS and ends[-1] <= latest):
        return {}
    earliest = _earliest(spans, latest)
    sound = [time for time in starts + ends if earliest <= time <= latest]
    arrival = received_ns // 1000 * 1000  # as it is stored, so that deriving again gives the same
    first, last = min(sound, default=arrival), max(sound, default=arrival)
    mended: dict[str, Mended] = {}
    on_other_clocks: dict[bool, list[Span]] = {}
    for span in spans:
        known = [time for time in (span.start_ns, span.end_ns) if earliest <= time <= latest]
        if len(known) == 1:
            mended[span.span_id] = Mended(known[0], known[0], False)
        elif not known and span.start_ns and 0 <= span.end_ns - span.start_ns < YEAR_NS:
            on_other_clocks.setdefault(span.start_ns > latest, []).append(span)
        elif not known:
            mended[span.span_id] = Mended(first, first, False)
    for group in on_other_clocks.values():
        began, ended = min(span.start_ns for span in group), max(span.end_ns for span in group)
        shift = (first if sound else last - min(ended - began, DAY_NS)) - began
        for span in group:
            start, end = span.start_ns + shift, span.end_ns + shift
            mended[span.span_id] = Mended(min(start, last), min(end, last), end <= last)
    return mended


def with_times(span: Span, mended: dict[str, Mended]) -> Span:
    times = mended.get(span.span_id)
    return structs.replace(span, start_ns=times.start_ns, end_ns=times.end_ns) if times else span


def _earliest(spans: Sequence[Span], latest: int) -> int:
    """Nothing starts long before the root, if the root itself agrees with the other spans."""
    possible = [span for span in spans if EARLIEST_NS <= span.start_ns <= latest]
    if not possible:
        return EARLIEST_NS
    typical = median_low(span.start_ns for span in possible)
    roots = [
        span.start_ns
        for span in possible
        if not span.parent_span_id and max(span.end_ns, span.start_ns) + _STRAY_NS >= typical < span.start_ns + YEAR_NS
    ]
    return max(EARLIEST_NS, min(roots) - DAY_NS if roots else typical - _STRAY_NS)
