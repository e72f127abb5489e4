"""The rate at which people would pass the traffic: a metric's rate, corrected by labels on a random sample."""

from collections.abc import Collection, Sequence
from math import ceil, inf, sqrt
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore_collector.store import Selection
from spanscore_collector.store.store import EVERYTHING
from spanscore_scorer.labelling.labels import VERDICTS
from spanscore_scorer.labelling.queue import PLACE, Pool
from spanscore_scorer.statistics.correction import Labelled, corrected_rate
from spanscore_scorer.statistics.intervals import Estimate
from spanscore_scorer.statistics.weighted import Sums
from spanscore_scorer.trends.rates import Trends, read_trends

# A crash is a failure that nobody need be asked about.
# The scores are fresh, so a label is stale if it is about other content. The view `labels` would read every trace.
_SAMPLE = f"""
    WITH
    head AS MATERIALIZED (
        SELECT case_id, metric, standing, crashed, weight, session_id, scored_digest {{}} ORDER BY {PLACE} LIMIT ?
    ),
    labels AS (SELECT l.*, case_digest <> scored_digest AS stale FROM label_rows l JOIN head USING (case_id, metric))
    SELECT case_id, standing = 1, person AND NOT crashed, 1 / weight, session_id, crashed OR queued IS NOT NULL, crashed
    FROM head LEFT JOIN (FROM ({VERDICTS}) WHERE queued OR declared) USING (case_id, metric)
    ORDER BY {PLACE}
"""
_RANDOM_LABELS = """
    SELECT metric, count(*) FILTER (chosen = 'queue'), count(*) FILTER (chosen = 'random')
    FROM label_rows WHERE chosen <> 'picked' GROUP BY metric
"""
_DECLARED = "case_id IN (SELECT case_id FROM label_rows WHERE metric = ? AND chosen = 'random')"

SeriesKey = tuple[str, str, bool]
"""A metric, its method, and whether the cases are whole conversations."""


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
    crashed: bool


def corrected_rates(
    con: DuckDBPyConnection,
    selection: Selection = EVERYTHING,
    *,
    metrics: Collection[str] = (),
    trends: Trends | None = None,
) -> dict[SeriesKey, Corrected]:
    """For the metrics, of those named or else of all, that have random labels. `trends` saves reading them again.

    A rate is of all the metric's scores by one method, whatever their settings: each case has the weight of all the
    samples drawn so far, so those that a new judge has scored again are no fair sample on their own.
    """
    counts = {metric: labels for metric, *labels in con.execute(_RANDOM_LABELS).fetchall()}
    if not (labelled := [metric for metric in counts if metric in metrics or not metrics]):
        return {}
    found = {}
    for series in (trends or read_trends(con, selection, metrics=labelled, whole_cases=False)).series:
        metric, method, total = series.metric, series.method, series.total
        if metric and method and metric in labelled and total.estimate:
            pool = Pool(metric=metric, method=method, conversations=series.conversations, selection=selection)
            sample = _best_sample(con, pool, *counts[metric])
            labels, unanswered = (
                _answered(sample) - sum(case.crashed for case in sample),
                len(sample) - _answered(sample),
            )
            rate = _estimate(total.sums, sample) if labels >= max(1, unanswered) else None
            corrected = Corrected(rate, total.estimate, labels, unanswered, weighted=not total.unknown_upstream)
            found[metric, method, series.conversations] = corrected
    return found


def _best_sample(con: DuckDBPyConnection, pool: Pool, queued: int, declared: int) -> list[_Drawn]:
    head = _answered_head(_draw(con, *pool.rows(), 2 * (queued + declared))) if queued else []
    own = _declared_sample(con, pool, declared) if declared else []
    both = list({case.case_id: case for case in [*head, *own]}.values())
    return min(both, head, own, key=lambda cases: _vagueness(_answered(cases), len(cases)))


def _draw(con: DuckDBPyConnection, rows: str, params: Sequence[object], count: int) -> list[_Drawn]:
    return [_Drawn(*row) for row in con.execute(_SAMPLE.format(rows), [*params, count]).fetchall()]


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
    rows, params = pool.rows()
    sample = _draw(con, f"{rows} AND {_DECLARED}", [*params, pool.metric], most)
    is_later = "start_time > (SELECT max(labelled_at) FROM label_rows WHERE metric = ? AND chosen = 'random')"
    [(later, total)] = con.execute(
        f"SELECT count(*) FILTER ({is_later}), count(*) {rows}", [pool.metric, *params]
    ).fetchall()
    if later and sample:
        due = min(ceil(len(sample) * later / max(1, total - later)), 2 * len(sample))
        sample += _draw(con, f"{rows} AND {is_later}", [*params, pool.metric], due)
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
