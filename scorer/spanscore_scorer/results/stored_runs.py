"""Keeps runs in the store, and reads them back."""

from datetime import datetime

from msgspec import json

from spanscore.errors import NotFound
from spanscore_collector.store import Store, tables
from spanscore_collector.store.read.cases import decode_case
from spanscore_scorer.datasets.stored import Database, open_store
from spanscore_scorer.results.outcomes import by_case
from spanscore_scorer.results.run_record import Attempt, MetricRecord, RunRecord
from spanscore_scorer.results.score_table import load_scores, save_scores

UNFINISHED = "-unfinished"
"""Ends the id of the empty run that stands for one under way."""
HAS_RESULTS = "metrics != '{}'"
"""A condition on `runs` that leaves out those of `save_empty_run`."""

# Fields of Run and of Attempt that are columns under the same name.
_RUN = (
    *("name", "app", "started_at", "finished_at", "git_commit", "git_dirty"),
    *("dataset", "dataset_version", "goldens_digest", "judge", "repeats"),
)
_ATTEMPT = ("golden_id", "repeat", "app_error", "fault", "stop_reason")
_STORED_OUTCOMES = {"crashed": "failed", "no_evidence": "not_applicable"}


def save_run(store: Store, run: RunRecord) -> None:
    """Saving it again, as both a client and a server on the same database do, changes nothing."""
    attempts, cases = run.attempts, [attempt.case for attempt in run.attempts]
    run_row = {
        **{name: getattr(run, name) for name in _RUN},
        "run_id": run.id,
        "metrics": json.encode(run.metrics).decode(),
        "attempts": run.planned,
        "passed": sum(attempt.passed for attempt in attempts),
    }
    attempt_columns = {
        **{name: [getattr(one, name) for one in attempts] for name in (*_ATTEMPT, "reason", "trace_ids")},
        "outcome": [_STORED_OUTCOMES.get(standing, standing) for standing in map(Attempt.standing, attempts)],
        **{name: [getattr(case, name) for case in cases] for name in ("input", "output", "trace_id", "session_id")},
        "run_id": [run.id] * len(attempts),
        "position": list(range(1, len(attempts) + 1)),
        "case_id": [case.id for case in cases],
        "stage": [fault.stage if (fault := attempt.first_fault) else None for attempt in attempts],
        "case_json": [json.encode(case).decode() for case in cases],
    }
    with store.write() as con:
        con.execute("DELETE FROM runs WHERE run_id = ?", [run.id + UNFINISHED])
        if tables.scalar(con, "SELECT count(*) FROM runs WHERE run_id = ?", [run.id]):
            return
        tables.insert_rows(con, "runs", [list(run_row.values())], columns=list(run_row))
        tables.insert(con, "attempts", attempt_columns)
        save_scores(con, cases, run.scores, run_id=run.id)


def save_empty_run(store: Store, *, run_id: str, name: str | None, started_at: datetime, planned: int) -> None:
    """It passes no gate, and keeps an older run from being taken for the latest."""
    row = {
        "run_id": run_id,
        "name": name,
        "started_at": started_at,
        "finished_at": started_at,
        "metrics": "{}",
        "repeats": 1,
        "attempts": planned,
        "passed": 0,
    }
    with store.write() as con:
        con.execute(f"INSERT INTO runs ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", list(row.values()))


def load_record(reference: str = "latest", *, db: Database = None) -> RunRecord:
    """By id, by name (the newest of that name) or "latest"."""
    store = open_store(db)
    with store.read() as con:
        found = con.execute(
            f"SELECT run_id, metrics, attempts, {', '.join(_RUN)} FROM runs "
            "WHERE $1 IN (run_id, name, 'latest') ORDER BY started_at DESC LIMIT 1",
            [reference],
        ).fetchall()
        if not found:
            raise NotFound(f"no run {reference!r} in {store.path}; `spanscore sql 'from runs'` lists them")
        [(run_id, metrics, planned, *fields)] = found
        query = f"SELECT case_json, {', '.join(_ATTEMPT)} FROM attempts WHERE run_id = ? ORDER BY position"
        rows = con.execute(query, [run_id]).fetchall()
        scores = by_case(load_scores(con, "run_id = ? ORDER BY rowid", [run_id]))
    attempts = []
    for encoded, *values in rows:
        case = decode_case(encoded)
        attempts.append(Attempt(case=case, scores=tuple(scores[case.id]), **dict(zip(_ATTEMPT, values, strict=True))))
    return RunRecord(
        id=run_id,
        metrics=json.decode(metrics, type=dict[str, MetricRecord]),
        planned=planned,
        attempts=tuple(attempts),
        **dict(zip(_RUN, fields, strict=True)),
    )


def newest_other_run(store: Store, reference: str, run: RunRecord) -> str | None:
    """The id of the newest finished run but this one that has the id or name; for "latest", of the one before it."""
    query = (
        f"SELECT arg_max(run_id, started_at) FROM runs WHERE run_id != $2 AND {HAS_RESULTS} "
        "AND ($1 IN (run_id, name) OR ($1 = 'latest' AND started_at <= $3))"
    )
    with store.read(drain=False) as con:
        found: str | None = tables.scalar(con, query, [reference, run.id, run.started_at])
    return found
