"""The drain process's other work: keeping the store within its age and size, and rebuilding long traces.

Pruning by age comes at the start and then every hour, or every tenth of the retention period if that is shorter, and by
size whenever the file has passed it. Commands wait meanwhile. So if pruning by age takes over 36 s, the next one waits
a hundred times as long as it took, but never more than a day or the retention period.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Store
from spanscore_collector.store.access.database import is_absent
from spanscore_collector.store.ingest import postponed

Say = Callable[[str], None]

_PRUNE_SECONDS = 3600.0
_REST_PER_PRUNE = 100
_LONGEST_REST_SECONDS = 86400.0
_AFTER_FAILURE_SECONDS = 60.0
_LISTEN_SECONDS = 0.5


class Retention(Struct, frozen=True):
    seconds: float | None = None
    max_bytes: int | None = None
    include_kept: bool = False


class Pruner:
    """Others wait while the file is rewritten, so a large one is pruned by age less often."""

    def __init__(self, store: Store, say: Say, retention: Retention) -> None:
        self._store, self._say = store, say
        self._seconds, self._max_bytes = retention.seconds, retention.max_bytes
        self._include_kept = retention.include_kept
        self._age_at = self._size_at = 0.0

    def apply(self) -> None:
        if self._seconds is not None and (started := time.monotonic()) >= self._age_at:
            self._prune("--retention", before=datetime.now(UTC) - timedelta(seconds=self._seconds))
            rest = min((time.monotonic() - started) * _REST_PER_PRUNE, _LONGEST_REST_SECONDS, self._seconds)
            self._age_at = time.monotonic() + max(rest, min(_PRUNE_SECONDS, self._seconds / 10))
        is_over = self._max_bytes is not None and self._store.path.stat().st_size > self._max_bytes
        started = time.monotonic()
        if is_over and started >= self._size_at and not self._prune("--max-size", max_bytes=self._max_bytes):
            rest = max((time.monotonic() - started) * _REST_PER_PRUNE, _AFTER_FAILURE_SECONDS)
            self._size_at = time.monotonic() + min(rest, _LONGEST_REST_SECONDS)

    def _prune(self, option: str, **limit: Any) -> bool:
        from spanscore_collector.store.maintenance.prune import prune

        try:
            pruned = prune(self._store, routine=True, include_kept=self._include_kept, **limit)
        except (SpanscoreError, OSError) as error:
            self._say(f"Pruning for {option} failed: {error}")
            return False
        if pruned.traces or pruned.loose_logs:
            self._say(f"{option} erased {pruned.summary()}")
        return True


def keep_rebuilding(store: Store, say: Say) -> None:
    """Never returns. On a thread of its own, so that other traces are stored meanwhile."""
    from spanscore_collector.store.ingest import long_traces

    duty = long_traces.duty(store)
    rung, due_at = None, 0.0
    while True:
        try:
            if not duty.is_locked:
                duty.acquire(blocking=True)
            heard = rung
            with suppress(FileNotFoundError):
                rung = postponed.bell(store.inbox).stat().st_mtime_ns
            if (rung != heard or time.monotonic() >= due_at) and not is_absent(store.path):
                with store.read(drain=False) as con:
                    trace_id, seconds = next(iter(postponed.waits(con)), ("", math.inf))
                due_at = time.monotonic() + seconds
                if seconds <= 0:
                    long_traces.rebuild(store, trace_id)
                    continue
        except (SpanscoreError, OSError) as error:
            say(f"Long traces wait to be rebuilt: {error}")
            time.sleep(_AFTER_FAILURE_SECONDS)
            due_at = 0
        time.sleep(_LISTEN_SECONDS)
