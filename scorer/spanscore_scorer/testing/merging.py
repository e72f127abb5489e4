"""Joins the one-golden runs of a test session, which may come from several processes, into one stored run.

Skipped and deselected tests are left out. The run is incomplete if the session stopped early, a worker died, a file
could not be collected, a failure ended a loop inside a test, or a test failed before it was scored. That holds for
tests that have the marker, or whose module imports `assert_test`. A session that should have scored something and did
not stores an empty run.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct, json, structs

from spanscore.paths import database_path
from spanscore_collector.case import case_digest, digest
from spanscore_collector.store import Store
from spanscore_collector.store.access.database import is_absent
from spanscore_scorer.gating.strictness import NOT_IN_ITS_TEST
from spanscore_scorer.result import Score
from spanscore_scorer.results.run_record import Attempt, MetricRecord
from spanscore_scorer.results.stored_runs import save_empty_run, save_run
from spanscore_scorer.runs.draft import git_state
from spanscore_scorer.runs.run import Run
from spanscore_scorer.runs.scoring import new_run_id


class _Part(Struct):
    database: str
    run: Run


def encode_part(database: Path, run: Run) -> str:
    return json.encode(_Part(str(database), run), enc_hook=str).decode()


def store_parts(parts: Mapping[str, Sequence[str]], *, name: str | None, missing: int) -> dict[str, Run]:
    """Takes the encoded runs of each test, and gives the run that was stored in each database.

    `missing` counts the tests that should have added to the run and did not, which makes it incomplete.
    """
    by_database: defaultdict[str, list[tuple[str, Run]]] = defaultdict(list)
    for test in sorted(parts):
        for encoded in parts[test]:
            part = json.decode(encoded, type=_Part)
            by_database[part.database].append((test, part.run))
    runs = {database: _merged(tests, name, missing) for database, tests in by_database.items()}
    for database, run in runs.items():
        save_run(Store(database, create=True), run)
    return runs


def store_empty_run(*, name: str | None, missing: int) -> None:
    """Stands for a session that scored nothing, so that a gate does not take an older run for its result."""
    if not is_absent(path := database_path(None)):
        now = datetime.now(UTC)
        save_empty_run(Store(path), run_id=new_run_id(now), name=name, started_at=now, planned=missing)


def _merged(tests: Sequence[tuple[str, Run]], name: str | None, missing: int) -> Run:
    runs = [run for _, run in tests]
    names = _metric_names(runs)
    # A metric that any test named counts as requested.
    records = sorted((record for run in runs for record in run.metrics.values()), key=lambda record: record.requested)
    metrics = {names[record.key]: record for record in records}
    calls: Counter[str] = Counter()
    attempts = []
    for test, run in tests:
        calls[test] += 1
        golden_id = test if calls[test] == 1 else f"{test}#{calls[test]}"
        attempts += [_attempt(attempt, golden_id, metrics, names) for attempt in run.attempts]
    started_at = min(run.started_at for run in runs)
    return Run(
        id=new_run_id(started_at),
        name=name,
        app=_joined(run.app for run in runs),
        started_at=started_at,
        finished_at=max(run.finished_at for run in runs),
        **git_state(),
        judge=_joined(run.judge for run in runs),
        metrics=metrics,
        repeats=max(run.repeats for run in runs),
        planned=len(attempts) + missing,
        attempts=tuple(attempts),
    )


def _metric_names(runs: Sequence[Run]) -> dict[str, str]:
    """By key. Where tests give one name to different settings, each gets a digest of those added.

    The judge's address is left out of that, since each worker may have a server of its own.
    """
    variants = {record.key: (name, _variant(record, run.judge)) for run in runs for name, record in run.metrics.items()}
    uses = Counter(name for name, _ in set(variants.values()))
    return {key: name if uses[name] == 1 else f"{name}.{variant}" for key, (name, variant) in variants.items()}


def _variant(record: MetricRecord, judge: str | None) -> str:
    made_of = record.key if record.method == "local" else [record.settings, judge]
    return digest(json.encode(made_of, order="sorted"))[:6]


def _attempt(
    attempt: Attempt, golden_id: str, metrics: Mapping[str, MetricRecord], names: Mapping[str, str]
) -> Attempt:
    # Scores are stored by case id, and ready-made cases in different tests may share one.
    case = attempt.case if attempt.trace_ids else structs.replace(attempt.case, id=f"{golden_id}/{attempt.repeat}")
    own = {names[score.metric_key]: score for score in attempt.scores}
    content = case_digest(case)
    scores = (
        structs.replace(own[name], metric=name, case_id=case.id)
        if name in own
        else Score(
            status="not_applicable",
            reason="Its test does not use this metric.",
            details=NOT_IN_ITS_TEST,
            case_id=case.id,
            case_digest=content,
            trace_id=case.trace_id,
            session_id=case.session_id,
            metric=name,
            method=record.method,
            metric_key=record.key,
            settings=record.settings,
        )
        for name, record in metrics.items()
    )
    return structs.replace(attempt, golden_id=golden_id, case=case, scores=tuple(scores))


def _joined(values: Iterable[str | None]) -> str | None:
    return ", ".join(sorted(set(filter(None, values)))) or None
