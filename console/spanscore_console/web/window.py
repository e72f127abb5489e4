"""The stretch of production traffic that an overview is about, and links to parts of it."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from spanscore_collector.store import Connection
from spanscore_console.web.charts import Buckets, Column, buckets_over
from spanscore_console.web.filters import Filters
from spanscore_scorer.browse import find_stretch


class Window(NamedTuple):
    start: datetime
    end: datetime
    buckets: Buckets
    filters: Filters
    """Those that give its traces."""
    services: list[str]
    versions: list[str]
    """What it could be narrowed to; the newest version first."""
    is_large: bool
    """Of the whole store."""

    def link(self, *, conversations: bool = False, path: str = "/traces", **narrowed: object) -> str:
        if conversations:
            return self.filters.link("/conversations", scored="whole", **narrowed)
        return self.filters.link(path, **narrowed)

    def column(self, start: datetime, says: str, **narrowed: Any) -> Column:
        """For the bucket that begins at `start`."""
        buckets = self.buckets
        during: dict[str, Any] = {
            "since": _iso(max(start, self.start)),
            "until": _iso(min(start + buckets.width, self.end)),
        }
        link = self.link(**during | narrowed)
        return Column((start - buckets.starts[0]) // buckets.width, f"{buckets.label(start)} · {says}", link)


def find_window(con: Connection, asked: Filters) -> Window | None:
    """With no time asked for, the last days that have traffic. None if there has never been any."""
    if (stretch := find_stretch(con, asked)) is None:
        return None
    start, end, services, versions, is_large = stretch
    filters = Filters(
        since=_iso(start), until=_iso(end), service=asked.service, version=asked.version, source="production"
    )
    return Window(start, end, buckets_over(start, end), filters, services, versions, is_large)


def _iso(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")
