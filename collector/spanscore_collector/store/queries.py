"""Runs SQL that someone typed, so that it changes nothing."""

from duckdb import DuckDBPyConnection, StatementType

from spanscore_collector.store.database import bar_files
from spanscore_collector.store.errors import StoreError

# MULTI is how DuckDB parses a PIVOT.
_ANSWERS = (StatementType.SELECT, StatementType.EXPLAIN, StatementType.MULTI, StatementType.PRAGMA, StatementType.CALL)
_PREPARES = (StatementType.SELECT, StatementType.CREATE, StatementType.SET)


def confine(con: DuckDBPyConnection, sql: str) -> None:
    """Readies a read-only connection for `sql`, and raises unless that is a query.

    Read-only is not enough, because COPY would still write files. Nor is barring files, because DuckDB exempts the
    database itself, which a script could detach and attach again for writing.
    """
    bar_files(con).execute("SET lock_configuration = true")
    kinds = [statement.type for statement in con.extract_statements(sql)]
    if not kinds:
        raise StoreError("the query is empty")
    refused = [kind for kind in kinds[:-1] if kind not in _PREPARES] + [
        kind for kind in kinds[-1:] if kind not in _ANSWERS
    ]
    if refused:
        raise StoreError(
            f"{refused[0].name} is not allowed here: queries are read-only. To change the database or use files, "
            "run `spanscore sql --write`."
        )
