"""The geometry of charts over time, in percent of the plot, so that they fit any width with no script."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from math import floor, log10
from typing import NamedTuple

from spanscore_collector.store import timestamp
from spanscore_console.web import formats
from spanscore_scorer.statistics import Estimate
from spanscore_scorer.trends import MONDAY_US

MOST_BUCKETS = 36
_WIDTHS = [
    timedelta(**{unit: size})
    for unit, sizes in {
        "seconds": (1, 5, 15, 30),
        "minutes": (1, 2, 5, 15, 30),
        "hours": (1, 3, 6, 12),
        "days": (1, 2, 7, 30, 90, 365, 3650, 36500),
    }.items()
    for size in sizes
]
ORIGIN = timestamp(MONDAY_US * 1000)


class Buckets(NamedTuple):
    """Equal steps, aligned as those of a trend are, that cover a window."""

    starts: list[datetime]
    width: timedelta

    def label(self, start: datetime) -> str:
        if self.width >= timedelta(days=1):
            return f"{start:%b} {start.day}, {start.year}"
        return f"{start:%b} {start.day} {start:%H:%M}" if self.width >= timedelta(minutes=1) else f"{start:%H:%M:%S}"


def buckets_over(start: datetime, end: datetime) -> Buckets:
    width = next((width for width in _WIDTHS if (end - start) / width <= MOST_BUCKETS), _WIDTHS[-1])
    first, last = (start - ORIGIN) // width, -((ORIGIN - end) // width)
    return Buckets([ORIGIN + width * number for number in range(first, max(last, first + 1))], width)


class Column(NamedTuple):
    """What pointing at one bucket says, and where it leads."""

    position: int
    says: str
    link: str
    is_alarm: bool = False


class Series(NamedTuple):
    style: str
    heights: Sequence[float | None]
    """From 0 to 100."""
    is_bars: bool

    def runs(self) -> Iterator[list[tuple[float, float]]]:
        """Stretches of (x, y) without a gap: a line is not drawn across buckets that have no data."""
        step = 100 / len(self.heights)
        for known, run in groupby(enumerate(self.heights), key=lambda pair: pair[1] is not None):
            if known:
                yield [(round((index + 0.5) * step, 2), round(100 - (height or 0), 2)) for index, height in run]


class Chart(NamedTuple):
    buckets: Buckets
    ticks: list[str]
    """At the top, the middle and the bottom."""
    series: list[Series]
    columns: list[Column]
    band: Sequence[tuple[list[tuple[float, float]], list[tuple[float, float]]]] = ()
    """For each stretch, its upper and its lower edge."""


def amounts(
    buckets: Buckets,
    values: Mapping[str, Sequence[float | None]],
    columns: list[Column],
    *,
    show: Callable[[float], str],
    bars: bool,
) -> Chart:
    """`values` has one number a bucket for each style of series."""
    top = _round_up(max((value or 0 for series in values.values() for value in series), default=0))
    top = max(top, 2) if show is formats.compact else top  # there is no half a trace
    series = [
        Series(style, [None if value is None else 100 * value / top for value in numbers], bars)
        for style, numbers in values.items()
    ]
    return Chart(buckets, [show(top), show(top / 2), "0"], series, columns)


def rates(buckets: Buckets, estimates: Sequence[Estimate | None], columns: list[Column]) -> Chart:
    """The axis starts at 0, or higher where that leaves out no part of any interval."""
    lowest = min((estimate.low for estimate in estimates if estimate), default=0)
    bottom = next(level for level in (0.9, 0.8, 0.6, 0.4, 0) if lowest >= level)
    line, low, high = (
        Series("main", [one and 100 * (one[part] - bottom) / (1 - bottom) for one in estimates], False)
        for part in range(3)
    )
    ticks = [f"{level:.0%}" for level in (1, (1 + bottom) / 2, bottom)]
    return Chart(buckets, ticks, [line], columns, list(zip(high.runs(), low.runs(), strict=True)))


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    unit: float = 10 ** floor(log10(value))
    return next(size * unit for size in (1, 2, 4, 6, 8, 10) if size * unit >= value)
