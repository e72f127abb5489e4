"""The collector's drain process, which `drainer` starts.

Its first message says why the database cannot be used, or is None. The rest are for the server's log. Any message to
it asks it to store what waits and exit.
"""

import math
import os
import signal
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore.inbox import backlog_bytes
from spanscore_collector.children import join_parent
from spanscore_collector.store import Store

# Opening and closing the database costs as much as storing a thousand spans, so requests are left to gather.
_GATHER_SECONDS = 0.5
_GATHER_BYTES = 8 * 2**20
_FOLLOW_SECONDS = 30.0  # under load, how long a due retention may wait
_RETRY_SECONDS = 1.0
_PRUNE_SECONDS = 3600.0
_REST_PER_PRUNE = 100
_LONGEST_REST_SECONDS = 86400.0


class Settings(Struct):
    db: str
    retention_seconds: float | None


def _keep_draining(
    store: Store, finishing: threading.Event, say: Callable[[str], None], retention_seconds: float | None
) -> None:
    last_error, prune_at = "", 0.0
    while True:
        is_last = finishing.is_set()
        try:
            store.drain(follow_seconds=_FOLLOW_SECONDS)
            if retention_seconds is not None and not is_last and time.monotonic() >= prune_at:
                prune_at = _prune(store, retention_seconds, say)
        except (SpanscoreError, OSError) as error:
            if str(error) != last_error:
                say(f"Requests stay in the inbox for now: {error}")
            last_error = str(error)
            finishing.wait(_RETRY_SECONDS)
        else:
            if last_error:
                say("Requests are being stored again.")
            last_error = ""
        if is_last:
            return
        _gather(store, finishing)


def _gather(store: Store, finishing: threading.Event) -> None:
    deadline = time.monotonic() + _GATHER_SECONDS
    while backlog_bytes(store.inbox) < _GATHER_BYTES and time.monotonic() < deadline and not finishing.wait(0.05):
        pass


def _prune(store: Store, retention_seconds: float, say: Callable[[str], None]) -> float:
    """Returns when to do it again. Others wait while the file is rewritten, so a large one is pruned less often."""
    from spanscore_collector.store.maintenance.prune import prune

    started = time.monotonic()
    try:
        prune(store, before=datetime.now(UTC) - timedelta(seconds=retention_seconds), routine=True)
    except (SpanscoreError, OSError) as error:
        say(f"Retention did not finish: {error}")
    rest = min((time.monotonic() - started) * _REST_PER_PRUNE, _LONGEST_REST_SECONDS, retention_seconds)
    return time.monotonic() + max(rest, min(_PRUNE_SECONDS, retention_seconds / 10))


def main() -> None:
    # Service managers signal every process, but the last drain must come after the last request.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    finishing = threading.Event()
    settings, parent = join_parent(Settings, lambda message: finishing.set())
    try:
        store = Store(settings.db, create=True, timeout=math.inf)
        store.check()
    except (SpanscoreError, OSError) as error:
        parent.send(str(error))
        os._exit(2)
    parent.send(None)
    _keep_draining(store, finishing, parent.send, settings.retention_seconds)
    os._exit(0)  # without waiting for the thread that reads from the parent


if __name__ == "__main__":
    main()
