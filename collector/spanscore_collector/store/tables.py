"""Small pieces of SQL, and quick ways to move many rows into and out of a table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore_collector.store.errors import StoreError

Row = tuple[Any, ...]

IN_JSON_LIST = "IN (SELECT unnest(?::JSON::VARCHAR[]))"
ROW_BYTES = """list_sum([UNPACK(
    CASE WHEN typeof(COLUMNS(*)) IN ('VARCHAR', 'JSON') THEN strlen(COLUMNS(*)::VARCHAR) ELSE 8 END
)])"""
"""About how large a row of any table is, uncompressed."""

_ROWS_AT_ONCE = 256  # few, because each may be large
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def insert(con: DuckDBPyConnection, table: str, columns: Mapping[str, Sequence[Any]]) -> None:
    """Inserts columns of equal length. A JSON column takes JSON text; columns left out get their defaults."""
    insert_rows(con, table, zip(*columns.values(), strict=True), columns=list(columns))


def insert_rows(
    con: DuckDBPyConnection, table: str, rows: Iterable[Sequence[Any]], *, columns: Sequence[str] | None = None
) -> None:
    """The way in for all but spans, which are masked before they reach the inbox. So text is masked here."""
    from spanscore_collector.store.masking import masked_rows  # a command that only reads is spared the import

    rows = masked_rows(con, con.table(table).columns if columns is None else columns, rows)
    # The appender is as fast as Arrow here, and spares a short command the import of pyarrow.
    with con.appender(table, columns=None if columns is None else list(columns)) as appender:
        appender.append_rows(rows)


@contextmanager
def transaction(con: DuckDBPyConnection) -> Iterator[None]:
    con.begin()
    try:
        yield
    except BaseException:
        with suppress(duckdb.Error):  # after a fatal error there is nothing to roll back, and the cause matters more
            con.rollback()
        raise
    con.commit()


def stream(con: DuckDBPyConnection) -> Iterator[list[Row]]:
    """The result of the last statement, a piece at a time."""
    while rows := con.fetchmany(_ROWS_AT_ONCE):
        yield rows


def scalar(con: DuckDBPyConnection, query: str, params: Sequence[object] | Mapping[str, object] = ()) -> Any:
    return con.execute(query, params).fetchall()[0][0]


def json_list(values: Sequence[str | int]) -> str:
    """A parameter for `IN_JSON_LIST`. DuckDB takes a long list many times faster as JSON than as Python objects."""
    return json.encode(values).decode()


def timestamp(ns: int) -> datetime:
    """Nanoseconds since the epoch, as a TIMESTAMPTZ column takes them."""
    return _EPOCH + timedelta(0, 0, ns // 1000)


def utf8(text: str) -> str:
    """Refuses the lone surrogates by which Python keeps the stray bytes of an argument. DuckDB cannot take them."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise StoreError(f"{text!a} is not UTF-8 text") from error
    return text


def literal(text: str) -> str:
    """For the few places in SQL, such as file names, where a parameter is not allowed."""
    return "'" + utf8(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
