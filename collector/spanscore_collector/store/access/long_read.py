"""Reads the records of one trace a few megabytes at a time, with the database free between."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from duckdb import DuckDBPyConnection

from spanscore_collector.records import Log, Span
from spanscore_collector.store.access import extents, raw
from spanscore_collector.store.access.extents import Extent
from spanscore_collector.store.tables import Row, timestamp

Read = Callable[[], AbstractContextManager[DuckDBPyConnection]]

TURN_BYTES = 16 * 2**20
_TURN_SECONDS = 0.25
_ROWS_AT_ONCE = 4


def span_pages(read: Read, trace: Extent) -> Iterator[list[Span]]:
    return map(raw.read_spans, _pages(read, trace, "spans", raw.SPAN_FIELDS, "span_id"))


def log_pages(read: Read, trace: Extent) -> Iterator[list[Log]]:
    return map(raw.read_logs, _pages(read, trace, "logs", raw.LOG_FIELDS, "digest"))


def _pages(read: Read, trace: Extent, table: str, fields: str, key: str) -> Iterator[list[Row]]:
    """Goes by row id, and then looks for any rows that were moved behind it meanwhile."""
    seen: set[str] = set()
    query = (
        f"SELECT {fields}, {key}, rowid FROM {table} "
        f"WHERE rowid >= {{}} AND trace_id = ? AND {extents.TIME_COLUMNS[table]} BETWEEN ? AND ?"
    )
    params = [trace.trace_id, timestamp(trace.first_ns), timestamp(trace.last_ns)]
    while True:
        with read() as con:
            listed = extents.select(con, table, f"rowid, {key}", [trace])
        start = min((rowid for rowid, name in listed if name not in seen), default=None)
        if start is None:
            return
        while start is not None:
            with read() as con:
                rows, start = _one_turn(con.execute("SET threads = 1").execute(query.format(start), params))
            page = [row[:-2] for row in rows if row[-2] not in seen]
            seen.update(row[-2] for row in rows)
            del rows
            yield page


def _one_turn(result: DuckDBPyConnection) -> tuple[list[Row], int | None]:
    """Some rows, and the row id at which to go on if there may be more."""
    rows: list[Row] = []
    size, deadline = 0, time.monotonic() + _TURN_SECONDS
    while more := result.fetchmany(_ROWS_AT_ONCE):
        rows += more
        size += sum(len(value) for row in more for value in row if type(value) is str)
        # Each turn starts by unpacking a whole row group, so it must not end after only a few rows of that.
        if size >= TURN_BYTES or (size >= TURN_BYTES // 4 and time.monotonic() > deadline):
            return rows, rows[-1][-1] + 1
    return rows, None
