"""Merges the small row groups that short writes leave at the end of each table.

Each write starts a row group, and every group slows every query. DuckDB would merge them itself, but into groups of
2,048 rows or more whatever their size, and it would compress the last one again at every write. With 100 KB prompts
that takes seconds and a gigabyte. So its merging is off, and every few writes the latest rows are moved to the end of
their table instead. There they make one group, and DuckDB drops the groups that they have left empty.

Where the latest groups lie is noted in the inbox. The notes only guide: if they are lost or wrong, no row is harmed.

Groups are merged up to about 16 MB, so row ids change. A user's own tables are merged too, unless they have a trigger
or a generated column, or a foreign key refers to them.
"""

from contextlib import suppress
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection
from msgspec import DecodeError, Struct, json

from spanscore.paths import inbox_path
from spanscore.room import why_no_room
from spanscore_collector.store.tables import ROW_BYTES, identifier, scalar, transaction

NOTES = "tails.json"
GROUP_BYTES = 16 * 2**20
GROUP_ROWS = 8192
WRITES_A_MERGE = 4
_LEAST_ROW_BYTES = GROUP_BYTES // GROUP_ROWS
_FULL_BYTES = GROUP_BYTES * 3 // 4
_TINY_BYTES = 2**20
_STRETCHES_NOTED = 12
_ROOM_TO_MERGE = 4 * GROUP_BYTES  # moved rows lie in the log and twice in the file, and several tables may be due
_LONGEST_STRETCH = 16 * GROUP_ROWS

# Users may add tables whose rows cannot be moved unnoticed, or cannot be told by their row id.
_TABLES = """
    SELECT table_name, estimated_size FROM duckdb_tables()
    WHERE database_name = current_database() AND schema_name = 'main' AND sql NOT ILIKE '%rowid%'
        AND table_name NOT IN (SELECT table_name FROM duckdb_triggers())
        AND table_name NOT IN (SELECT referenced_table FROM duckdb_constraints() WHERE referenced_table IS NOT NULL)
"""


class Stretch(Struct):
    """The rows of a few writes, or of one merge, from the row id `start` up to but not including `end`."""

    start: int
    end: int
    live_rows: int = 0
    row_bytes: int | None = None
    """Measured only when there are few enough rows to move."""

    @property
    def size(self) -> int:
        return self.live_rows * (self.row_bytes or _LEAST_ROW_BYTES)

    @property
    def is_mostly_deleted(self) -> bool:
        return self.live_rows < (self.end - self.start) / 2

    @property
    def sql(self) -> str:
        return f"rowid >= {self.start} AND rowid < {self.end}"


class Tail(Struct):
    estimated_size: int = 0
    """DuckDB's count of the table's rows, which tells cheaply whether there may be new ones."""
    end: int = 0
    stretches: list[Stretch] = []


class Notes(Struct):
    writes: int = 0
    tails: dict[str, Tail] = {}


def before_writing(con: DuckDBPyConnection, path: Path) -> None:
    file, notes = inbox_path(path) / NOTES, Notes()
    with suppress(OSError, DecodeError):
        notes = json.decode(file.read_bytes(), type=Notes)
    if notes.writes % WRITES_A_MERGE == 0 and not why_no_room(path, _ROOM_TO_MERGE):
        for table, estimated_size in con.execute(_TABLES).fetchall():
            tail = notes.tails.setdefault(table, Tail())
            if tail.estimated_size != estimated_size:
                tail.estimated_size = estimated_size
                with suppress(duckdb.Error):  # as with a generated column; the table stays as it is
                    _merge(con, identifier(table), tail)
    notes.writes += 1
    with suppress(OSError):
        file.unlink(missing_ok=True)  # it may be another user's, such as root's
        file.touch(mode=0o600)
        file.write_bytes(json.encode(notes))


def _merge(con: DuckDBPyConnection, table: str, tail: Tail) -> None:
    start, tail.end = tail.end, _end(con, table)
    if not 0 <= tail.end - start <= _LONGEST_STRETCH:  # the notes were lost, or are about another file
        tail.stretches = []
        return
    if tail.end == start:
        return
    tail.stretches = _measured(con, table, [*tail.stretches, Stretch(start, tail.end)][-_STRETCHES_NOTED:])
    if due := _due(tail.stretches):
        rows = f"{table} WHERE rowid >= {min(one.start for one in due)} AND ({' OR '.join(one.sql for one in due)})"
        with transaction(con):
            con.execute(f"CREATE TEMP TABLE moved_rows AS FROM {rows}; DELETE FROM {rows}")
            con.execute(f"INSERT INTO {table} FROM moved_rows; DROP TABLE moved_rows")
        count, size = sum(one.live_rows for one in due), sum(one.size for one in due)
        tail.end = _end(con, table)
        tail.stretches = [one for one in tail.stretches if one not in due]
        tail.stretches.append(Stretch(tail.end - count, tail.end, count, size // count))
        if size > _TINY_BYTES:
            con.execute("CHECKPOINT")  # or the next rows would join this group, and leave a hole when they are moved


def _end(con: DuckDBPyConnection, table: str) -> int:
    return int(scalar(con, f"SELECT coalesce(max(rowid)::BIGINT + 1, 0) FROM {table}"))


def _measured(con: DuckDBPyConnection, table: str, stretches: list[Stretch]) -> list[Stretch]:
    """Old ones shrink too: a trace's derived rows are deleted and written again each time more of it arrives."""
    edges = sorted({edge - 1 for one in stretches for edge in (one.start, one.end)})
    counts = scalar(con, f"SELECT histogram(rowid, {edges}::BIGINT[]) FROM {table} WHERE rowid > {edges[0]}")
    for one in stretches:
        one.live_rows = counts[one.end - 1]
        if one.row_bytes is None and 0 < one.size < _FULL_BYTES:
            mean = scalar(con, f"SELECT avg({ROW_BYTES})::BIGINT FROM {table} WHERE {one.sql}")
            one.row_bytes = max(mean, _LEAST_ROW_BYTES)
    return [one for one in stretches if one.live_rows]


def _due(stretches: list[Stretch]) -> list[Stretch]:
    """The latest small ones, and one that is mostly deleted rows.

    A stretch joins only newer ones that together are half its size, so a row is moved just a few times in all.
    """
    movable = [one for one in stretches if one.size < _FULL_BYTES]
    due: list[Stretch] = []
    size = 0
    for one in reversed(movable) if stretches[-1] in movable else ():
        if due and (one.size > max(_TINY_BYTES, 2 * size) or size + one.size > GROUP_BYTES):
            break
        due.append(one)
        size += one.size
    return due + [one for one in movable if one.is_mostly_deleted and one not in due][:1]
