"""Small pieces from which the queries are put together."""

from collections import defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

from duckdb import DuckDBPyConnection

OF_PRODUCTION = "trace_id NOT IN (SELECT trace_id FROM run_traces)"


class Condition(NamedTuple):
    sql: str
    params: list[object]


def all_of(*conditions: Condition) -> Condition:
    sql = " AND ".join(f"({condition.sql})" for condition in conditions) or "true"
    return Condition(sql, [param for condition in conditions for param in condition.params])


def given(*pairs: tuple[str, object]) -> Condition:
    """Those conditions, each with one parameter, whose value is not None."""
    return all_of(*(Condition(sql, [value]) for sql, value in pairs if value is not None))


def records(con: DuckDBPyConnection, query: str, params: Sequence[object] = ()) -> list[SimpleNamespace]:
    """Rows with their columns' names."""
    names = [column[0] for column in con.execute(query, params).description]
    return [SimpleNamespace(**dict(zip(names, row, strict=True))) for row in con.fetchall()]


def grouped(rows: Sequence[SimpleNamespace], column: str) -> dict[str, list[SimpleNamespace]]:
    groups = defaultdict(list)
    for row in rows:
        groups[getattr(row, column)].append(row)
    return groups
