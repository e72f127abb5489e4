"""What a store holds besides traces: its runs, its datasets and the names of its metrics."""

from datetime import datetime
from types import SimpleNamespace
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore.errors import NotFound
from spanscore_collector.store.tables import scalar
from spanscore_scorer.browse.conditions import records
from spanscore_scorer.browse.filters import CaseFilters
from spanscore_scorer.results.run_record import RunRecord
from spanscore_scorer.results.stored_runs import HAS_RESULTS

MOST_OTHER_RUNS = 50


class DatasetVersion(NamedTuple):
    name: str
    version: int
    goldens: int
    saved_at: datetime


def has_runs(con: DuckDBPyConnection) -> bool:
    return bool(scalar(con, "SELECT EXISTS (FROM runs)"))


def has_other_services(con: DuckDBPyConnection, service: str) -> bool:
    return bool(scalar(con, "SELECT EXISTS (FROM spans WHERE service IS DISTINCT FROM ?)", [service]))


def find_runs(con: DuckDBPyConnection, filters: CaseFilters) -> list[SimpleNamespace]:
    """One page of them, the latest first."""
    query = f"SELECT *, {HAS_RESULTS} AS has_results FROM runs ORDER BY started_at DESC, run_id {filters.window}"
    return records(con, query)


def other_runs(con: DuckDBPyConnection, run: RunRecord) -> list[SimpleNamespace]:
    """Those that could be its baseline, the ones before it first."""
    query = f"FROM runs WHERE run_id <> ? AND {HAS_RESULTS} ORDER BY started_at > ?, started_at DESC LIMIT ?"
    return records(con, query, [run.id, run.started_at, MOST_OTHER_RUNS])


def dataset_names(con: DuckDBPyConnection) -> list[str]:
    query = "SELECT name FROM datasets GROUP BY name ORDER BY max(saved_at) DESC"
    return [name for (name,) in con.execute(query).fetchall()]


def dataset_versions(con: DuckDBPyConnection, *, latest_only: bool = False) -> list[DatasetVersion]:
    query = f"""
        SELECT {", ".join(DatasetVersion._fields)} FROM datasets
        QUALIFY NOT ? OR version = max(version) OVER (PARTITION BY name) ORDER BY name, version"""
    return list(map(DatasetVersion._make, con.execute(query, [latest_only]).fetchall()))


class DatasetPage(NamedTuple):
    dataset: SimpleNamespace
    versions: list[SimpleNamespace]
    """The latest first."""
    rows: list[SimpleNamespace]


def read_dataset(con: DuckDBPyConnection, name: str, filters: CaseFilters) -> DatasetPage:
    """One page of the goldens of the version in `filters`, or of the latest."""
    versions = records(con, "FROM datasets WHERE name = ? ORDER BY version DESC", [name])
    dataset = next((one for one in versions if filters.version in (None, str(one.version))), None)
    if dataset is None:
        raise NotFound(f"no dataset {name!r}{' of that version' if versions else ''}")
    query = f"FROM goldens WHERE dataset = ? AND version = ? ORDER BY position {filters.window}"
    rows = records(con, query, [dataset.name, dataset.version])
    for row in rows:
        row.golden = json.decode(row.golden)
    return DatasetPage(dataset, versions, rows)


def scored_metrics(con: DuckDBPyConnection) -> set[str]:
    return {metric for (metric,) in con.execute("SELECT DISTINCT metric FROM score_rows").fetchall()}


def metric_settings(con: DuckDBPyConnection, case_id: str, metric: str, method: str) -> dict[str, Any]:
    query = "SELECT settings FROM score_rows WHERE case_id = ? AND metric = ? AND method = ? LIMIT 1"
    return json.decode(scalar(con, query, [case_id, metric, method]), type=dict[str, Any])


def count_labelled(con: DuckDBPyConnection, metric: str) -> int:
    query = "SELECT count(DISTINCT case_id) FROM label_rows WHERE metric = ? AND passed IS NOT NULL"
    return int(scalar(con, query, [metric]))
