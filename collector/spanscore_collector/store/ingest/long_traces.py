"""Rebuilds the long traces that are due, or sets them aside. The database is held only to read a page or to commit.

A trace is set aside if it holds over 128 MiB with each repeated message kept once, or if the process that rebuilds it
dies three times. It can still be shown, exported and pruned, and `rederive` tries it again.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Protocol

from duckdb import DuckDBPyConnection
from filelock import BaseFileLock, FileLock, Timeout

from spanscore_collector.rebuild.long_trace import LongTrace, TooLong, check_counts
from spanscore_collector.rebuild.shelf import Shelf
from spanscore_collector.records import Resource, Scope, Span
from spanscore_collector.store.access import extents, long_read
from spanscore_collector.store.access.extents import Extent
from spanscore_collector.store.errors import StoreError
from spanscore_collector.store.ingest import derived, merge, postponed
from spanscore_collector.store.ingest.bulk import Rows
from spanscore_collector.store.ingest.clocks import mend_times, with_times
from spanscore_collector.store.ingest.derived import Deriver, Trace

log = logging.getLogger("spanscore.store")

MAX_DEATHS = 3
_NOBODY = Resource(), Scope()

_SET_ASIDE = """
    UPDATE trace_rows SET set_aside = $reason, behind = NULL, derived_by = 'set aside', case_json = NULL,
        case_bytes = NULL, case_digest = NULL, output = NULL, llm_calls = 0, tool_calls = 0, input_tokens = NULL,
        output_tokens = NULL, cost = NULL, root_span_id = $root, duration_ms = NULL
    WHERE trace_id = $trace_id
"""
_CARRY_OVER = """
    UPDATE trace_rows SET log_count = $log_count, first_ns = least(first_ns, $first_ns),
        last_ns = greatest(last_ns, $last_ns), root_arrived = root_span_id IS NOT NULL,
        rebuilds = $rebuilds + (root_span_id IS NOT NULL)::INTEGER
    WHERE trace_id = $trace_id
