"""Opens the DuckDB file for one short piece of work, waiting for whoever has it."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import duckdb
from duckdb import DuckDBPyConnection

from spanscore.paths import inbox_path
from spanscore_collector.store import schema
from spanscore_collector.store.access import replacement, row_groups
from spanscore_collector.store.access.lock_queue import Ticket
from spanscore_collector.store.access.staging import put_in_place, staging
from spanscore_collector.store.errors import StoreBusy, StoreError, explained
from spanscore_collector.store.tables import literal, transaction, utf8

T = TypeVar("T")

log = logging.getLogger("spanscore.store")

CATALOG = "spanscore"
SPILL_PREFIX = "spill-"
REJECTED = "rejected"
BLOCK_BYTES = 64 * 2**10  # a quarter of DuckDB's own, which makes a look-up read less
# Enough to outweigh the cost of opening the file, and few enough to bound memory and how long others wait.
RECORDS_PER_TURN = 8192
QUIET_WAIT_SECONDS = 2.0
COPYING_MEMORY_MB = 300

_HOLDER = re.compile(r"(?:held|already open) in\s+(.*?\(PID \d+\)|PID \d+)", re.DOTALL)

# DuckDB's lock belongs to the process, so threads need their own. The value is the ticket in use, and its thread.
_holders: dict[Path, tuple[Ticket, int]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_holders.clear)


class Access(Enum):
    """How to attach the file, and what to set afterwards.

    DuckDB's own merging of row groups is off; see row_groups.py. A large batch goes straight to the file instead of
    through the log. It takes one thread, since another is preparing the next batch, and each keeps memory of its own.
    """

    READ = ("READ_ONLY", "")
    WRITE = ("ROW_GROUP_SIZE 16384", "SET max_vacuum_tasks = 0; RESET checkpoint_threshold")
    BULK = ("ROW_GROUP_SIZE 16384", "SET max_vacuum_tasks = 0; SET checkpoint_threshold = '1MB'; SET threads = 1")
    REWRITE = ("ROW_GROUP_SIZE 16384", "SET checkpoint_threshold = '1TB'")
    """Keeps everyone out, and writes only a migration that is due."""
    LOCK = ("ROW_GROUP_SIZE 16384", "")
    """Not even that."""
    CREATE = (f"ROW_GROUP_SIZE {row_groups.GROUP_ROWS}, BLOCK_SIZE {BLOCK_BYTES}", "SET max_vacuum_tasks = 0")


class OutOfDate(StoreError):
    """Migrations are due, and the file was opened for reading."""


@contextmanager
def opened(
    path: Path, ticket: Ticket, access: Access, *, timeout: float, reusing: DuckDBPyConnection | None = None
) -> Iterator[DuckDBPyConnection]:
    """A connection to a file with the current schema. DuckDB's errors leave the block as StoreError.

    Work that changes no settings may be `reusing` a `private_engine`, which spares starting one and growing its memory.
    """
    if _holders.get(path, (None, None))[1] == threading.get_ident():
        raise RuntimeError("this thread already has the store open: use that connection, or close it first")
    write = access in (Access.WRITE, Access.BULK)
    try:
        with ExitStack() as stack:
            con = reusing or stack.enter_context(private_engine(path))
            stack.callback(con.close)
            replacement.finish(path)
            if is_absent(path):
                _create(con, path)
            _wait_to_attach(con, path, ticket, access, timeout)
            stack.callback(ticket.renew)  # whoever opens again with this ticket is still first
            _prepare(con, path, access)
            with _private_log(path) if write else nullcontext():
                if write:
                    row_groups.before_writing(con, path)
                yield con
            if reusing:
                con.execute(f"ATTACH ':memory:' AS memory; USE memory; DETACH {CATALOG}")
                stack.pop_all()
    except duckdb.Error as error:
        raise explained(error) from error
    finally:
        if _holders.get(path, (None, None))[0] is ticket:
            del _holders[path]


@contextmanager
def private_engine(path: Path) -> Iterator[DuckDBPyConnection]:
    """It spills into the inbox where that will do, because the system's temporary folder may be held in memory."""
    inbox = inbox_path(path)
    is_private = os.access(inbox, os.W_OK) and not inbox.stat().st_mode & 0o077
    with (
        nullcontext(inbox) if is_private else TemporaryDirectory(prefix="spanscore-") as scratch,
        engine(Path(scratch)) as con,
    ):
        yield con


def bar_files(con: DuckDBPyConnection) -> DuckDBPyConnection:
    return con.execute("SET enable_external_access = false")


def frugally(con: DuckDBPyConnection, work: Callable[[], T]) -> T:
    """DuckDB would fill most of the machine's memory with the file that it reads. Only large rows need more."""
    for times, threads in (1, 2), (3, 1), (9, 1):
        con.execute(f"SET memory_limit = '{times * COPYING_MEMORY_MB}MB'; SET threads = {threads}")
        with suppress(duckdb.OutOfMemoryException):
            return work()
    con.execute("RESET memory_limit")
    return work()


