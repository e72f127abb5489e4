"""The process that runs one query: a Request on standard input, an Answer or a Failure on standard output."""

import faulthandler
import math
import os
import sys
import time

import duckdb
from duckdb import DuckDBPyConnection, StatementType
from msgspec import json

from spanscore.errors import SpanscoreError
from spanscore_collector.store.access.database import bar_files
from spanscore_collector.store.errors import StoreBusy, StoreError
from spanscore_collector.store.read.queries import typed_sql
from spanscore_collector.store.sandbox.messages import Answer, Cell, Failure, Limits, Request
from spanscore_collector.store.store import Store

OWN_MEMORY_MB = 384
"""For Python, the threads' stacks and the answer, besides what the query may use."""
MAX_MESSAGE_CHARACTERS = 2000


def answer(request: Request) -> Answer | Failure:
    limits = request.limits
    try:
        with Store(request.database, timeout=limits.wait_seconds).read(drain=False, files=True) as con:
            # This watchdog needs neither the GIL nor a query that heeds interrupts, nor a parent that is still alive.
            faulthandler.dump_traceback_later(limits.seconds, exit=True)
            _restrict(con, limits)
            with typed_sql(con, request.sql):
                _require_one_query(con, request.sql)
                return _fetch(con, request.sql, limits)
    except (SpanscoreError, MemoryError) as error:
        if isinstance(error.__cause__ or error, MemoryError | duckdb.OutOfMemoryException):
            return Failure(f"the query needs more than {limits.memory_mb} MB. Narrow it, or use `spanscore sql`.")
        return Failure(str(error)[:MAX_MESSAGE_CHARACTERS], busy=isinstance(error, StoreBusy))


def _restrict(con: DuckDBPyConnection, limits: Limits) -> None:
    con.execute(f"SET threads = 2; SET memory_limit = '{limits.memory_mb}MiB'; SET temp_directory = ''")
    # Barring files exempts the database's own, whose free blocks may hold erased text. The open handle still works.
    bar_files(con).execute("SET disabled_filesystems = 'LocalFileSystem'")
    if sys.platform != "win32":
        import resource

        # DuckDB's limit leaves out single values, such as one huge string.
        memory = (limits.memory_mb + OWN_MEMORY_MB) * 2**20
        for kind, most in ((resource.RLIMIT_DATA, memory), (resource.RLIMIT_FSIZE, 0), (resource.RLIMIT_CORE, 0)):
            already = resource.getrlimit(kind)[0]
            lowest = most if already == resource.RLIM_INFINITY else min(most, already)
            resource.setrlimit(kind, (lowest, lowest))


def _require_one_query(con: DuckDBPyConnection, sql: str) -> None:
    statements = con.extract_statements(sql)
    if len(statements) > 1:
        raise StoreError("give one query at a time")
    if statements[0].type not in (StatementType.SELECT, StatementType.EXPLAIN, StatementType.MULTI):
        raise StoreError(f"{statements[0].type.name} is not allowed here; give a query")


def _fetch(con: DuckDBPyConnection, sql: str, limits: Limits) -> Answer:
    started = time.perf_counter()
    columns = con.execute(sql).description or []
    rows: list[list[Cell]] = []
    cells_cut, characters = False, 0
    while (row := con.fetchone()) is not None and len(rows) < limits.rows and characters < limits.total_characters:
        cells = list(map(_cell, row))
        for index, cell in enumerate(cells):
            if isinstance(cell, str) and len(cell) > limits.cell_characters:
                cells[index], cells_cut = cell[: limits.cell_characters - 1] + "…", True
            characters += 1 + len(str(cells[index]))
        rows.append(cells)
    names, types = [column[0] for column in columns], [str(column[1]) for column in columns]
    return Answer(names, types, rows, row is not None, cells_cut, time.perf_counter() - started)


def _cell(value: object) -> Cell:
    match value:
        case None | str() | bool():
            return value
        case int() if value.bit_length() < 64:
            return value
        case float() if math.isfinite(value):
            return value
        case list() | tuple() | dict():
            return json.encode(value, enc_hook=str).decode()
        case bytes():
            return value.hex()
        case _:
            return str(value)


if __name__ == "__main__":
    # A query can make DuckDB print, so the answer keeps the real output to itself.
    with os.fdopen(os.dup(1), "wb") as out:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        out.write(json.encode(answer(json.decode(sys.stdin.buffer.read(), type=Request))))
    os._exit(0)
