"""The collector's drain process, which `drainer` starts.

Its first message says why the database cannot be used, or is None. The rest are for the server's log. Any message to
it asks it to store what waits and exit.
"""

import math
import os
import signal
import threading
import time

from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore.inbox import backlog_bytes
from spanscore_collector.children import join_parent
from spanscore_collector.receivers.upkeep import Pruner, Retention, Say, keep_rebuilding
from spanscore_collector.store import Store
from spanscore_collector.store.ingest.process_tuning import tuned_for_draining

# Opening and closing the database costs as much as storing a thousand spans, so requests are left to gather.
_GATHER_SECONDS = 0.5
_GATHER_BYTES = 8 * 2**20
_FOLLOW_SECONDS = 30.0  # under load, how long a due retention may wait
_RETRY_SECONDS = 1.0
_FOLLOW_SECONDS_WITH_SIZE_LIMIT = 2.0


class Settings(Struct):
    db: str
    retention: Retention


def _keep_draining(store: Store, finishing: threading.Event, say: Say, retention: Retention) -> None:
    pruner = Pruner(store, say, retention)
    follow_seconds = _FOLLOW_SECONDS_WITH_SIZE_LIMIT if retention.max_bytes else _FOLLOW_SECONDS
    last_error = ""
    while True:
        is_last = finishing.is_set()
        try:
            try:
                store.drain(follow_seconds=follow_seconds, long_traces=False)
            finally:  # on a full disk, this is what lets the next drain succeed
                if not is_last:
                    pruner.apply()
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


@tuned_for_draining()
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
    threading.Thread(target=keep_rebuilding, args=(store, parent.send), name="long-traces", daemon=True).start()
    _keep_draining(store, finishing, parent.send, settings.retention)
    os._exit(0)  # without waiting for the thread that reads from the parent


if __name__ == "__main__":
    main()
