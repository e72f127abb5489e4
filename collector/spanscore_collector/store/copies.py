"""Whole copies of the database: a backup beside it, or a compact file in its place."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from duckdb import DuckDBPyConnection

from spanscore.errors import SpanscoreError
from spanscore_collector.store import database
from spanscore_collector.store.database import CATALOG, Access
from spanscore_collector.store.errors import StoreError
from spanscore_collector.store.staging import put_in_place, staging
from spanscore_collector.store.store import Store
from spanscore_collector.store.tables import scalar


def backup(store: Store, target: Path) -> None:
    """Copies all that was acknowledged before the call. The copy is a database by itself, and appears only whole."""
    if target.exists():
        raise SpanscoreError(f"{target} already exists; name a new file")
    store.drain()
    with staging(target) as copy:
        with store.read(drain=False):
            # There is a log only after a crash. It goes first: closing any handle on the database drops our lock.
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{store.path}.wal", f"{copy}.wal")
            shutil.copyfile(store.path, copy)
        with database.engine(copy.parent) as con:
            database.attach(con, copy, CATALOG, Access.WRITE)
            con.execute(f"CHECKPOINT {CATALOG}")
        with copy.open("rb+") as file:
            os.fsync(file.fileno())
        put_in_place(copy, target)


def compact(con: DuckDBPyConnection, path: Path) -> None:
    """Replaces the file with one that holds only live rows: DuckDB leaves deleted ones in its blocks.

    Both files stay locked throughout, so nobody can write to the one that is discarded. Close `con` afterwards.
    """
    con.execute("CHECKPOINT")
    with staging(path) as new:
        _check_room(con, path)
        database.attach(con, new, "compacted", Access.CREATE)
        con.execute("SET write_buffer_row_group_count = 1")
        database.copy_frugally(con, lambda: con.execute(f"COPY FROM DATABASE {CATALOG} TO compacted"))
        con.execute("CHECKPOINT compacted")
        old = path.stat()
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(new, old.st_uid, old.st_gid)  # or erasing as root would lock the owner out
        put_in_place(new, path, mode=old.st_mode)
        con.execute(f"USE compacted; DETACH {CATALOG}")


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