def is_absent(path: Path) -> bool:
    return not path.exists() or path.stat().st_size == 0


def attach(con: DuckDBPyConnection, path: Path, name: str, access: Access) -> None:
    options, settings = access.value
    con.execute(f"ATTACH {literal(str(path))} AS {name} (TYPE duckdb, {options}); {settings}")


def engine(scratch: Path) -> DuckDBPyConnection:
    con = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,  # or a mistyped table name would read a variable of ours
            "temp_directory": utf8(str(scratch / f"{SPILL_PREFIX}{os.urandom(4).hex()}")),  # made only if needed
        }
    )
    # While caching operators gather the few rows that pass a filter, they hold the unpacked text of all the others.
    return con.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false; SET enable_caching_operators = 0")


def _create(con: DuckDBPyConnection, path: Path) -> None:
    """The file appears whole and private, however many processes want it and whenever they are killed."""
    from filelock import FileLock

    with FileLock(inbox_path(path) / "create.lock", mode=0o600):
        if not is_absent(path):
            return
        # A log that outlived its database would be replayed into the new one.
        Path(f"{path}.wal").unlink(missing_ok=True)
        with staging(path) as new:
            _write_schema(con, new)
            put_in_place(new, path)


def _write_schema(con: DuckDBPyConnection, new: Path) -> None:
    attach(con, new, CATALOG, Access.CREATE)
    con.execute(f"USE {CATALOG}")
    with transaction(con):
        schema.migrate(con, list(schema.migrations()))
    con.execute(f"CHECKPOINT; USE memory; DETACH {CATALOG}")


def _wait_to_attach(con: DuckDBPyConnection, path: Path, ticket: Ticket, access: Access, timeout: float) -> None:
    started, has_spoken = time.monotonic(), False
    while True:
        waited = time.monotonic() - started
        # Only an attempt tells who the holder is, so one is made out of turn when there is something to say.
        should_speak = waited > QUIET_WAIT_SECONDS and not has_spoken
        if ticket.is_first() or should_speak or waited >= timeout:
            holder = _try_to_attach(con, path, ticket, access)
            if holder is None:
                return
            if waited >= timeout:
                raise StoreBusy(f"{path} is held by {holder}; gave up after {timeout:g} s. Close it there, then retry.")
            if should_speak:
                log.warning("Waiting for %s, which is held by %s.", path, holder)
                has_spoken = True
        time.sleep(0.05 if has_spoken else 0.005)


def _try_to_attach(con: DuckDBPyConnection, path: Path, ticket: Ticket, access: Access) -> str | None:
    """Returns who holds the file, or None once it is ours."""
    if _holders.setdefault(path, (ticket, threading.get_ident()))[0] is not ticket:
        return f"another thread of this process (PID {os.getpid()})"
    replacement.finish(path)
    inode = path.stat().st_ino
    try:
        attach(con, path, CATALOG, access)
    except duckdb.ResourceInUseException:
        holder = f"a DuckDB connection in this process (PID {os.getpid()})"
    except duckdb.Error as error:
        named = _HOLDER.search(str(error))
        if not named and "Could not set lock" not in str(error) and not replacement.is_pending(path):
            raise StoreError(f"cannot open {path}{'' if access is Access.READ else ' for writing'}: {error}") from error
        holder = named[1] if named else "another process"
    else:
        if path.stat().st_ino == inode and not replacement.is_pending(path):
            return None
        con.execute(f"PRAGMA disable_checkpoint_on_shutdown; DETACH {CATALOG}")
        holder = "a process that is compacting it"  # what was locked is the file that it replaced
    del _holders[path]
    return holder


def _prepare(con: DuckDBPyConnection, path: Path, access: Access) -> None:
    # With no other catalog left, cursors of this connection use ours too.
    con.execute(f"USE {CATALOG}; DETACH memory; PRAGMA disable_checkpoint_on_shutdown")
    pending = schema.pending(con, path)
    if access in (Access.WRITE, Access.BULK):
        con.execute("PRAGMA enable_checkpoint_on_shutdown")
    if pending and access is Access.READ:
        raise OutOfDate(f"{path} is from an older spanscore, and must be writable once to be upgraded")
    if pending and access is not Access.LOCK:
        with _private_log(path), transaction(con):
            schema.migrate(con, pending)


@contextmanager
def _private_log(path: Path) -> Iterator[None]:
    """Left to itself, DuckDB creates its write-ahead log readable by all."""
    wal = Path(f"{path}.wal")
    wal.touch(mode=path.stat().st_mode & 0o666)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            if wal.stat().st_size == 0:
                wal.unlink()
