"""Runs SQL that someone typed, so that it changes nothing unasked.

A query may follow statements that create temporary tables or macros, and the last one's result is given. The time zone
is UTC, and DuckDB never installs or loads an extension by itself. A store that cannot be written can be queried if
nothing waits in its inbox. After changing `spans` by hand, run `rederive --all`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
from duckdb import DuckDBPyConnection, StatementType

from spanscore_collector.store.access.database import bar_files
from spanscore_collector.store.access.spool import Spool
from spanscore_collector.store.errors import StoreError, explained
from spanscore_collector.store.tables import stream, utf8

# MULTI is how DuckDB parses a PIVOT.
_ANSWERS = (StatementType.SELECT, StatementType.EXPLAIN, StatementType.MULTI, StatementType.PRAGMA, StatementType.CALL)
_PREPARES = (StatementType.SELECT, StatementType.CREATE, StatementType.SET)


@contextmanager
def typed_sql(con: DuckDBPyConnection, sql: str, *, write: bool = False) -> Iterator[None]:
    """Checks `sql`, which the block then runs. Its errors keep the line that points into it."""
    try:
        kinds = [statement.type for statement in con.extract_statements(utf8(sql))]
        if not kinds:
            raise StoreError("the query is empty")
        if not write:
            _confine(con, kinds)
        yield
    except duckdb.Error as error:
        raise explained(error, with_statement=True) from error


def spool_result(con: DuckDBPyConnection, sql: str, spool: Spool, *, write: bool = False) -> list[tuple[str, str]]:
    """Runs `sql`, leaves its rows in the spool, and returns the name and type of each column."""
    with typed_sql(con, sql, write=write):
        if columns := con.execute(sql).description:
            spool.extend(stream(con))
    return [(column[0], str(column[1])) for column in columns or ()]


def _confine(con: DuckDBPyConnection, kinds: list[StatementType]) -> None:
    """Readies a read-only connection, and raises unless the statements make a query.

    Read-only is not enough, because COPY would still write files. Nor is barring files, because DuckDB exempts the
    database itself, which a script could detach and attach again for writing.
    """
    bar_files(con).execute("SET lock_configuration = true")
    refused = [kind for kind in kinds[:-1] if kind not in _PREPARES]
    if kinds[-1] not in _ANSWERS:
        refused.append(kinds[-1])
    if refused:
        raise StoreError(
            f"{refused[0].name} is not allowed here: queries are read-only. To change the database or use files, "
            "run `spanscore sql --write`."
        )
