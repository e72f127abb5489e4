"""A database and its inbox, used in short turns."""

import logging
import os
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from duckdb import DuckDBPyConnection

from spanscore.inbox import waiting
from spanscore.paths import config_path, database_path, inbox_path
from spanscore_collector.records import Log, Span
from spanscore_collector.store import cases, database, extents, raw
from spanscore_collector.store.cases import StoredCase
from spanscore_collector.store.database import Access
from spanscore_collector.store.drained import Drained
from spanscore_collector.store.errors import StoreBusy, StoreError
from spanscore_collector.store.queries import confine
from spanscore_collector.store.selection import Selection
from spanscore_collector.store.tables import Row
from spanscore_collector.store.turns import Ticket

if TYPE_CHECKING:
    import pyarrow

log = logging.getLogger("spanscore.store")

EVERYTHING = Selection()
# A reader stores this much itself even when a collector is at work, so that light traffic is always seen at once.
SMALL_BACKLOG_BYTES = 4 * 2**20
AT_WORK_SECONDS = 2.0


class Store:
    """Holds nothing open, so it is cheap to make and safe to share between threads.

    Args:
        db: The database. By default $SPANSCORE_DB, else spanscore.duckdb in the current folder.
        create: Start an empty store if there is none.
        timeout: How many seconds to wait for the file before raising StoreBusy.
    """

    def __init__(self, db: str | os.PathLike[str] | None = None, *, create: bool = False, timeout: float = 300) -> None:
        self.path = database_path(db)
        self.inbox = inbox_path(self.path)
        self.config = config_path(self.path)
        self.timeout = timeout
        self._last_drain = self.inbox / "last-drain"
        if self.path.is_dir():
            raise StoreError(f"{self.path} is a folder; name a database file")
        if not (create or self.inbox.is_dir()) and database.is_absent(self.path):
            raise StoreError(
                f"there is no store at {self.path}. Name one with --db or $SPANSCORE_DB, or make one: run a traced "
                "application, `spanscore import` or `spanscore serve`."
            )
        if create:
            self.inbox.mkdir(mode=0o700, parents=True, exist_ok=True)

    def check(self) -> None:
        """Raises if the file is newer than this code, or not ours. Waits for nobody: a file in use goes unchecked."""
        if not database.is_absent(self.path):
            with (
                suppress(StoreBusy, database.OutOfDate),
                Ticket(self.inbox) as ticket,
                database.opened(self.path, ticket, Access.READ, timeout=0),
            ):
                pass

    @contextmanager
    def read(self, *, drain: bool = True, files: bool = False) -> Iterator[DuckDBPyConnection]:
        """A read-only connection, after storing what waits. Writers wait for as long as it is open.

        Its SQL reaches no other file unless `files` is set, because a condition may have come from a stranger.
        """
        with ExitStack() as stack:
            ticket = self._catch_up(stack, drain)
            try:
                con = stack.enter_context(self._open(ticket, Access.READ))
            except database.OutOfDate:
                with self._open(ticket, Access.WRITE):
                    pass
                con = stack.enter_context(self._open(ticket, Access.READ))
            yield con if files else database.bar_files(con)

    @contextmanager
    def write(self, *, drain: bool = True, files: bool = False) -> Iterator[DuckDBPyConnection]:
        """One transaction, after storing what waits. Everyone else waits for as long as it is open."""
        with self.exclusive(drain=drain) as con, database.transaction(con):
            yield con if files else database.bar_files(con)

    @contextmanager
    def exclusive(self, *, drain: bool = True) -> Iterator[DuckDBPyConnection]:
        """As `write`, but with no transaction begun, and with access to files."""
        with ExitStack() as stack:
            yield stack.enter_context(self._open(self._catch_up(stack, drain), Access.WRITE))

    def drain(self) -> Drained:
        """Stores all that waits now, in batches, between which others get their turn."""
        files, drained = deque(waiting(self.inbox)), Drained()
        while files or database.is_absent(self.path):
            with Ticket(self.inbox) as ticket, self._open(ticket, _access_for(files)) as con:
                drained.add(self._drain_batch(con, files))
                with suppress(OSError):
                    self._last_drain.touch(mode=0o600)
        return drained

    def query(self, sql: str, params: Sequence[object] | Mapping[str, object] = ()) -> "pyarrow.Table":
        """The result of a read-only query. `.to_pandas()` makes it a DataFrame, and `.to_pylist()` a list of dicts."""
        with self.read() as con:
            confine(con, sql)
            table: pyarrow.Table = con.sql(sql, params=params or None).to_arrow_table()
            return table

    def spans(self, trace_id: str) -> list[Span]:
        """The spans of one trace as they were received, in order of start; none for an unknown trace."""
        spans = raw.read_spans(self._rows_of(trace_id, "spans", raw.SPAN_FIELDS))
        return sorted(spans, key=lambda span: (span.start_ns, span.span_id))

    def logs(self, trace_id: str) -> list[Log]:
        """The log records of one trace, in order of time."""
        return sorted(raw.read_logs(self._rows_of(trace_id, "logs", raw.LOG_FIELDS)), key=raw.log_time_ns)

    def cases(self, selection: Selection = EVERYTHING, batch_size: int = 1000) -> Iterator[list[StoredCase]]:
        """The selected traces' cases, oldest first. The file is not held while the caller has a batch."""
        return cases.batched(cases.cases(self.read, selection), batch_size)

    def conversations(self, selection: Selection = EVERYTHING, batch_size: int = 100) -> Iterator[list[StoredCase]]:
        """Each session that has a selected trace, whole. With `settled_only`, all its turns must have settled."""
        return cases.batched(cases.conversations(self.read, selection), batch_size)

    def _rows_of(self, trace_id: str, table: str, columns: str) -> list[Row]:
        trace_ids = [trace_id.lower()] if re.fullmatch("[0-9a-fA-F]{32}", trace_id) else []
        with self.read() as con:
            return extents.select(con, table, columns, extents.find(con, trace_ids))

    def _open(self, ticket: Ticket, access: Access) -> AbstractContextManager[DuckDBPyConnection]:
        return database.opened(self.path, ticket, access, timeout=self.timeout)

    def _drain_batch(self, con: DuckDBPyConnection, files: deque[Path]) -> Drained:
        from spanscore_collector.store.drain import drain_batch  # protobuf and the dialects are slow to import

        return drain_batch(con, self.config, files)

    def _catch_up(self, stack: ExitStack, drain: bool) -> Ticket:
        """Stores what waits now, and returns a ticket that has not lost its place by doing so."""
        files = deque(waiting(self.inbox) if drain else ())
        while True:
            ticket = stack.enter_context(Ticket(self.inbox))
            if files or database.is_absent(self.path):
                with self._open(ticket, _access_for(files)) as con:
                    if self._is_left_to_collector(files):
                        return ticket
                    self._drain_batch(con, files)
            if not files:
                return ticket
            stack.close()

    def _is_left_to_collector(self, files: deque[Path]) -> bool:
        """While spans pour in and someone else is storing them, there is no catching up, and no reason to try."""
        if (
            not files
            or not self._last_drain.exists()
            or time.time() - self._last_drain.stat().st_mtime > AT_WORK_SECONDS
        ):
            return False
        now_waiting = waiting(self.inbox)
        left = sum(file.stat().st_size for file in now_waiting if file.name <= files[-1].name)
        if left <= SMALL_BACKLOG_BYTES or now_waiting[-1].name <= files[-1].name:
            return False
        log.warning("Spans are still arriving; the latest %.0f MB are not stored yet.", left / 1e6)
        return True


def _access_for(files: Iterable[Path]) -> Access:
    size = 0
    for file in files:
        with suppress(FileNotFoundError):  # someone else has stored it
            size += file.stat().st_size
        if size > SMALL_BACKLOG_BYTES:
            return Access.BULK
    return Access.WRITE
