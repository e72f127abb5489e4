"""Posts each drop to a webhook, once."""

from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from msgspec import json

from spanscore.errors import SpanscoreError
from spanscore_collector.case import digest
from spanscore_collector.store import Store
from spanscore_scorer.statistics.drops import Shift
from spanscore_scorer.trends.rates import Point, Series, Trends

TIMEOUT_SECONDS = 10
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


def check_webhook(url: str) -> None:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    except ValueError:
        pass
    raise SpanscoreError("a webhook's address must look like https://HOST/PATH")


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
            _post(url, _payload(drop, scope))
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


def _payload(drop: Drop, scope: str | None) -> dict[str, Any]:
    # Chat services read mentions and links in angle brackets, and a version or route is the application's text.
    return {
        "text": drop.describe().replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"),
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


def _post(url: str, payload: dict[str, Any]) -> None:
    import httpx2

    # The path of a webhook is often its secret, so messages name only the host.
    host = urlsplit(url).hostname
    try:
        status = httpx2.post(url, json=payload, timeout=TIMEOUT_SECONDS).status_code
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise SpanscoreError(
            f"cannot reach the webhook at {host} ({type(error).__name__}); check the address"
        ) from None
    if not 200 <= status < 300:
        raise SpanscoreError(f"the webhook at {host} answered {status}; the drop will be sent again next time")
