"""What a store holds besides traces: its runs, datasets, labels and the names of its metrics.

Attempts and goldens are counted here: the numbers that were saved with them no longer hold after a prune.
"""

from datetime import datetime
from types import SimpleNamespace
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore.errors import NotFound
from spanscore_collector.store.tables import IN_JSON_LIST, json_list, scalar
from spanscore_scorer.browse.conditions import given, records
from spanscore_scorer.browse.paging import Listing, read_page
from spanscore_scorer.results.run_record import RunRecord
from spanscore_scorer.results.stored_runs import HAS_RESULTS

MOST_OTHER_RUNS = 50

_OF_DATASET = "FROM goldens WHERE dataset = datasets.name AND goldens.version = datasets.version"
_DATASETS = f"SELECT name, version, (SELECT count(*) {_OF_DATASET}) AS goldens, saved_at FROM datasets"


class DatasetVersion(NamedTuple):
    name: str
    version: int
    goldens: int
    saved_at: datetime


def has_runs(con: DuckDBPyConnection) -> bool:
    return bool(scalar(con, "SELECT EXISTS (FROM runs)"))


def has_other_services(con: DuckDBPyConnection, service: str) -> bool:
    return bool(scalar(con, "SELECT EXISTS (FROM spans WHERE service IS DISTINCT FROM ?)", [service]))


def has_version(con: DuckDBPyConnection, service: str, version: str) -> bool:
    return bool(scalar(con, "SELECT EXISTS (FROM traces WHERE service = ? AND version = ?)", [service, version]))


def find_runs(con: DuckDBPyConnection, page: int) -> Listing[SimpleNamespace]:
    """The latest first."""
    query = f"""
        SELECT runs.* EXCLUDE (attempts, passed), attempts AS planned, {HAS_RESULTS} AS has_results,
            coalesce(kept.stored, 0) AS stored, coalesce(kept.passed, 0) AS passed
        FROM runs LEFT JOIN (
            SELECT run_id, count(*) AS stored, count(*) FILTER (outcome = 'passed') AS passed
            FROM attempts GROUP BY run_id
        ) kept USING (run_id)"""
    return read_page(con, query, [], "started_at DESC, run_id", page)


def other_runs(con: DuckDBPyConnection, run: RunRecord) -> list[SimpleNamespace]:
    """Those that could be its baseline, the ones before it first."""
    query = f"FROM runs WHERE run_id <> ? AND {HAS_RESULTS} ORDER BY started_at > ?, started_at DESC LIMIT ?"
    return records(con, query, [run.id, run.started_at, MOST_OTHER_RUNS])


def dataset_kinds(con: DuckDBPyConnection) -> dict[str, bool | None]:
    """Whether each begins with a conversation, or None if it is empty. The last to be changed comes first."""
    query = f"""
        SELECT name, (SELECT json_exists(golden, '$.scenario') {_OF_DATASET} ORDER BY position LIMIT 1)
        FROM (FROM datasets QUALIFY version = max(version) OVER (PARTITION BY name)) datasets ORDER BY saved_at DESC"""
    return dict(con.execute(query).fetchall())


def dataset_versions(con: DuckDBPyConnection, *, latest_only: bool = False) -> list[DatasetVersion]:
    query = f"{_DATASETS} QUALIFY NOT ? OR version = max(version) OVER (PARTITION BY name) ORDER BY name, version"
    return list(map(DatasetVersion._make, con.execute(query, [latest_only]).fetchall()))


class DatasetPage(NamedTuple):
    dataset: SimpleNamespace
    versions: list[SimpleNamespace]
    """The latest first."""
    listing: Listing[SimpleNamespace]


def read_dataset(con: DuckDBPyConnection, name: str, version: int | None, page: int) -> DatasetPage:
    """One page of the goldens of a version, or of the latest."""
    versions = records(con, f"{_DATASETS} WHERE name = ? ORDER BY version DESC", [name])
    dataset = next((one for one in versions if version in (None, one.version)), None)
    if dataset is None:
        raise NotFound(f"no dataset {name!r}{' of that version' if versions else ''}")
    listing = read_page(
        con, "FROM goldens WHERE dataset = ? AND version = ?", [name, dataset.version], "position", page
    )
    for row in listing.rows:
        row.golden = json.decode(row.golden)
    return DatasetPage(dataset, versions, listing)


def scored_metrics(con: DuckDBPyConnection) -> set[str]:
    return {metric for (metric,) in con.execute("SELECT DISTINCT metric FROM score_rows").fetchall()}


def count_labelled(con: DuckDBPyConnection, metric: str) -> int:
    query = "SELECT count(DISTINCT case_id) FROM label_rows WHERE metric = ? AND passed IS NOT NULL"
    return int(scalar(con, query, [metric]))


def labellers(con: DuckDBPyConnection) -> list[str]:
    return [name for (name,) in con.execute("SELECT DISTINCT labeller FROM label_rows ORDER BY 1").fetchall()]


def find_labels(con: DuckDBPyConnection, labeller: str, metric: str | None, page: int) -> Listing[SimpleNamespace]:
    """The latest first, each with the first question of its case and what the metric's scores say."""
    where = given(("labeller = ?", labeller), ("metric = ?", metric))
    listing = read_page(con, f"FROM labels WHERE {where.sql}", where.params, "labelled_at DESC, case_id, metric", page)
    cases = json_list([row.case_id for row in listing.rows])
    query = f"""
        SELECT trace_id, input[:600] FROM traces WHERE trace_id {IN_JSON_LIST} UNION ALL
        SELECT session_id, arg_min(input[:600], start_time) FROM traces WHERE session_id {IN_JSON_LIST} GROUP BY 1"""
    questions: dict[str, Any] = dict(con.execute(query, [cases, cases]).fetchall())
    query = f"""
        SELECT (case_id, metric, case_digest), arg_max(passed, method = 'judge') FROM score_rows
        WHERE run_id IS NULL AND case_id {IN_JSON_LIST} GROUP BY 1"""
    verdicts = dict(con.execute(query, [cases]).fetchall())
    for row in listing.rows:
        row.input = questions.get(row.case_id)
        # A skipped case may be asked about again, and must still be blind then.
        row.scored = None if row.passed is None else verdicts.get((row.case_id, row.metric, row.case_digest))
    return listing
