"""The causes that a page shows.

Filing new failures, and setting each cause against all traffic, takes seconds in a large store. There a page shows what
is filed, and then asks again with `wait` for the rest, which is kept for a minute.
"""

import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from spanscore_collector.store import Store
from spanscore_console.web.filters import Filters
from spanscore_console.web.window import Window
from spanscore_scorer.browse import filed_causes
from spanscore_scorer.failures import Cause, find_causes

KEPT_SECONDS = 60


class Found(NamedTuple):
    causes: Sequence[Cause]
    is_whole: bool = True
    """If not, the latest failures may be missing, and no cause has its share, status or concentration."""


_kept: dict[Hashable, tuple[float, Sequence[Cause]]] = {}


def causes_in(store: Store, asked: Filters, window: Window, *, wait: bool) -> Found:
    width, now = window.buckets.width, time.monotonic()
    key = store.path, asked.since, asked.until, asked.service, asked.version, width
    for old, (found_at, _) in list(_kept.items()):
        if now - found_at > KEPT_SECONDS:
            _kept.pop(old, None)
    if kept := _kept.get(key):
        return Found(kept[1])
    if window.is_large and not wait:
        with store.read(drain=False) as con:
            return Found(filed_causes(con, window.filters, width), is_whole=False)
    causes = find_causes(store, window.filters.selection, until=window.end, every=width)
    if window.is_large:
        _kept[key] = time.monotonic(), causes
    return Found(causes)
