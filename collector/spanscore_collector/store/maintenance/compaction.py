"""Replaces the database with a file that holds only its live rows: DuckDB leaves deleted ones in its blocks."""

import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from duckdb import DuckDBPyConnection

from spanscore.paths import inbox_path
from spanscore_collector.store import schema
from spanscore_collector.store.access import database, row_groups
from spanscore_collector.store.access.database import CATALOG, Access
from spanscore_collector.store.access.paging import PAGE_BYTES
from spanscore_collector.store.access.staging import put_in_place, staging
from spanscore_collector.store.errors import StoreError
from spanscore_collector.store.tables import ROW_BYTES, identifier, scalar

_ROWS_MEASURED_TOGETHER = 32


def check_platform() -> None:
    if platform.system() == "Windows":
        raise StoreError(
            "nothing was erased: that means replacing the database while it is locked, which Windows does not allow. "
            "Prune it on Linux or macOS."
        )


def compact(con: DuckDBPyConnection, path: Path) -> None:
    """Both files stay locked throughout, so nobody can write to the one that is discarded. Close `con` afterwards."""
    con.execute("CHECKPOINT")
    with staging(path) as new:
        _check_room(con, path)
        database.attach(con, new, "compacted", Access.CREATE)
        _copy(con)
        old = path.stat()
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(new, old.st_uid, old.st_gid)  # or erasing as root would lock the owner out
        put_in_place(new, path, mode=old.st_mode)
        con.execute(f"DETACH {CATALOG}")
    (inbox_path(path) / row_groups.NOTES).unlink(missing_ok=True)


def _copy(con: DuckDBPyConnection) -> None:
    """DuckDB's own copy of the rows makes row groups of any size in bytes. Its copy of the schema has no triggers."""
    con.execute(f"SET write_buffer_row_group_count = 1; COPY FROM DATABASE {CATALOG} TO compacted (SCHEMA)")
    for table in schema.all_tables(con):
        columns = ", ".join(map(identifier, table.columns))
        insert = f"INSERT INTO compacted.{table.sql} SELECT {columns} FROM {table.sql}"
        for piece in ["true"] if "rowid" in table.columns else _pieces(con, table.sql):
            database.frugally(con, partial(con.execute, f"{insert} WHERE {piece}"))
            con.execute("CHECKPOINT compacted")  # which ends the row group
        had, has = (scalar(con, f"SELECT count(*) FROM {catalog}.{table.sql}") for catalog in (CATALOG, "compacted"))
        if has != had:
            raise StoreError(f"the copy of {table.name} has {has:,} of {had:,} rows, so the file was not rewritten")
    triggers = con.execute("SELECT sql FROM duckdb_triggers() WHERE database_name = ?", [CATALOG]).fetchall()
    con.execute("USE compacted")
    for (statement,) in triggers:
        con.execute(statement)
    con.execute("CHECKPOINT compacted")


def _pieces(con: DuckDBPyConnection, table: str) -> Iterator[str]:
    """Conditions that divide the table wherever a row group would grow past PAGE_BYTES."""
    query = (
        f"SELECT max(rowid), count(*), sum({ROW_BYTES}) FROM {table} "
        f"GROUP BY rowid // {_ROWS_MEASURED_TOGETHER} ORDER BY ALL"
    )
    measured = database.frugally(con, lambda: con.execute(query).fetchall())
    done, rows, size = -1, 0, 0
    for last, more_rows, more_bytes in measured:
        rows, size = rows + more_rows, size + (more_bytes or 0)
        if size >= PAGE_BYTES:
            yield f"rowid > {done} AND rowid <= {last}"
            done, rows, size = last, 0, 0
        elif rows >= row_groups.GROUP_ROWS:
            rows, size = 0, 0
    if measured:
        yield f"rowid > {done}"


def _check_room(con: DuckDBPyConnection, path: Path) -> None:
    """Filling the disk to find out would turn senders away."""
    needed = scalar(
        con, "SELECT used_blocks * block_size FROM pragma_database_size() WHERE database_name = ?", [CATALOG]
    )
    if needed > shutil.disk_usage(path.parent).free:
        raise StoreError(
            f"the rows are deleted, but their text stays in {path} until it is rewritten, which needs "
            f"{needed / 1e6:,.0f} MB of free disk. Make room, then run `spanscore prune` again."
        )
