"""The stretch of production traffic that an overview is about, and links to parts of it."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Selection
from spanscore_collector.store.tables import literal
from spanscore_console.web.charts import Buckets, Column, buckets_over
from spanscore_console.web.filters import OF_PRODUCTION, Filters
from spanscore_console.web.records import records

LATEST = timedelta(days=7)
CLOCK_SKEW = timedelta(hours=1)


class Window(NamedTuple):
    start: datetime
    end: datetime
    buckets: Buckets
    filters: Filters
    """Those that give its traces."""
    services: list[str]
    versions: list[str]
    """What it could be narrowed to."""

    @property
    def selection(self) -> Selection:
        named = {"service": self.filters.service, "version": self.filters.version}
        conditions = [f"{column} = {literal(value)}" for column, value in named.items() if value]
        return Selection(" AND ".join(conditions) or None, self.start)

    def link(self, *, conversations: bool = False, **narrowed: object) -> str:
        if conversations:
            return self.filters.link("/conversations", scored="whole", **narrowed)
        return self.filters.link("/traces", **narrowed)

    def column(self, start: datetime, says: str, *, conversations: bool = False, **narrowed: object) -> Column:
        """For the bucket that begins at `start`."""
        buckets = self.buckets
        during = {"since": _iso(max(start, self.start)), "until": _iso(min(start + buckets.width, self.end))}
        link = self.link(conversations=conversations, **during, **narrowed)
        return Column((start - buckets.starts[0]) // buckets.width, f"{buckets.label(start)} · {says}", link)


def find_window(con: DuckDBPyConnection, asked: Filters) -> Window | None:
    """With no time asked for, the last days that have traffic. None if there has never been any."""
    query = f"""
        SELECT service, version, min(start_time) AS first, max(start_time) AS last,
            max(start_time) FILTER (start_time <= ?) AS last_believable
        FROM traces WHERE {OF_PRODUCTION} GROUP BY ALL"""
    now = datetime.now(UTC)
    if not (senders := records(con, query, [now + CLOCK_SKEW])):
        return None
    of_service = [one for one in senders if asked.service in (None, one.service)]
    chosen = [one for one in of_service if asked.version in (None, one.version)] or senders
    believable = [one.last_believable for one in chosen if one.last_believable and asked.since != "all"]
    after_last = max(believable or [one.last for one in chosen]) + timedelta(microseconds=1)
    end = asked.end or (now if asked.start else after_last)
    first = min(one.first for one in chosen)
    start = asked.start or (first if asked.since == "all" else max(first, end - LATEST))
    if start >= end:
        raise SpanscoreError("the time window must start before it ends")
    filters = Filters(
        since=_iso(start), until=_iso(end), service=asked.service, version=asked.version, source="production"
    )
    services = sorted({one.service for one in senders if one.service})
    newest_first = sorted((one for one in of_service if one.version), key=lambda one: one.first, reverse=True)
    versions = list(dict.fromkeys(one.version for one in newest_first))
    return Window(start, end, buckets_over(start, end), filters, services, versions)


def _iso(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")
