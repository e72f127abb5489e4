"""The rate at which people would pass the traffic: a metric's rate, corrected by labels on a random sample."""

from collections.abc import Sequence
from math import ceil, inf, sqrt
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore_scorer.labelling.labels import VERDICTS
from spanscore_scorer.labelling.queue import PLACE, Pool
from spanscore_scorer.statistics.correction import Labelled, corrected_rate
from spanscore_scorer.statistics.intervals import Estimate
from spanscore_scorer.statistics.weighted import Sums, weighted_rate

_CHANCE = "coalesce(inclusion_probability, sample_rate)"
_SAMPLE = f"""
    SELECT case_id, coalesce(passed, false), person, chance, session_id, queued IS NOT NULL
    FROM (
        SELECT case_id, metric, passed, {_CHANCE} AS chance, session_id FROM scores
        WHERE {{}} ORDER BY {PLACE} LIMIT ?
    )
    LEFT JOIN (FROM ({VERDICTS}) WHERE queued OR declared) USING (case_id, metric)
    ORDER BY {PLACE}
"""
_SUMS = f"""
    SELECT sum(w), sum(y), sum(w * w), sum(w * y), sum(y * y), bool_and(known) FROM (
        SELECT
            sum(1 / {_CHANCE}) AS w,
            sum(coalesce(passed, false)::INT / {_CHANCE}) AS y,
            bool_and(inclusion_probability IS NOT NULL) AS known
        FROM scores WHERE {{}} GROUP BY coalesce(session_id, case_id)
    )
"""
_DECLARED = "case_id IN (SELECT case_id FROM label_rows WHERE metric = ? AND chosen = 'random')"


class Corrected(NamedTuple):
    rate: Estimate | None
    """None while more of the sample is unanswered than answered."""
    uncorrected: Estimate
    """The metric's own rate, over the same traffic."""
    labels: int
    unanswered: int
    """Cases of the sample that were skipped, disputed, changed, or scored after the labelling. The interval holds
    whatever people would say about them."""
    weighted: bool
    """False if the rate at which an application kept its traces is unknown: the rates are then of the stored ones."""


class _Drawn(NamedTuple):
    case_id: str
    judge: bool
    person: bool | None
    probability: float
    session_id: str | None
    asked: bool


def corrected_rate_of(con: DuckDBPyConnection, pool: Pool) -> Corrected | None:
    """None, and quickly, unless the metric has random labels. The pool must name a method."""
    [(queued, declared)] = con.execute(
        "SELECT count(*) FILTER (chosen = 'queue'), count(*) FILTER (chosen = 'random') "
        "FROM label_rows WHERE metric = ?",
        [pool.metric],
    ).fetchall()
    if not queued and not declared:
        return None
    condition, params = pool.sql()
    [(*totals, weighted)] = con.execute(_SUMS.format(condition), params).fetchall()
    if totals[0] is None or (uncorrected := weighted_rate(sums := Sums(*totals))) is None:
        return None
    head = _answered_head(_draw(con, condition, params, 2 * (queued + declared))) if queued else []
    own = _declared_sample(con, pool, declared) if declared else []
    both = list({case.case_id: case for case in [*head, *own]}.values())
    sample = min(both, head, own, key=lambda cases: _vagueness(_answered(cases), len(cases)))
    labels, unanswered = _answered(sample), len(sample) - _answered(sample)
    return Corrected(
        _estimate(sums, sample) if labels >= unanswered else None, uncorrected, labels, unanswered, weighted
    )


def _draw(con: DuckDBPyConnection, condition: str, params: Sequence[object], count: int) -> list[_Drawn]:
    return [_Drawn(*row) for row in con.execute(_SAMPLE.format(condition), [*params, count]).fetchall()]


def _answered_head(queue: list[_Drawn]) -> list[_Drawn]:
    """Every head of the queue is a random sample. This one ends before a case that nobody was asked about.

    It may pass over some such cases, which came later, but cannot stop short to leave out skipped ones.
    """
    best, answered = (inf, 0), 0
    for size, case in enumerate(queue, 1):
        answered += case.person is not None
        if size == len(queue) or not queue[size].asked:
            best = min(best, (_vagueness(answered, size), size))
    return queue[: best[1]]


def _declared_sample(con: DuckDBPyConnection, pool: Pool, most: int) -> list[_Drawn]:
    """Someone's own sample cannot speak for later traffic, so cases from that are added in proportion."""
    condition, params = pool.sql()
    sample = _draw(con, f"{condition} AND {_DECLARED}", [*params, pool.metric], most)
    is_later = "start_time > (SELECT max(labelled_at) FROM label_rows WHERE metric = ? AND chosen = 'random')"
    [(later, total)] = con.execute(
        f"SELECT count(*) FILTER ({is_later}), count(*) FROM scores WHERE {condition}", [pool.metric, *params]
    ).fetchall()
    if later and sample:
        due = min(ceil(len(sample) * later / max(1, total - later)), 2 * len(sample))
        sample += _draw(con, f"{condition} AND {is_later}", [*params, pool.metric], due)
    return sample


def _answered(sample: Sequence[_Drawn]) -> int:
    return sum(case.person is not None for case in sample)


def _vagueness(answered: int, size: int) -> float:
    """About the width of the interval that such a sample gives."""
    return 2 / sqrt(answered) + 1 - answered / size if answered else inf


def _estimate(sums: Sums, sample: Sequence[_Drawn]) -> Estimate | None:
    def supposing(unanswered: bool | None) -> Estimate | None:
        verdicts = ((case, unanswered if case.person is None else case.person) for case in sample)
        labels = [
            Labelled(case.judge, person, case.probability, case.session_id)
            for case, person in verdicts
            if person is not None
        ]
        return corrected_rate(sums, labels)

    plain, worst, best = supposing(None), supposing(False), supposing(True)
    if not (plain and worst and best):
        return None
    return Estimate(plain.value, min(plain.low, worst.low), max(plain.high, best.high))
