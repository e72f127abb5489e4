"""How the scorer stays out of the way of ingest, with which it shares the database and the cores."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from duckdb import DuckDBPyConnection

from spanscore.inbox import backlog_bytes
from spanscore_collector.store import Store

BUSY_BYTES = 16 * 2**20
"""With more than this in the inbox, spans come faster than they are stored."""
LONGEST_WAIT_SECONDS = 30.0
_POLL_SECONDS = 0.5


class DrainedByServer(Store):
    """Never stores what waits. The server's drain process does, at a higher priority than the scorer's."""

    @contextmanager
    def read(self, *, drain: bool = False, files: bool = False) -> Iterator[DuckDBPyConnection]:
        with super().read(drain=False, files=files) as con:
            yield con

    @contextmanager
    def exclusive(self, *, drain: bool = False) -> Iterator[DuckDBPyConnection]:
        with super().exclusive(drain=False) as con:
            yield con


def wait_for_ingest(store: Store, closing: threading.Event) -> None:
    """Not for ever, so that scoring still moves under a load that never lets up."""
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while backlog_bytes(store.inbox) > BUSY_BYTES and time.monotonic() < deadline and not closing.wait(_POLL_SECONDS):
        pass
