"""Copies the database while others use it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from spanscore.errors import SpanscoreError
from spanscore_collector.store.access import database
from spanscore_collector.store.access.database import CATALOG, Access
from spanscore_collector.store.access.staging import put_in_place, staging
from spanscore_collector.store.maintenance.copies import note_copy
from spanscore_collector.store.store import Store


def backup(store: Store, target: Path) -> None:
    """Copies all that was acknowledged before the call. The copy is a database by itself, and appears only whole."""
    for path in target, Path(f"{target}.wal"):  # DuckDB would replay another database's log into the copy
        if path.exists():
            raise SpanscoreError(f"{path} already exists; name a new file")
    store.drain(long_traces=False)
    note_copy(store, "backup", target)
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
