"""The schema's version: numbered SQL files, each applied once and recorded in the database."""

from functools import cache
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from spanscore_collector.store.errors import StoreError

MIGRATIONS = Path(__file__).with_name("migrations")


@cache
def migrations() -> dict[int, Path]:
    return {int(file.name[:4]): file for file in sorted(MIGRATIONS.glob("[0-9][0-9][0-9][0-9]_*.sql"))}


def pending(con: DuckDBPyConnection, path: Path) -> list[int]:
    """The migrations that the database lacks. Raises for one that is newer than this code, or is not ours."""
    # A failed statement would abort an open transaction, so the table is looked up first.
    tables = con.execute("SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()").fetchall()
    if not tables:
        return list(migrations())
    if ("spanscore_migrations",) not in tables:
        raise StoreError(f"{path} is not a spanscore database, and is left as it is. Name another with --db.")
    applied = {version for (version,) in con.execute("SELECT version FROM spanscore_migrations").fetchall()}
    if unknown := applied - migrations().keys():
        raise StoreError(
            f"{path} was written by a newer spanscore (schema {max(unknown)}; this one knows {max(migrations())}), "
            "and is left as it is. Upgrade spanscore."
        )
    return [version for version in migrations() if version not in applied]


def migrate(con: DuckDBPyConnection, versions: list[int]) -> None:
    """The caller holds a transaction, so that a failure leaves the old schema whole."""
    for version in versions:
        file = migrations()[version]
        try:
            con.execute(file.read_text("utf-8"))
        except duckdb.Error as error:
            raise StoreError(f"migration {file.name} failed, and the database is unchanged: {error}") from error
        con.execute("INSERT INTO spanscore_migrations VALUES (?, ?, now())", [version, file.stem])


def table_columns(con: DuckDBPyConnection) -> dict[str, list[str]]:
    """The columns of every table, those that a user added included. Views are left out."""
    return dict(
        con.execute(
            "SELECT table_name, list(column_name) FROM duckdb_columns() "
            "WHERE database_name = current_database() AND schema_name = 'main' "
            "AND table_oid IN (SELECT table_oid FROM duckdb_tables()) GROUP BY ALL ORDER BY ALL"
        ).fetchall()
    )


def belongs_to(chosen: str, columns: list[str]) -> str:
    """A condition for the rows about the traces in table `chosen`, or about their sessions as a whole.

    It is empty for a table whose columns name neither.
    """
    of_trace, of_session = (f"{name}::VARCHAR IN (SELECT {name} FROM {chosen})" for name in ("trace_id", "session_id"))
    if "trace_id" not in columns:
        return of_session if "session_id" in columns else ""
    return f"{of_trace} OR trace_id IS NULL AND {of_session}" if "session_id" in columns else of_trace
