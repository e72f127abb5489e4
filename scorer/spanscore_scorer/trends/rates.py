"""Weighted pass rates of the stored scores: in all, by period and by group."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Selection
from spanscore_collector.store.store import EVERYTHING
from spanscore_collector.store.tables import IN_JSON_LIST, json_list, timestamp
from spanscore_scorer.result import STAGES, Stage
from spanscore_scorer.sampling.dimensions import check_dimension
from spanscore_scorer.statistics.drops import Shift, shift, shifts
from spanscore_scorer.statistics.intervals import Estimate
from spanscore_scorer.statistics.weighted import Sums, pooled, weighted_rate
from spanscore_scorer.trends.sums import sums_query


@dataclass
class Point:
    key: datetime | str | None
    """The start of the period, or the value of the group. None for a total, and for traces that have no value."""
    passed: int
    failed: int
    errors: int
    not_applicable: int
    unknown_upstream: int
    """Cases whose application did not say at what rate it kept traces. They are weighted as if it kept all."""
    stored_cases: float
    """About how many stored cases the scored ones stand for."""
    sums: Sums
    shift: Shift | None = None
    """Against the periods before it, the version before it, or all other groups."""

    @cached_property
    def estimate(self) -> Estimate | None:
        """None if the metric applied to nothing."""
        return weighted_rate(self.sums)

    def falls_short_of(self, stored: int) -> bool:
        """Whether the rate surely leaves out part of so many stored cases: they were in no sample, or have changed."""
        scored = self.passed + self.failed + self.errors + self.not_applicable
        if not self.sums.w:
            return False
        noise = 3 * sqrt(self.sums.ww) / self.sums.w if self.stored_cases > scored else 0
        return self.stored_cases * (1 + noise) < 0.99 * stored

    @property
    def dropped(self) -> bool:
        return self.shift is not None and self.shift.dropped


@dataclass
class Series:
    metric: str | None
    """None for whole cases, which pass if every metric that applied passed."""
    method: str | None
    conversations: bool
    """Its cases are whole conversations, not single traces."""
    total: Point
    over_time: list[Point] = field(default_factory=list)
    """Oldest first. A period with no score is left out."""
    groups: list[Point] = field(default_factory=list)
    """In order of first appearance."""


class StageCount(NamedTuple):
    stage: Stage | None
    conversations: bool
    cases: int
    traffic: float
    """How many failed cases those stand for."""


@dataclass
class Trends:
    series: list[Series]
    """By metric and method, and then those of whole cases."""
    first_stages: list[StageCount]
    """Failed cases by their first faulty stage, the most frequent first."""
    every: timedelta | None
    by: str | None


def read_trends(
    con: DuckDBPyConnection,
    selection: Selection = EVERYTHING,
    *,
    until: datetime | None = None,
    every: timedelta | None = None,
    by: str | None = None,
    metrics: Sequence[str] = (),
    whole_cases: bool = True,
) -> Trends:
    """Errors count as not passed. Stale scores, and the scores and traces of evaluation runs, are left out.

    `by` is a name that `dimension_sql` knows. A conversation is selected, dated and grouped by its first turn.
    Without `whole_cases`, which take half the time, there are no first stages either.
    """
    if every is not None and every < timedelta(seconds=1):
        raise SpanscoreError("a trend's period is a second or longer")
    if by:
        check_dimension(con, by)
    condition, params = selection.sql()
    if until:
        condition, params = f"{condition} AND start_time < ?", [*params, until]
    if metrics:
        condition, params = f"{condition} AND metric {IN_JSON_LIST}", [*params, json_list(metrics)]
    points: dict[tuple[str | None, str | None, bool], dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    stages = []
    for part, metric, method, whole, bucket, label, _, counts, sums in con.execute(
        sums_query(condition, every, by, whole_cases=whole_cases), params
    ).fetchall():
        if part == "stage":
            stages.append(StageCount(dict(enumerate(STAGES, 1)).get(bucket), whole, int(counts[0]), max(0, counts[1])))
        else:
            key = timestamp(bucket * 1000) if part == "time" else label
            points[metric, method, whole][part].append(_point(key, counts, Sums(*sums)))
    series = [Series(*about, parts["total"][0], parts["time"], parts["group"]) for about, parts in points.items()]
    for one in series:
        _find_shifts(one, len(series), ordered=by == "version")
    return Trends(series, sorted(stages, key=lambda count: -count.traffic), every, by)


def check_scored(con: DuckDBPyConnection, metrics: Sequence[str]) -> None:
    """For when nothing was found: raises if that is because a name is not among the metrics that have scores."""
    query = "SELECT DISTINCT metric FROM score_rows WHERE run_id IS NULL ORDER BY metric"
    scored = [metric for (metric,) in con.execute(query).fetchall()] if metrics else []
    if scored and (unknown := [metric for metric in metrics if metric not in scored]):
        raise SpanscoreError(f"no traffic is scored by {unknown[0]!r}; the metrics with scores are {', '.join(scored)}")


def _point(key: datetime | str | None, counts: list[float | None], sums: Sums) -> Point:
    passed, failed, errors, not_applicable, unknown, stored, rarest = (count or 0 for count in counts)
    # An interval allows for one unseen case of typical weight. For whole cases that must be the weight of the most
    # rarely sampled metric, which this brings about without moving the rate or its variance.
    if sums.w <= 0:  # weights below 0 can outweigh the rest among a handful of whole cases
        sums = Sums()
    else:
        rate, more = min(1.0, max(0.0, sums.y / sums.w)), max(0.0, rarest - sums.ww)
        sums = Sums(sums.w, rate * sums.w, sums.ww + more, sums.wy + rate * more, sums.yy + rate * rate * more)
    return Point(key, int(passed), int(failed), int(errors), int(not_applicable), int(unknown), stored, sums)


def _find_shifts(series: Series, watched: int, *, ordered: bool) -> None:
    over_time = shifts([point.sums for point in series.over_time], series=watched)
    for point, found in zip(series.over_time, over_time, strict=True):
        point.shift = found
    groups = [point for point in series.groups if point.sums.w]
    if ordered:
        versions = [point for point in groups if point.key is not None]
        for before, after in pairwise(versions):
            after.shift = shift(before.sums, after.sums, comparisons=watched * (len(versions) - 1))
    elif len(groups) > 1:
        everything = pooled(point.sums for point in groups)
        for point in groups:
            others = Sums(*(whole - own for whole, own in zip(everything, point.sums, strict=True)))
            point.shift = shift(others, point.sums, comparisons=watched * len(groups))
