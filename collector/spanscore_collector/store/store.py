"""A database and its inbox, used in short turns."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from duckdb import DuckDBPyConnection

from spanscore.inbox import waiting
from spanscore.paths import config_path, database_path, inbox_path
from spanscore_collector.records import Log, Span
from spanscore_collector.store.access import database, extents, raw
from spanscore_collector.store.access.database import Access
from spanscore_collector.store.access.lock_queue import Ticket
from spanscore_collector.store.errors import StoreBusy, StoreError
from spanscore_collector.store.ingest import leftovers, postponed
from spanscore_collector.store.ingest.counts import DrainCounts
from spanscore_collector.store.ingest.drain_sign import DrainSign
from spanscore_collector.store.read import cases
from spanscore_collector.store.read.cases import StoredCase
from spanscore_collector.store.read.queries import typed_sql
from spanscore_collector.store.read.selection import Selection
from spanscore_collector.store.tables import Row, transaction

if TYPE_CHECKING:
    import pyarrow

    from spanscore_collector.store.ingest.drain import Batch

Connection = DuckDBPyConnection
"""What `read` and `write` give."""
EVERYTHING = Selection()
BULK_BYTES = 4 * 2**20
HALF_WRITTEN_SECONDS = 600  # no living writer takes so long over one request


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
        self._sign = DrainSign(self.inbox)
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
            con = self._open_to_read(stack, drain)
            if drain and (due := postponed.due(con)):
                stack.close()
                self._rebuild(due, wait=False)
                con = self._open_to_read(stack, drain=False)
            yield con if files else database.bar_files(con)

    @contextmanager
    def write(self, *, drain: bool = True, files: bool = False) -> Iterator[DuckDBPyConnection]:
        """One transaction, after storing what waits. Everyone else waits for as long as it is open."""
        with self.exclusive(drain=drain) as con, transaction(con):
            yield con if files else database.bar_files(con)

    @contextmanager
    def exclusive(self, *, drain: bool = True) -> Iterator[DuckDBPyConnection]:
        """As `write`, but with no transaction begun, and with access to files."""
        with ExitStack() as stack:
            yield stack.enter_context(self._open(self._catch_up(stack, drain), Access.WRITE))

    def drain(self, *, follow_seconds: float = 0, long_traces: bool = True) -> DrainCounts:
        """Stores all that waits now, in batches, between which others get their turn.

        For up to `follow_seconds` it also takes what comes meanwhile. Unless `long_traces` is off, it ends with
        `rebuild_long_traces`.
        """
        drained = DrainCounts()
        leftovers.remove_abandoned(self.inbox, leftovers.HALF_WRITTEN, after_seconds=HALF_WRITTEN_SECONDS)
        if files := waiting(self.inbox):
            with (
                self._sign as sign,
                database.private_engine(self.path) as engine,
                closing(self._batches(files, follow_seconds)) as batches,
            ):
                for batch in batches:
                    with Ticket(self.inbox) as ticket:
                        drained.add(self._store(ticket, batch, engine))
                    sign.renew()
        if database.is_absent(self.path):
            with self.exclusive(drain=False):
                pass
        if long_traces:
            self.rebuild_long_traces()
        return drained

    def rebuild_long_traces(self) -> None:
        """Returns once each long trace that has finished has a case of all its stored spans, or is set aside."""
        if not postponed.bell(self.inbox).exists():
            return
        with self.read(drain=False) as con:
            if not postponed.waits(con):
                return
        with self.write(drain=False) as con:
            postponed.hurry(con)
            due = postponed.due(con)
        postponed.ring(self.inbox)
        self._rebuild(due, wait=True)

    def query(self, sql: str, params: Sequence[object] | Mapping[str, object] = ()) -> "pyarrow.Table":
        """The result of a read-only query. `.to_pandas()` makes it a DataFrame, and `.to_pylist()` a list of dicts."""
        with self.read() as con, typed_sql(con, sql):
            table: pyarrow.Table = con.sql(sql, params=params or None).to_arrow_table()
            return table

    def spans(self, trace_id: str) -> list[Span]:
        """The spans of one trace as they were received, in order of start; none for an unknown trace."""
        spans = raw.read_spans(self._rows_of(trace_id, "spans", raw.SPAN_FIELDS))
        return sorted(spans, key=lambda span: (span.start_ns, span.span_id))

    def logs(self, trace_id: str) -> list[Log]:
        """The log records of one trace, in order of time."""
        return sorted(raw.read_logs(self._rows_of(trace_id, "logs", raw.LOG_FIELDS)), key=raw.log_time_ns)

    def cases(
        self, selection: Selection = EVERYTHING, batch_size: int = 1000, *, limit: int | None = None
    ) -> Iterator[list[StoredCase]]:
        """The selected traces' cases, oldest first. The file is not held while the caller has a batch."""
        return cases.selected(self.read, selection, conversations=False, batch_size=batch_size, limit=limit)

    def conversations(
        self, selection: Selection = EVERYTHING, batch_size: int = 100, *, limit: int | None = None
    ) -> Iterator[list[StoredCase]]:
        """Each session that has a selected trace, whole. With `settled_only`, all its turns must have settled."""
        return cases.selected(self.read, selection, conversations=True, batch_size=batch_size, limit=limit)

    def _rows_of(self, trace_id: str, table: str, columns: str) -> list[Row]:
        with self.read() as con:
            trace = extents.find_one(con, trace_id.lower())
            return extents.select(con, table, columns, [trace]) if trace else []

    def _open(self, ticket: Ticket, access: Access) -> AbstractContextManager[DuckDBPyConnection]:
        return database.opened(self.path, ticket, access, timeout=self.timeout)

    def _open_to_read(self, stack: ExitStack, drain: bool) -> DuckDBPyConnection:
        ticket = self._catch_up(stack, drain)
        try:
            return stack.enter_context(self._open(ticket, Access.READ))
        except database.OutOfDate:
            with self._open(ticket, Access.WRITE):
                pass
            return stack.enter_context(self._open(ticket, Access.READ))

    def _rebuild(self, trace_ids: list[str], *, wait: bool) -> None:
        if os.access(self.path, os.W_OK):
            from spanscore_collector.store.ingest import long_traces

            long_traces.catch_up(self, trace_ids, wait=wait)

    def _batches(self, files: list[Path], follow_seconds: float = 0) -> "Generator[Batch, None, None]":
        from spanscore_collector.store.ingest import drain, workers  # protobuf and the dialects are slow to import

        if follow_seconds:
            yield from drain.batches(self.config, drain.arriving(self.inbox, follow_seconds))
        else:
            yield from workers.batches(self.config, files)

    def _store(self, ticket: Ticket, batch: "Batch", engine: DuckDBPyConnection) -> DrainCounts:
        access = Access.BULK if batch.size > BULK_BYTES else Access.WRITE
        with database.opened(self.path, ticket, access, timeout=self.timeout, reusing=engine) as con:
            return batch.store(con)

    def _catch_up(self, stack: ExitStack, drain: bool) -> Ticket:
        """Stores what waits now, and returns a ticket that has not lost its place by doing so."""
        files = waiting(self.inbox) if drain else []
        with ExitStack() as draining:
            batches, engine = draining.enter_context(closing(self._batches(files))), None
            while files and not self._sign.leave_to_drainer(files) and (batch := next(batches, None)):
                engine = engine or draining.enter_context(database.private_engine(self.path))
                ticket = stack.enter_context(Ticket(self.inbox))
                self._store(ticket, batch, engine)
                if not any(file.exists() for file in reversed(files)):
                    return ticket
                stack.close()
        return stack.enter_context(Ticket(self.inbox))
