"""Writes the store as Parquet, for other engines, or as OTLP, for `import` and other backends."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

from duckdb import DuckDBPyConnection

from spanscore.errors import SpanscoreError
from spanscore_collector.otlp.encode import encode_logs, encode_spans
from spanscore_collector.store import schema
from spanscore_collector.store.access import database, extents, long_read, raw
from spanscore_collector.store.access.staging import put_in_place, staging
from spanscore_collector.store.maintenance.copies import note_copy
from spanscore_collector.store.maintenance.walk import trace_pages
from spanscore_collector.store.read.selection import Selection
from spanscore_collector.store.schema import Table
from spanscore_collector.store.store import EVERYTHING, Store
from spanscore_collector.store.tables import literal, scalar, stream

T = TypeVar("T")

PARQUET_GROUP_ROWS = 8192
REQUEST_BYTES = 4 * 2**20  # what a gRPC receiver takes by default

# An internal table is exported under the name that people query, with the columns of this view.
_VIEWS = {
    "trace_rows": ("traces", "traces_with_cases"),
    "score_rows": ("scores", "scores"),
    "label_rows": ("labels", "labels"),
}
_CHOOSE = """
    CREATE TEMP TABLE chosen AS SELECT trace_id, session_id, first_ns, last_ns FROM trace_rows
    WHERE trace_id IN (SELECT trace_id FROM traces WHERE {condition})
"""
_RANGE_OF_TRACES = """
    SELECT make_timestamptz(min(first_ns) // 1000)::VARCHAR, make_timestamptz(max(last_ns) // 1000)::VARCHAR, 0
    FROM chosen
"""


def export_parquet(store: Store, folder: Path, selection: Selection = EVERYTHING) -> dict[str, int]:
    """Writes FOLDER/TABLE/day=YYYY-MM-DD/*.parquet from one moment of the store. Returns each table's row count."""
    condition, params = selection.sql()
    written = {}
    with _new_folder(store, folder) as staged, store.read(drain=False, files=True) as con:
        con.execute("SET preserve_insertion_order = false; SET partitioned_write_flush_threshold = 1")
        if selection != EVERYTHING:
            con.execute(_CHOOSE.format(condition=condition), params)
        for table in schema.all_tables(con):
            own_name = table.name if table.schema == "main" else f"{table.schema}.{table.name}"
            name, source = _VIEWS.get(own_name, (own_name, table.sql))
            rows = "true" if selection == EVERYTHING else _chosen_rows(con, table)
            if rows and name != "spanscore_migrations":
                target = staged / name.replace("/", "_")
                written[name] = _write_parquet(con, f"{source} WHERE {rows}", _time_column(table), target)
    return dict(sorted(written.items()))


def export_otlp(store: Store, folder: Path, selection: Selection = EVERYTHING) -> dict[str, int]:
    """Writes one protobuf request a file. Returns the numbers of spans and of log records."""
    condition, params = selection.sql()
    chosen = "true" if selection == EVERYTHING else f"trace_id IN (SELECT trace_id FROM traces WHERE {condition})"
    written = {"spans": 0, "logs": 0}
    numbers = count(1)
    with _new_folder(store, folder) as staged:

        def write(table: str, records: Sequence[T], encode: Callable[[Sequence[T]], bytes]) -> None:
            for body in _requests(records, encode):
                (staged / f"{next(numbers):06d}.{'logs' if table == 'logs' else 'traces'}.pb").write_bytes(body)
            written[table] += len(records)

        for page, is_long in trace_pages(store, chosen, params):
            if is_long:
                read = partial(store.read, drain=False)
                for some_spans in long_read.span_pages(read, page[0]):
                    write("spans", some_spans, encode_spans)
                for some_logs in long_read.log_pages(read, page[0]):
                    write("logs", some_logs, encode_logs)
                continue
            with store.read(drain=False) as con:
                stored = extents.find_again(con, page)
                spans = extents.select(con, "spans", raw.SPAN_FIELDS, stored)
                logs = extents.select(con, "logs", raw.LOG_FIELDS, stored)
            write("spans", raw.read_spans(spans), encode_spans)
            write("logs", raw.read_logs(logs), encode_logs)
        if selection == EVERYTHING:
            with store.read(drain=False) as con:
                for rows in stream(con.execute(f"SELECT {raw.LOG_FIELDS} FROM logs WHERE trace_id IS NULL")):
                    write("logs", raw.read_logs(rows), encode_logs)
    return written


@contextmanager
def _new_folder(store: Store, folder: Path) -> Iterator[Path]:
    folder = folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SpanscoreError(f"{folder} already exists; name a new or empty folder")
    store.drain()
    note_copy(store, "export", folder)
    # An existing folder is filled, not replaced: it may be a mount point, or someone's working directory.
    with staging(folder / "export" if folder.exists() else folder) as staged:
        staged.mkdir()
        yield staged
        for path in staged.rglob("*"):
            path.chmod(0o700 if path.is_dir() else 0o600)
        if folder.exists():
            for path in list(staged.iterdir()):
                path.replace(folder / path.name)
        else:
            put_in_place(staged, folder, mode=0o700)


def _time_column(table: Table) -> str | None:
    """What the table is partitioned by. A user's table may use these names for anything."""
    times = [name for name in ("start_time", "time") if table.columns.get(name, "").startswith("TIMESTAMP")]
    return times[0] if times and "day" not in table.columns else None


def _chosen_rows(con: DuckDBPyConnection, table: Table) -> str:
    """Where it can, the condition names a range of time, so that DuckDB skips the text of all other rows."""
    rows, time = table.belongs_to("chosen"), _time_column(table)
    if not rows or not time:
        return rows
    if table.schema == "main" and table.name in extents.TIME_COLUMNS:
        query = _RANGE_OF_TRACES
    else:
        found = f"min({time})::VARCHAR, max({time})::VARCHAR, count(*) - count({time})"
        query = f"SELECT {found} FROM {table.sql} WHERE {rows}"
    first, last, untimed = con.execute(query).fetchall()[0]
    if untimed:
        return rows
    return f"{time} BETWEEN {literal(first)} AND {literal(last)} AND ({rows})" if first else "false"


def _write_parquet(con: DuckDBPyConnection, rows: str, time: str | None, folder: Path) -> int:
    options = f"FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {PARQUET_GROUP_ROWS}, ROW_GROUP_SIZE_BYTES '32MB'"
    if time:
        selected, target, options = f"*, {time}::DATE AS day", folder, f"{options}, PARTITION_BY (day), OVERWRITE"
    else:
        folder.mkdir()
        selected, target = "*", folder / "data_0.parquet"
    query = f"SELECT {selected} FROM {rows}"
    statement = f"COPY ({query}) TO {literal(str(target))} ({options})"
    return int(database.frugally(con, lambda: scalar(con, statement)))


def _requests(records: Sequence[T], encode: Callable[[Sequence[T]], bytes]) -> Iterator[bytes]:
    for start in range(0, len(records), 512):
        yield from _fitting(records[start : start + 512], encode)


def _fitting(records: Sequence[T], encode: Callable[[Sequence[T]], bytes]) -> Iterator[bytes]:
    body = encode(records)
    if len(body) <= REQUEST_BYTES or len(records) == 1:
        yield body
    else:
        yield from _fitting(records[: len(records) // 2], encode)
        yield from _fitting(records[len(records) // 2 :], encode)
