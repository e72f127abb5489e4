"""Gathers the rows of spans, logs and what is derived from them, and inserts them through Arrow.

DuckDB reads Arrow three times as fast as Python's objects, and without the interpreter's lock. nanoarrow builds it,
because pyarrow would import numpy and pandas. In these rows JSON is bytes, and a time is microseconds since the epoch.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import nanoarrow as arrow
from duckdb import DuckDBPyConnection

from spanscore_collector.store.tables import IN_JSON_LIST, Row, json_list

_TEXT = arrow.large_string()
_JSON = arrow.extension_type(_TEXT, "arrow.json")  # which DuckDB does not parse again
_TIME = arrow.timestamp("us", "UTC")

# A column's name has one type in every table. Those not listed are text.
_TYPES = {
    name: kind
    for kind, names in [
        (_JSON, "attributes resource scope events links body metadata arguments result documents"),
        (_TIME, "start_time end_time time received_at"),
        (arrow.bool_(), "error imported"),
        (arrow.float64(), "duration_ms first_chunk_ms cost sample_probability"),
        (
            arrow.int64(),
            "start_ns end_ns time_ns observed_ns first_ns last_ns span_kind status_code severity_number flags "
            "dropped_attributes dropped_events dropped_links trace_key position span_count log_count document_count "
            "llm_calls tool_calls input_tokens output_tokens cache_read_tokens cache_write_tokens case_bytes",
        ),
    ]
    for name in names.split()
}
_GIVEN_AS = {_JSON: arrow.large_binary(), _TIME: arrow.int64()}  # the same in memory


class Rows(dict[str, list[Row]]):
    """By table. `columns` names the values of a row, with spaces between; the first is the trace id."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        super().__init__({table: [] for table in columns})
        self._columns = columns

    def discard(self, trace_ids: Collection[str]) -> None:
        for rows in self.values():
            rows[:] = [row for row in rows if row[0] not in trace_ids]

    def pack(self) -> "Packed":
        """Leaves this empty."""
        arrays = {}
        for table, rows in self.items():
            if rows:
                arrays[table] = _as_arrow(rows, self._columns[table])
                rows.clear()
        return Packed(arrays)


class Packed:
    """Rows as Arrow arrays, by table. They take less memory, and inserting them hardly needs the interpreter."""

    def __init__(self, arrays: dict[str, Any]) -> None:
        self._arrays = arrays
        self._taken: list[str] = []

    def take_spans(self, con: DuckDBPyConnection, columns: str, trace_ids: Collection[str]) -> list[Row]:
        """Gives these traces' spans, and leaves all their rows out of `move_into`."""
        self._taken += trace_ids
        if not trace_ids or "spans" not in self._arrays:
            return []
        query = f"SELECT {columns} FROM new_rows WHERE trace_id {IN_JSON_LIST}"
        return _query(con, self._arrays["spans"], query, [json_list(list(trace_ids))])

    def move_into(self, con: DuckDBPyConnection) -> Counter[str]:
        """Returns how many rows each table gained."""
        counts: Counter[str] = Counter()
        kept, params = (f"trace_id NOT {IN_JSON_LIST}", [json_list(self._taken)]) if self._taken else ("true", [])
        for table in list(self._arrays):
            insert = f"INSERT INTO {table} BY NAME FROM new_rows WHERE {kept}"
            [(counts[table],)] = _query(con, self._arrays.pop(table), insert, params)
        return counts


def _query(con: DuckDBPyConnection, new_rows: Any, sql: str, params: list[str]) -> list[Row]:
    con.register("new_rows", new_rows)
    result = con.execute(sql, params).fetchall()
    con.unregister("new_rows")
    return result


def _as_arrow(rows: list[Row], names: str) -> Any:
    schema, given_as = _schemas(names)
    columns = [arrow.c_array(values, kind) for values, kind in zip(zip(*rows, strict=True), given_as, strict=True)]
    return arrow.c_array_from_buffers(schema, len(rows), [None], children=columns)


@cache
def _schemas(names: str) -> tuple[Any, list[Any]]:
    types = {name: _TYPES.get(name, _TEXT) for name in names.split()}
    return arrow.c_schema(arrow.struct(types)), [arrow.c_schema(_GIVEN_AS.get(kind, kind)) for kind in types.values()]
