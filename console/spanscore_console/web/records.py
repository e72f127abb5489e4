"""Query results with their columns' names, as templates want them."""

from collections.abc import Sequence
from types import SimpleNamespace

from duckdb import DuckDBPyConnection


def records(con: DuckDBPyConnection, query: str, params: Sequence[object] = ()) -> list[SimpleNamespace]:
    names = [column[0] for column in con.execute(query, params).description]
    return [SimpleNamespace(**dict(zip(names, row, strict=True))) for row in con.fetchall()]