"""


class _Store(Protocol):
    inbox: Path
    config: Path
    timeout: float

    def read(self, *, drain: bool) -> AbstractContextManager[DuckDBPyConnection]: ...

    def write(self, *, drain: bool) -> AbstractContextManager[DuckDBPyConnection]: ...


class _State(NamedTuple):
    extent: Extent
    span_count: int
    log_count: int
    imported: bool
    received_ns: int
    rebuilds: int


class _Overtaken(Exception):
    """The trace has grown, or been erased, since its rebuild began."""


class _Deadly(Exception):
    pass


def duty(store: _Store) -> BaseFileLock:
    """Whoever holds this rebuilds the long traces. A server holds it all the time, so no reader ever has to."""
    return FileLock(store.inbox / "long-traces.lock", mode=0o600, blocking=False)


def catch_up(store: _Store, trace_ids: list[str], *, wait: bool) -> None:
    """Rebuilds these traces, unless someone else has that duty. With `wait`, returns only once they have."""
    deadline = time.monotonic() + store.timeout
    while trace_ids:
        try:
            with duty(store):
                for trace_id in trace_ids:
                    rebuild(store, trace_id)
            return
        except Timeout:
            if not wait or time.monotonic() > deadline:
                return
        time.sleep(0.25)
        with store.read(drain=False) as con:
            trace_ids = [trace_id for trace_id in postponed.due(con) if trace_id in trace_ids]


def rebuild(store: _Store, trace_id: str) -> None:
    """For the holder of the `duty`. Does nothing if the trace is no longer due."""
    deriver = Deriver(store.config)
    with store.read(drain=False) as con:
        state = _state(con, trace_id) if trace_id in postponed.due(con) else None
    if state is None:
        return
    try:
        with _counting_deaths(store, trace_id):
            check_counts(state.span_count, state.log_count)
            _rebuild(store, deriver, state)
    except _Overtaken:
        with store.write(drain=False) as con:
            con.execute("UPDATE trace_rows SET rebuilds = rebuilds + 1 WHERE trace_id = ? AND root_arrived", [trace_id])
    except (StoreError, OSError):
        raise  # the store's trouble, not this trace's
    except Exception as error:
        reasons = {TooLong: str(error), _Deadly: str(error), MemoryError: "rebuilding it ran out of memory"}
        _set_aside(store, trace_id, reasons.get(type(error), f"no case could be rebuilt from it: {error!r}"))


def _rebuild(store: _Store, deriver: Deriver, state: _State) -> None:
    extent = state.extent
    read = partial(_read_unchanged, store, state)
    with read() as con:
        listed = extents.select(con, "spans", "span_id, parent_span_id, start_ns, end_ns", [extent])
    outline = [Span(extent.trace_id, name, parent, "", start, end, {}, *_NOBODY) for name, parent, start, end in listed]
    trace = Trace(extent.trace_id, outline, [], state.imported, state.received_ns)
    mended = mend_times(outline, state.received_ns)

    def spans() -> Iterator[Span]:
        return (with_times(span, mended) for page in long_read.span_pages(read, extent) for span in page)

    rows = Rows(derived.COLUMNS)
    with Shelf(store.inbox) as shelf:
        logs = chain.from_iterable(long_read.log_pages(read, extent) if state.log_count else ())
        steps = LongTrace(deriver.rebuilder, shelf, logs).steps(spans)
        labelled = list(deriver.add_read(trace, steps, mended, rows))
    del steps
    packed = rows.pack()
    with store.write(drain=False) as con:
        _check_unchanged(con, state)
        stored = extents.select(con, "spans", "trace_id, span_id, rowid, kind, dialect", [extent])
        merge.relabel(con, {row[:2]: row[2:] for row in stored}, labelled)
        for table in derived.COLUMNS:
            extents.delete(con, table, [extent])
        packed.move_into(con)
        con.execute(_CARRY_OVER, {**extent._asdict(), "log_count": state.log_count, "rebuilds": state.rebuilds})


def _set_aside(store: _Store, trace_id: str, reason: str) -> None:
    with store.write(drain=False) as con:
        if (extent := extents.find_one(con, trace_id)) is None:
            return
        spans = extents.select(con, "spans", "span_id, parent_span_id", [extent])
        root = min((span_id for span_id, parent in spans if not parent), default=None)
        for table in derived.COLUMNS.keys() - {"trace_rows"}:
            extents.delete(con, table, [extent])
        con.execute(_SET_ASIDE, {"trace_id": trace_id, "reason": reason, "root": root})
    log.warning("Trace %s is set aside: %s. Its spans are kept, but it has no case to score.", trace_id, reason)


@contextmanager
def _counting_deaths(store: _Store, trace_id: str) -> Iterator[None]:
    """A process that is killed for its memory must not be started again and again for the same trace."""
    tally = store.inbox / f"rebuilding-{trace_id}"
    try:
        with tally.open("ab") as file:
            if file.tell() >= MAX_DEATHS:
                raise _Deadly(f"the process that rebuilt it died {MAX_DEATHS} times, perhaps for lack of memory")
            file.write(b".")
        yield
    finally:
        tally.unlink(missing_ok=True)


def _state(con: DuckDBPyConnection, trace_id: str) -> _State | None:
    if (extent := extents.find_one(con, trace_id)) is None:
        return None
    columns = "span_count, log_count, imported, epoch_ns(received_at), rebuilds"
    return _State(extent, *extents.select(con, "trace_rows", columns, [extent])[0])


def _check_unchanged(con: DuckDBPyConnection, state: _State) -> None:
    if _state(con, state.extent.trace_id) != state:
        raise _Overtaken


@contextmanager
def _read_unchanged(store: _Store, state: _State) -> Iterator[DuckDBPyConnection]:
    with store.read(drain=False) as con:
        _check_unchanged(con, state)
        yield con
