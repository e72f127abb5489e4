"""Finds the rows of given traces without an index, which would slow every insert and have to fit in memory.

Rows arrive roughly in order of time, and DuckDB skips the row groups outside a time range. So each trace records the
range in which all its rows lie, and is itself found by an integer key, whose column is cheap to scan.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore_collector.store.access.paging import pages
from spanscore_collector.store.tables import IN_JSON_LIST, Row, json_list, timestamp

TIME_COLUMNS = {"logs": "time"} | dict.fromkeys(
    ["spans", "trace_rows", "llm_calls", "tool_calls", "retrievals"], "start_time"
)
"""The tables whose rows lie in their trace's range."""

_KEY_MODULUS = 2**61 - 1
_COPIES_IN_MEMORY = 2
_RECORD_BYTES = 1024


class Extent(NamedTuple):
    trace_id: str
    first_ns: int
    last_ns: int


def trace_key(trace_id: str) -> int:
    """Not unique: it only narrows the search."""
    return int(trace_id, 16) % _KEY_MODULUS


def find(con: DuckDBPyConnection, trace_ids: Iterable[str]) -> list[Extent]:
    """Where the given traces would be. Callers learn which of them are stored from the rows they then select."""
    keys = {trace_id: trace_key(trace_id) for trace_id in trace_ids}
    among, params = "trace_key IN (SELECT unnest(?::JSON::BIGINT[]))", [json_list(list(keys.values()))]
    # In two steps, so that only the keys of the whole table are read: most traces are new, or recent.
    [(first_row, last_row)] = con.execute(
        f"SELECT min(rowid), max(rowid) FROM trace_rows WHERE {among}", params
    ).fetchall()
    if first_row is None:
        return []
    ranges = con.execute(
        "SELECT trace_key, min(first_ns), max(last_ns) FROM trace_rows "
        f"WHERE rowid BETWEEN {first_row} AND {last_row} AND {among} GROUP BY trace_key",
        params,
    ).fetchall()
    found = {key: (first, last) for key, first, last in ranges}
    return [Extent(trace_id, *found[key]) for trace_id, key in keys.items() if key in found]


def find_one(con: DuckDBPyConnection, trace_id: str) -> Extent | None:
    """Takes any text. The order makes DuckDB look at recent traces first, and skip the rest once it has found it."""
    if not re.fullmatch("[0-9a-f]{32}", trace_id):
        return None
    found = con.execute(
        "SELECT first_ns, last_ns FROM trace_rows WHERE trace_key = ? AND trace_id = ? ORDER BY last_ns DESC LIMIT 1",
        [trace_key(trace_id), trace_id],
    ).fetchall()
    return Extent(trace_id, *found[0]) if found else None


def find_again(con: DuckDBPyConnection, traces: Collection[Extent]) -> list[Extent]:
    """Where the traces are now. Most are where they were, which spares searching the whole table."""
    found = [Extent(*row) for row in select(con, "trace_rows", "trace_id, first_ns, last_ns", traces)]
    moved = {trace.trace_id for trace in traces} - {trace.trace_id for trace in found}
    return found + find(con, moved) if moved else found


def select(con: DuckDBPyConnection, table: str, columns: str, traces: Collection[Extent]) -> list[Row]:
    if not traces:
        return []
    condition, params = _rows_of(table, traces)
    return con.execute(f"SELECT {columns} FROM {table} WHERE {condition}", params).fetchall()


def sizes(con: DuckDBPyConnection, traces: Collection[Extent]) -> Counter[str]:
    """By trace id, about how much memory its records take once they are decoded."""
    found = Counter[str]()
    for table, text in [("spans", "events"), ("logs", "body")] if traces else []:
        condition, params = _rows_of(table, traces)
        size = f"sum(strlen(attributes) + strlen({text}) + {_RECORD_BYTES})"
        query = f"SELECT trace_id, {size} FROM {table} WHERE {condition} GROUP BY trace_id"
        found.update(dict(con.execute(query, params).fetchall()))
    return found


def by_size(traces: Collection[Extent], sizes: Counter[str]) -> list[list[Extent]]:
    """Divides the traces into pages whose spans and logs fit in memory once they are decoded and rebuilt."""
    return list(pages(traces, lambda trace: sizes[trace.trace_id] * _COPIES_IN_MEMORY, most=len(traces)))


def delete(con: DuckDBPyConnection, table: str, traces: Collection[Extent]) -> None:
    if traces:
        condition, params = _rows_of(table, traces)
        con.execute(f"DELETE FROM {table} WHERE {condition}", params)


def _rows_of(table: str, traces: Collection[Extent]) -> tuple[str, list[object]]:
    first, last = min(trace.first_ns for trace in traces), max(trace.last_ns for trace in traces)
    return (
        f"{TIME_COLUMNS[table]} BETWEEN ? AND ? AND trace_id {IN_JSON_LIST}",
        [timestamp(first), timestamp(last), json_list([trace.trace_id for trace in traces])],
    )
