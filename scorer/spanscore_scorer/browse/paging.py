"""One page of a list, and how long the whole list is. A page past the end is the last one."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Annotated, Generic, NamedTuple, TypeVar

from duckdb import DuckDBPyConnection
from msgspec import Meta

from spanscore_collector.store.tables import scalar
from spanscore_scorer.browse.conditions import records

T = TypeVar("T")

PAGE_ROWS = 50
PageNumber = Annotated[int, Meta(ge=1, le=100_000)]


class Listing(NamedTuple, Generic[T]):
    rows: Sequence[T]
    total: int
    page: int = 1
    size: int = PAGE_ROWS

    @property
    def pages(self) -> int:
        return _last_page(self.total, self.size)

    @property
    def skipped(self) -> int:
        return (self.page - 1) * self.size


def page_of(items: Sequence[T], page: int, size: int = PAGE_ROWS) -> Listing[T]:
    page = min(page, _last_page(len(items), size))
    return Listing(items[(page - 1) * size : page * size], len(items), page, size)


def read_page(
    con: DuckDBPyConnection, query: str, params: Sequence[object], order: str, page: int
) -> Listing[SimpleNamespace]:
    """`order` names columns of the query."""
    window = f"LIMIT {PAGE_ROWS} OFFSET {(page - 1) * PAGE_ROWS}"
    rows = records(con, f"SELECT *, count(*) OVER () AS matches FROM ({query}) ORDER BY {order} {window}", params)
    if rows or page == 1:
        return Listing(rows, rows[0].matches if rows else 0, page)
    total = scalar(con, f"SELECT count(*) FROM ({query})", params)
    return read_page(con, query, params, order, min(page - 1, _last_page(total, PAGE_ROWS)))


def _last_page(total: int, size: int) -> int:
    return max(1, -(-total // size))
