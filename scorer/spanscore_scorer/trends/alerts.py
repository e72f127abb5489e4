"""Posts each drop to a webhook, once."""

from datetime import datetime
from typing import Any, NamedTuple

from msgspec import json

from spanscore_collector.case import digest
from spanscore_collector.store import Store
from spanscore_scorer.statistics.drops import Shift
from spanscore_scorer.trends.rates import Point, Series, Trends
from spanscore_scorer.trends.webhooks import check_webhook, post

NEARBY_PERIODS = 7


class Drop(NamedTuple):
    series: Series
    point: Point
    shift: Shift
    by: str | None
    """None for a drop over time."""

    @property
    def place(self) -> str:
        key = self.point.key
        return key.isoformat() if isinstance(key, datetime) else key or ""

    @property
    def mark(self) -> str:
        """What is remembered of it once it is sent. Two services may number their versions alike."""
        return f"{self.point.service}\n{self.place}" if self.point.service else self.place

    def describe(self) -> str:
        series, key = self.series, self.point.key
        subject = f"{series.metric} ({series.method})" if series.metric else "whole cases"
        subject += " of conversations" if series.conversations else ""
        before, after = f"{self.shift.before:.1%}", f"{self.shift.after:.1%}"
        if isinstance(key, datetime):
            return (
                f"The pass rate of {subject} fell from {before} to {after} in the period from {key:%Y-%m-%d %H:%M} UTC."
            )
        whose = f" of {self.point.service}" if self.point.service else ""
        others = "the version before" if self.by == "version" else "the others"
        return f"The pass rate of {subject} is {after} for {self.by} {key}{whose}, against {before} for {others}."


def drops_in(trends: Trends) -> list[Drop]:
    return [
        Drop(series, point, point.shift, by)
        for series in trends.series
        for points, by in ((series.over_time, None), (series.groups, trends.by))
        for point in points
        if point.shift and point.shift.dropped
    ]


def announce_drops(store: Store, trends: Trends, url: str, *, scope: str | None = None) -> list[Drop]:
    """Posts the drops that this address has not yet accepted, and returns them. A refusal raises, and is tried again.

    `scope` is the condition by which the traffic was chosen: the same drop in other traffic is another drop.
    """
    check_webhook(url)
    drops, sent = drops_in(trends), []
    for drop in drops:
        series = drop.series
        watch = digest(
            json.encode([url, scope, series.metric, series.method, series.conversations, drop.by or trends.every])
        )
        with store.read(drain=False) as con:
            told = {
                row[0] for row in con.execute("SELECT place FROM announced_drops WHERE watch = ?", [watch]).fetchall()
            }
        if told.isdisjoint((drop.mark, drop.place)) and not _has_moved(drop, told, trends):
            post(url, drop.describe(), _fields(drop, scope))
            with store.write(drain=False) as con:
                con.execute("INSERT INTO announced_drops VALUES (?, ?, now())", [watch, drop.mark])
            sent.append(drop)
    return sent


def _has_moved(drop: Drop, told: set[str], trends: Trends) -> bool:
    """As scores arrive and the window slides, the flag of one fall can move to a period nearby."""
    start = drop.point.key
    if not isinstance(start, datetime) or trends.every is None:
        return False
    flagged = {point.key for point in drop.series.over_time if point.dropped}
    shown_since = min(point.key for point in drop.series.over_time if isinstance(point.key, datetime))
    return any(
        earlier >= shown_since and earlier not in flagged and abs(earlier - start) <= NEARBY_PERIODS * trends.every
        for earlier in map(datetime.fromisoformat, told)
    )


def _fields(drop: Drop, scope: str | None) -> dict[str, Any]:
    return {
        "metric": drop.series.metric,
        "method": drop.series.method,
        "conversations": drop.series.conversations,
        "by": drop.by or "time",
        "at": drop.place,
        "service": drop.point.service,
        "where": scope,
        "before": drop.shift.before,
        "after": drop.shift.after,
        "difference": drop.shift.difference._asdict(),
    }
