"""The Parquet exports of several collectors, read as one store's traffic."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from duckdb import DuckDBPyConnection

from spanscore.errors import SpanscoreError
from spanscore.inbox import write_request
from spanscore_collector.otlp.encode import encode_logs, encode_spans
from spanscore_collector.store import Store
from spanscore_collector.store.access import database, raw
from spanscore_collector.store.read.cases import find_turns
from spanscore_collector.store.tables import Row, literal
from spanscore_scorer.distributed.cluster import Cluster
from spanscore_scorer.sampling.population import Drawn

TABLES = ("traces", "spans", "logs", "llm_calls", "tool_calls", "retrievals", "attempts")
SPANS_A_TASK = 8192

_SPLIT = """
    CREATE TABLE split AS
    SELECT trace_id, (sum(sum(span_count)) OVER (ORDER BY trace_id))::BIGINT // ? AS task FROM exported_traces
    GROUP BY trace_id
    HAVING count(DISTINCT (span_count, case_digest)) > 1 OR count(*) > 1 AND NOT bool_and(finished)
"""


class Exports:
    """Made by `open_exports`. A trace that several exports hold counts once."""

    def __init__(self, folders: Sequence[Path], store: Store, scratch: Path) -> None:
        if stray := [folder for folder in folders if not any(folder.glob("*/**/*.parquet"))]:
            raise SpanscoreError(f"{stray[0]} is not a Parquet export; make one with `spanscore export`")
        self._files = {table: [file for folder in folders for file in _files_in(folder / table)] for table in TABLES}
        if not self._files["traces"]:
            raise SpanscoreError("the exports hold no traces")
        self._store = store
        self._scratch = scratch

    @contextmanager
    def read(self) -> Iterator[DuckDBPyConnection]:
        """The store's connection, with the exports' tables in front of its own."""
        with self._store.read(files=True) as con:
            for table in TABLES[1:]:
                if self._files[table]:
                    con.execute(f"CREATE TEMP VIEW {table} AS FROM {_parquet(self._files[table])}")
            con.execute(
                f"CREATE TEMP VIEW traces AS SELECT * EXCLUDE (case_json) FROM {self._copies()} "
                "QUALIFY row_number() OVER (PARTITION BY trace_id ORDER BY settled DESC, received_at) = 1"
            )
            yield con

    def turns(self, drawn: Sequence[Drawn], *, conversations: bool) -> dict[str, list[Row]]:
        with self._alone() as con:
            return find_turns(con, drawn, conversations=conversations, table=self._copies())

    def rejoin(self, cluster: Cluster | None) -> None:
        """Exports that disagree about a trace may each hold a part. Its case is built again from all its spans."""
        config = self._store.config.read_bytes() if self._store.config.is_file() else b""
        calls = ((spans, logs, config) for spans, logs in self._split_traces())
        while some := list(islice(calls, cluster.workers if cluster else 1)):
            for traces in cluster.map(_rebuild, some) if cluster else [_rebuild(*some[0])]:
                (self._scratch / f"{len(_files_in(self._scratch))}.parquet").write_bytes(traces)

    def _split_traces(self) -> Iterator[tuple[list[Row], list[Row]]]:
        with self._alone() as con:
            con.execute(f"CREATE VIEW exported_traces AS FROM {_parquet(self._files['traces'])}")
            con.execute(_SPLIT, [SPANS_A_TASK])
            tasks = con.execute("SELECT DISTINCT task FROM split").fetchall()
            held = [table for table in ("spans", "logs") if tasks and self._files[table]]
            for table in held:
                rows = f"FROM {_parquet(self._files[table])} JOIN split USING (trace_id) ORDER BY task"
                con.execute(f"CREATE TABLE {table} AS {rows}")
            for task in tasks:
                spans, logs = (
                    con.execute(f"SELECT {fields} FROM {table} WHERE task = ?", task).fetchall()
                    if table in held
                    else []
                    for table, fields in (("spans", raw.SPAN_FIELDS), ("logs", raw.LOG_FIELDS))
                )
                yield spans, logs

    def _copies(self) -> str:
        """Every exported row of `traces`, but for a split trace the rebuilt one."""
        exported = _parquet(self._files["traces"])
        if not (rebuilt := _files_in(self._scratch)):
            return exported
        whole = _parquet(rebuilt)
        return f"(FROM {exported} WHERE trace_id NOT IN (SELECT trace_id FROM {whole}) UNION ALL BY NAME FROM {whole})"

    @contextmanager
    def _alone(self) -> Iterator[DuckDBPyConnection]:
        """A connection that does not hold the store."""
        try:
            with database.engine(self._scratch) as con:
                yield con
        except duckdb.Error as error:
            raise SpanscoreError(f"cannot read the exports: {str(error).splitlines()[0]}") from error


@contextmanager
def open_exports(folders: Sequence[Path], store: Store, cluster: Cluster | None = None) -> Iterator[Exports]:
    """`store` is where their scores are kept. Its spanscore.toml applies to the traces that have to be rebuilt."""
    with TemporaryDirectory(prefix="spanscore-") as scratch:
        exports = Exports(folders, store, Path(scratch))
        exports.rejoin(cluster)
        yield exports


def _rebuild(spans: list[Row], logs: list[Row], config: bytes) -> bytes:
    """Takes the records through a store of their own, as a collector would. Returns its traces, as Parquet."""
    with TemporaryDirectory(prefix="spanscore-") as folder:
        store, traces = Store(Path(folder, "rebuilt.duckdb"), create=True), Path(folder, "traces.parquet")
        store.config.write_bytes(config)
        write_request(store.inbox, encode_spans(raw.read_spans(spans)), imported=True)
        if logs:
            write_request(store.inbox, encode_logs(raw.read_logs(logs)), signal="logs", imported=True)
        with store.read(files=True) as con:
            con.execute(f"COPY (FROM traces_with_cases) TO {literal(str(traces))}")
        return traces.read_bytes()


def _files_in(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.parquet"))


def _parquet(files: Sequence[Path]) -> str:
    names = ", ".join(literal(glob.escape(str(file.resolve()))) for file in files)
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = true)"
