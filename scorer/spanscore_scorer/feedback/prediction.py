"""How well each metric foresees a thumbs-down, among the cases that have both a score and a user's verdict."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from math import exp, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore_collector.store import Selection
from spanscore_collector.store.store import EVERYTHING
from spanscore_scorer.statistics.intervals import Estimate, share

# A case is disliked if any verdict on it, or on any of its turns, is a thumbs-down.
_COUNTS = """
    WITH
    verdicts AS MATERIALIZED (SELECT trace_id, session_id, positive FROM feedback WHERE positive IS NOT NULL),
    of_cases AS (
        SELECT trace_id AS case_id, false AS conversation, bool_and(positive) AS liked FROM verdicts GROUP BY trace_id
        UNION ALL
        SELECT session_id, true, bool_and(positive) FROM verdicts GROUP BY session_id
    )
    SELECT metric, method, conversation, score, passed, count(*) FILTER (NOT liked), count(*) FILTER (liked)
    FROM (SELECT case_id, conversation, metric, method FROM fresh_scores AS traces WHERE {condition} AND NOT crashed)
    JOIN of_cases USING (case_id, conversation)
    JOIN (SELECT case_id, metric, method, score, passed FROM score_rows WHERE run_id IS NULL AND status = 'scored')
        USING (case_id, metric, method)
    GROUP BY ALL ORDER BY ALL
"""


class Predictor(NamedTuple):
    """Each figure is None if the cases cannot give it."""

    metric: str
    method: str
    conversations: bool
    thumbs_up: int
    thumbs_down: int
    auroc: Estimate | None
    """The chance that a disliked case scores lower than a liked one: 0.5 for a metric that knows nothing."""
    caught: Estimate | None
    """The share of thumbs-down that the metric failed."""
    down_if_failed: Estimate | None
    down_if_passed: Estimate | None
    """The share of thumbs-down among the cases that it failed, and among those that it passed."""


class _Cell(NamedTuple):
    score: float
    passed: bool
    down: int
    up: int


def predictors(
    con: DuckDBPyConnection, selection: Selection = EVERYTHING, *, until: datetime | None = None
) -> list[Predictor]:
    """The best first. The figures are not weighted, and say nothing of users who gave no verdict."""
    condition, params = selection.sql()
    if until:
        condition, params = f"{condition} AND start_time < ?", [*params, until]
    cells = defaultdict(list)
    for metric, method, whole, *cell in con.execute(_COUNTS.format(condition=condition), params).fetchall():
        cells[metric, method, whole].append(_Cell(*cell))
    found = [_predictor(*about, some) for about, some in cells.items()]
    return sorted(found, key=lambda one: -one.auroc.value if one.auroc else 0)


def _predictor(metric: str, method: str, conversations: bool, cells: Sequence[_Cell]) -> Predictor:
    down, up = sum(cell.down for cell in cells), sum(cell.up for cell in cells)
    failed = [cell for cell in cells if not cell.passed]
    caught, alarms = sum(cell.down for cell in failed), sum(cell.up for cell in failed)
    shares = share(caught, down), share(caught, caught + alarms), share(down - caught, down + up - caught - alarms)
    return Predictor(metric, method, conversations, up, down, _auroc(cells, down, up) if down and up else None, *shares)


def _auroc(cells: Sequence[_Cell], down: int, up: int) -> Estimate:
    """DeLong's interval on the log odds, after two supposed cases of each kind, one at each end of the scores.

    Those keep a handful of cases that happen to part cleanly from looking certain.
    """
    by_score: defaultdict[float, list[float]] = defaultdict(lambda: [0, 0])
    for cell in cells:
        by_score[cell.score][0] += cell.down
        by_score[cell.score][1] += cell.up
    counts = [by_score[score] for score in sorted(by_score)]
    value, _ = _delong(counts, down, up)
    centre, variance = _delong([[1, 1], *counts, [1, 1]], down + 2, up + 2)
    reach = NormalDist().inv_cdf(0.975) * sqrt(variance) / (centre * (1 - centre))
    low, high = (1 / (1 + exp(log(1 / centre - 1) + side * reach)) for side in (1, -1))
    return Estimate(value, min(low, value), max(high, value))


def _delong(counts: Sequence[Sequence[float]], down: int, up: int) -> tuple[float, float]:
    """The area and its variance, from the thumbs-down and thumbs-up at each score in rising order."""
    downs_below = ups_below = area = down_squares = up_squares = 0.0
    for downs, ups in counts:
        ups_above = 1 - (ups_below + ups / 2) / up
        area += downs * ups_above / down
        down_squares += downs * ups_above**2 / down
        up_squares += ups * ((downs_below + downs / 2) / down) ** 2 / up
        downs_below, ups_below = downs_below + downs, ups_below + ups
    return area, max(0.0, (down_squares - area**2) / down + (up_squares - area**2) / up)
