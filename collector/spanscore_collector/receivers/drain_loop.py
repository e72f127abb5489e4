"""The collector's drain process: `python -m spanscore_collector.receivers.drain_loop DB [RETENTION_SECONDS]`.

A byte on standard input asks it to store what waits and exit. The end of standard input stops it at once, which is
as safe as any crash.
"""

import logging
import math
import os
import signal
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

from spanscore.errors import SpanscoreError
from spanscore.inbox import backlog_bytes
from spanscore_collector.store import Store

log = logging.getLogger("spanscore.serve")

# Opening and closing the database costs as much as storing a thousand spans, so requests are left to gather.
_GATHER_SECONDS = 0.5
_GATHER_BYTES = 8 * 2**20
_FOLLOW_SECONDS = 30.0  # under load, how long a due retention may wait
_RETRY_SECONDS = 1.0
_PRUNE_SECONDS = 3600.0
_REST_PER_PRUNE = 100
_LONGEST_REST_SECONDS = 86400.0


def keep_draining(store: Store, finishing: threading.Event, *, retention_seconds: float | None = None) -> None:
    last_error, prune_at = "", 0.0
    while True:
        is_last = finishing.is_set()
        try:
            store.drain(follow_seconds=_FOLLOW_SECONDS)
            if retention_seconds is not None and not is_last and time.monotonic() >= prune_at:
                prune_at = _prune(store, retention_seconds)
        except (SpanscoreError, OSError) as error:
            if str(error) != last_error:
                log.warning("Requests stay in the inbox for now: %s", error)
            last_error = str(error)
            finishing.wait(_RETRY_SECONDS)
        else:
            if last_error:
                log.warning("Requests are being stored again.")
            last_error = ""
        if is_last:
            return
        _gather(store, finishing)


def _gather(store: Store, finishing: threading.Event) -> None:
    deadline = time.monotonic() + _GATHER_SECONDS
    while backlog_bytes(store.inbox) < _GATHER_BYTES and time.monotonic() < deadline and not finishing.wait(0.05):
        pass


def _prune(store: Store, retention_seconds: float) -> float:
    """Returns when to do it again. Others wait while the file is rewritten, so a large one is pruned less often."""
    from spanscore_collector.store.prune import prune

    started = time.monotonic()
    try:
        prune(store, before=datetime.now(UTC) - timedelta(seconds=retention_seconds), routine=True)
    except (SpanscoreError, OSError) as error:
        log.warning("Retention did not finish: %s", error)
    rest = min((time.monotonic() - started) * _REST_PER_PRUNE, _LONGEST_REST_SECONDS, retention_seconds)
    return time.monotonic() + max(rest, min(_PRUNE_SECONDS, retention_seconds / 10))


def _follow_parent(finishing: threading.Event) -> None:
    while os.read(0, 1):
        finishing.set()
    os._exit(1)


def main(db: str, retention_seconds: str | None = None) -> None:
    # Ctrl-C and service managers signal the whole group, but the last drain must come after the last request.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    finishing = threading.Event()
    threading.Thread(target=_follow_parent, args=[finishing], daemon=True).start()
    store = Store(db, create=True, timeout=math.inf)
    keep_draining(store, finishing, retention_seconds=float(retention_seconds) if retention_seconds else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
