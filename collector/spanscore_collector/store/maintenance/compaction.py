"""Rewrites the database without some of its rows. Deleting them would leave their text in it, and take more room."""

import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from duckdb import DuckDBPyConnection

from spanscore.paths import inbox_path
from spanscore_collector.case import digest
from spanscore_collector.store import schema
from spanscore_collector.store.access import database, replacement, row_groups, staging
from spanscore_collector.store.access.database import CATALOG, Access
from spanscore_collector.store.access.lock_queue import Ticket
from spanscore_collector.store.access.paging import PAGE_BYTES
from spanscore_collector.store.errors import NoRoom, StoreError, lacks_room
from spanscore_collector.store.store import Store
from spanscore_collector.store.tables import ROW_BYTES, identifier, scalar

T = TypeVar("T")

_ROWS_MEASURED_TOGETHER = 32


class Edits(NamedTuple):
    left_out: Mapping[str, Sequence[str]]
    """By table, conditions for the rows that go."""
    added: Mapping[str, str]
    """By table, another table whose rows it gains."""


def check_platform() -> None:
    if platform.system() == "Windows":
        raise StoreError(
            "nothing was erased: that means replacing the database while it is locked, which Windows does not allow. "
            "Prune it on Linux or macOS."
        )


def rewrite(store: Store, work: Callable[[DuckDBPyConnection, Path], T]) -> T:
    """Runs `work` on the locked database, which it may `adopt` a copy for. On a full disk, does so on another."""
    elsewhere = Path(tempfile.gettempdir(), f"spanscore-{digest(os.fsencode(store.path))}")
    staging.remove_if_abandoned(staging.folder_for(elsewhere))
    try:
        with _locked(store.path, Access.REWRITE, store.timeout) as con:
            return work(con, store.path)
    except (StoreError, OSError) as error:
        if not lacks_room(error):
            raise
    try:
        if elsewhere.parent.stat().st_dev == store.path.stat().st_dev:
            raise NoRoom("it is on the same disk")
        return _rewrite_elsewhere(store, work, elsewhere)
    except (StoreError, OSError) as error:
        if not lacks_room(error) or replacement.is_pending(store.path):
            raise
        raise NoRoom(
            f"nothing was erased: there is no room beside {store.path} for what is kept, and {elsewhere.parent} will "
            f"not do ({error}). Erase more at once, or set TMPDIR to a folder on another disk."
        ) from error


@contextmanager
def copy_of(con: DuckDBPyConnection, path: Path, edits: Edits) -> Iterator[Path]:
    """A new file, which is locked like the old one. It is discarded unless the block adopts it."""
    with staging.staging(path) as new:
        database.attach(con, new, "compacted", Access.CREATE)
        _copy(con, new, edits)
        yield new
        if new.exists():
            con.execute(f"USE {CATALOG}; DETACH compacted")


def adopt(path: Path, new: Path) -> None:
    """Close the connection afterwards."""
    old = path.stat()
    with suppress(PermissionError):
        os.chown(new, old.st_uid, old.st_gid)  # or erasing as root would lock the owner out
    new.chmod(old.st_mode)
    _replace(path, new)


def _replace(path: Path, new: Path) -> None:
    replacement.replace(path, new)
    (inbox_path(path) / row_groups.NOTES).unlink(missing_ok=True)


@contextmanager
def _locked(path: Path, access: Access, timeout: float) -> Iterator[DuckDBPyConnection]:
    with Ticket(inbox_path(path)) as ticket, database.opened(path, ticket, access, timeout=timeout) as con:
        yield con


def _rewrite_elsewhere(store: Store, work: Callable[[DuckDBPyConnection, Path], T], elsewhere: Path) -> T:
    wal = Path(f"{store.path}.wal")
    # Closing any handle on the database drops our lock, so this one stays open until the end.
    with (
        _locked(store.path, Access.LOCK, store.timeout),
        store.path.open("rb") as original,
        staging.staging(elsewhere) as copy,
    ):
        with copy.open("wb") as file:
            shutil.copyfileobj(original, file, 2**20)
        room = shutil.disk_usage(store.path.parent).free + copy.stat().st_size
        with suppress(FileNotFoundError):
            room += Path(shutil.copyfile(wal, f"{copy}.wal")).stat().st_size
        inode = copy.stat().st_ino
        with _locked(copy, Access.REWRITE, 0) as other:
            result = work(other, copy)
        if copy.stat().st_ino != inode:
            if copy.stat().st_size > room:
                raise NoRoom("what is kept would not fit back")
            descriptor, new = tempfile.mkstemp(".duckdb", "spanscore-", elsewhere.parent)
            os.close(descriptor)
            copy.chmod(0o600)
            _replace(store.path, copy.replace(new))  # out of the staging folder, which no failure would spare
    return result


def _copy(con: DuckDBPyConnection, new: Path, edits: Edits) -> None:
    """DuckDB's own copy of the rows makes row groups of any size in bytes. Its copy of the schema has no triggers."""
    con.execute(f"SET write_buffer_row_group_count = 1; COPY FROM DATABASE {CATALOG} TO compacted (SCHEMA)")
    for table in schema.all_tables(con):
        gone = " OR ".join(f"({condition})" for condition in edits.left_out.get(table.sql, ())) or "false"
        kept = f"{table.sql} WHERE ({gone}) IS NOT TRUE"
        insert = f"INSERT INTO compacted.{table.sql} SELECT {', '.join(map(identifier, table.columns))} FROM {kept}"
        for piece in ["true"] if "rowid" in table.columns else _pieces(con, kept):
            _check_room(new)
            database.frugally(con, partial(con.execute, f"{insert} AND {piece}"))
            con.execute("CHECKPOINT compacted")  # which ends the row group
        had, has = (scalar(con, f"SELECT count(*) FROM {rows}") for rows in (kept, f"compacted.{table.sql}"))
        if has != had:
            raise StoreError(f"the copy of {table.name} has {has:,} of {had:,} rows, so nothing was erased")
    for name, source in edits.added.items():
        con.execute(f"INSERT INTO compacted.{name} FROM {source}")
    triggers = con.execute("SELECT sql FROM duckdb_triggers() WHERE database_name = ?", [CATALOG]).fetchall()
    con.execute("USE compacted")
    for (statement,) in triggers:
        con.execute(statement)
    con.execute(f"CHECKPOINT compacted; USE {CATALOG}")


def _pieces(con: DuckDBPyConnection, rows: str) -> Iterator[str]:
    """Conditions that divide the rows wherever a row group would grow past PAGE_BYTES."""
    query = (
        f"SELECT max(rowid), count(*), sum({ROW_BYTES}) FROM {rows} "
        f"GROUP BY rowid // {_ROWS_MEASURED_TOGETHER} ORDER BY ALL"
    )
    measured = database.frugally(con, lambda: con.execute(query).fetchall())
    done, count, size = -1, 0, 0
    for last, more_rows, more_bytes in measured:
        count, size = count + more_rows, size + (more_bytes or 0)
        if size >= PAGE_BYTES:
            yield f"rowid > {done} AND rowid <= {last}"
            done, count, size = last, 0, 0
        elif count >= row_groups.GROUP_ROWS:
            count, size = 0, 0
    if measured:
        yield f"rowid > {done}"


def _check_room(new: Path) -> None:
    """Stops short of the last byte, which other programs need too."""
    disk = shutil.disk_usage(new.parent)
    if disk.free < min(PAGE_BYTES, disk.total // 100):
        raise NoRoom("the disk is full")
