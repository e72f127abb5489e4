"""A check is the calibration of one metric, by one method, with one judge and one set of settings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore_collector.case import Case
from spanscore_collector.store import Selection
from spanscore_collector.store.store import EVERYTHING
from spanscore_scorer.labelling.calibration import Calibration, Pair, calibrate
from spanscore_scorer.labelling.corrected import Corrected, corrected_rates
from spanscore_scorer.labelling.labels import VERDICTS
from spanscore_scorer.result import Score

_FRESH = "run_id IS NULL AND NOT stale"
_LABELLED_SCORES = f"""
    WITH labelled AS MATERIALIZED (
        SELECT * FROM (FROM scores WHERE case_id IN (SELECT case_id FROM label_rows) AND {{}})
        JOIN (FROM ({VERDICTS}) WHERE person IS NOT NULL) USING (case_id, metric)
    ), answers AS (
        SELECT trace_id, session_id, length(output) AS characters FROM traces
        WHERE trace_id IN (SELECT trace_id FROM labelled)
            OR session_id IN (SELECT case_id FROM labelled WHERE trace_id IS NULL)
    )
    SELECT
        metric, method, judge_model, metric_key, trace_id IS NULL, settings,
        person, passed, score, coalesce(characters, 0), case_id, labelled_at, queued OR declared, reason
    FROM labelled LEFT JOIN (
        SELECT trace_id AS case_id, characters FROM answers
        UNION ALL SELECT session_id, sum(characters) FROM answers WHERE session_id <> trace_id GROUP BY session_id
    ) USING (case_id)
    ORDER BY metric, method, judge_model, metric_key, 5
"""


class Subject(NamedTuple):
    metric: str
    method: str
    judge_model: str | None
    metric_key: str
    conversations: bool = False


@dataclass(frozen=True)
class Check:
    subject: Subject
    settings: dict[str, Any]
    pairs: Sequence[Pair] = field(repr=False)
    calibration: Calibration
    corrected: Corrected | None = None


class Unused(NamedTuple):
    """How many labelled cases no check could use, counting a case once for each metric."""

    changed: int
    undecided: int
    """Skipped, or the labellers are tied."""
    unscored: int


def check_store(
    con: DuckDBPyConnection, metrics: Sequence[str] = (), selection: Selection = EVERYTHING, *, correct: bool = True
) -> list[Check]:
    """Compares the stored labels with the stored scores, for the metrics named or else all. Saves nothing.

    Without `correct` there is no corrected rate, which reads every score of its metric.
    """
    condition, params = _scores_in(selection)
    pairs: defaultdict[Subject, list[Pair]] = defaultdict(list)
    settings = {}
    for row in con.execute(_LABELLED_SCORES.format(condition), params).fetchall():
        subject = Subject(*row[:5])
        if not metrics or subject.metric in metrics:
            settings[subject] = row[5]
            pairs[subject].append(Pair(*row[6:]))
    rates = corrected_rates(con, selection, metrics={subject.metric for subject in pairs}) if pairs and correct else {}
    checks = []
    for subject, own in pairs.items():
        corrected = rates.get((subject.metric, subject.method, subject.conversations))
        checks.append(Check(subject, json.decode(settings[subject]), own, calibrate(own), corrected))
    return checks


def _scores_in(selection: Selection) -> tuple[str, list[object]]:
    """A condition on `scores` for the fresh ones of the selected traces, and of the sessions that have one."""
    if selection == EVERYTHING:
        return _FRESH, []
    condition, params = selection.sql()
    return f"{_FRESH} AND case_id IN (SELECT unnest([trace_id, session_id]) FROM traces WHERE {condition})", params


def count_unused(con: DuckDBPyConnection, metrics: Sequence[str] = ()) -> Unused:
    query = f"""
        SELECT
            count(*) FILTER (changed),
            count(*) FILTER (person IS NULL AND NOT changed),
            count(*) FILTER (person IS NOT NULL AND scored IS NULL)
        FROM ({VERDICTS}) LEFT JOIN (
            SELECT DISTINCT case_id, metric, true AS scored FROM scores
            WHERE case_id IN (SELECT case_id FROM label_rows) AND {_FRESH}
        ) USING (case_id, metric)
        WHERE len($1::VARCHAR[]) = 0 OR list_contains($1::VARCHAR[], metric)
    """
    return Unused(*con.execute(query, [list(metrics)]).fetchall()[0])


def check_scores(cases: Sequence[Case], scores: Sequence[Score], verdicts: Mapping[str, bool]) -> list[Check]:
    """Needs no store. `verdicts` are people's, by case id; a case without one is left out."""
    lengths = {case.id: sum(len(turn.output or "") for turn in case.turns or (case,)) for case in cases}
    pairs: defaultdict[Subject, list[Pair]] = defaultdict(list)
    settings = {}
    for score in scores:
        if (person := verdicts.get(score.case_id)) is not None:
            subject = Subject(score.metric, score.method, score.judge_model, score.metric_key)
            settings[subject] = score.settings
            pair = Pair(person, score.passed, score.score, lengths[score.case_id], score.case_id, reason=score.reason)
            pairs[subject].append(pair)
    return [Check(subject, settings[subject], own, calibrate(own)) for subject, own in pairs.items()]
