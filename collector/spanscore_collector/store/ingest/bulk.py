"""Gathers the rows of spans, logs and what is derived from them, and inserts them through Arrow.

DuckDB reads Arrow three times as fast as Python's objects, and without the interpreter's lock. The buffers are
filled here, whole columns at a time, and nanoarrow wraps them, because pyarrow would import numpy and pandas.
In these rows JSON is bytes, and a time is microseconds since the epoch.
"""

import struct
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, repeat
from operator import is_not
from typing import Any, NamedTuple

import nanoarrow as arrow
from duckdb import DuckDBPyConnection

from spanscore_collector.store.tables import IN_JSON_LIST, Row, json_list

_TEXT = arrow.large_string()
_JSON = arrow.extension_type(_TEXT, "arrow.json")  # which DuckDB does not parse again
_TIME = arrow.timestamp("us", "UTC")
_FLAG, _REAL, _WHOLE = arrow.bool_(), arrow.float64(), arrow.int64()

# A column's name has one type in every table. Those not listed are text.
_TYPES = {
    name: kind
    for kind, names in [
        (_JSON, "attributes resource scope events links body metadata arguments result documents case_json"),
        (_TIME, "start_time end_time time received_at"),
        (_FLAG, "error imported"),
        (_REAL, "duration_ms first_chunk_ms cost sample_probability"),
        (
            _WHOLE,
            "start_ns end_ns time_ns observed_ns first_ns last_ns span_kind status_code severity_number flags "
            "dropped_attributes dropped_events dropped_links trace_key position span_count log_count document_count "
            "llm_calls tool_calls input_tokens output_tokens cache_read_tokens cache_write_tokens case_bytes",
        ),
    ]
    for name in names.split()
}
_AS_DIGITS = bytes.maketrans(b"\0\1", b"01")

_Buffers = list[bytes | None]


class _Table(NamedTuple):
    length: int
    columns: dict[str, _Buffers]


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
                named = zip(self._columns[table].split(), zip(*rows, strict=True), strict=True)
                arrays[table] = _Table(len(rows), {name: _buffers(name, values) for name, values in named})
                rows.clear()
        return Packed(arrays)


class Packed:
    """Rows as Arrow buffers, by table. They take less memory, pickle quickly, and hardly need the interpreter."""

    def __init__(self, arrays: dict[str, _Table]) -> None:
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


def _query(con: DuckDBPyConnection, new_rows: _Table, sql: str, params: list[str]) -> list[Row]:
    length, columns = new_rows
    types = {name: _TYPES.get(name, _TEXT) for name in columns}
    children = [arrow.c_array_from_buffers(types[name], length, buffers) for name, buffers in columns.items()]
    con.register("new_rows", arrow.c_array_from_buffers(arrow.struct(types), length, [None], children=children))
    result = con.execute(sql, params).fetchall()
    con.unregister("new_rows")
    return result


def _buffers(name: str, values: Sequence[Any]) -> _Buffers:
    kind, length = _TYPES.get(name, _TEXT), len(values)
    if values[-1] is None and values.count(None) == length:  # as many columns are for any one producer
        zeros = [bytes(8 * (length + 1)), b""] if kind is _TEXT or kind is _JSON else [bytes(8 * length)]
        return [bytes((length + 7) // 8), *zeros]
    if kind is not _FLAG:
        with suppress(TypeError, struct.error):  # which a None raises, sooner than a search would find it
            return [None, *_values(kind, values)]
    blank = "" if kind is _TEXT else b"" if kind is _JSON else 0
    filled = [blank if value is None else value for value in values]
    return [_bits(map(is_not, values, repeat(None))), *_values(kind, filled)]


def _values(kind: Any, values: Sequence[Any]) -> list[bytes]:
    if kind is _FLAG:
        return [_bits(map(bool, values))]
    if kind is _JSON:
        data = b"".join(values)
    elif kind is not _TEXT:
        return [struct.pack(f"{len(values)}{'d' if kind is _REAL else 'q'}", *values)]
    elif (text := "".join(values)).isascii():
        data = text.encode()
    else:
        data = b"".join(values := list(map(str.encode, values)))
    return [struct.pack(f"{len(values) + 1}q", 0, *accumulate(map(len, values))), data]


def _bits(flags: Iterable[bool]) -> bytes:
    digits = bytes(flags).translate(_AS_DIGITS)
    return int(digits[::-1], 2).to_bytes((len(digits) + 7) // 8, "little")
