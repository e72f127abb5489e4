"""Weighted pass rates of the stored scores: in all, by period and by group."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import pairwise
from math import sqrt
from operator import sub
from typing import Any

from duckdb import DuckDBPyConnection

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Selection
from spanscore_collector.store.store import EVERYTHING
from spanscore_collector.store.tables import IN_JSON_LIST, json_list, scalar, timestamp
from spanscore_scorer.results.outcomes import ORIGINS
from spanscore_scorer.results.rates import Rate, StageCount, Totals
from spanscore_scorer.sampling.dimensions import check_dimension
from spanscore_scorer.statistics.drops import Shift, shift, shifts
from spanscore_scorer.statistics.weighted import Sums, pooled
from spanscore_scorer.trends.sums import sums_query


@dataclass(kw_only=True)
class Point(Totals):
    key: datetime | str | None
    """The start of the period, or the value of the group. None for a total, and for traces that have no value."""
    service: str | None
    """Whose version it is, if the groups are versions."""
    unknown_upstream: int
    """Cases whose application did not say at what rate it kept traces. They are weighted as if it kept all."""
    stored_cases: float
    """About how many stored cases the scored ones stand for."""
    at_best: Sums
    """The sums if all that was not checked had passed."""
    shift: Shift | None = None
    """Against the periods before it, the service's version before it, or all other groups."""

    def falls_short_of(self, stored: int) -> bool:
        """Whether the rate surely leaves out part of so many stored cases: they were in no sample, or have changed."""
        scored = self.checked + self.errors + self.no_evidence + self.not_applicable
        if not self.traffic:
            return False
        noise = 3 * sqrt(self.at_best.ww) / self.traffic if self.stored_cases > scored else 0
        return self.stored_cases * (1 + noise) < 0.99 * stored

    @property
    def dropped(self) -> bool:
        return self.shift is not None and self.shift.dropped


@dataclass
class Series:
    metric: str | None
    """None for whole cases."""
    method: str | None
    conversations: bool
    """Its cases are whole conversations, not single traces."""
    total: Point
    over_time: list[Point] = field(default_factory=list)
    """Oldest first. A period with no score is left out."""
    groups: list[Point] = field(default_factory=list)
    """In order of first appearance."""

    def rate(self, point: Point | None = None) -> Rate:
        """At one of its points, or in all."""
        return (point or self.total).as_rate(self.method, conversations=self.conversations)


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
    source: str = "rated_scores",
) -> Trends:
    """Rates are over what was checked. Stale scores, and the scores and traces of evaluation runs, are left out.

    `by` is a name that `dimension_sql` knows. A conversation is selected, dated and grouped by its first turn.
    Without `whole_cases`, which take half the time, there are no first stages either. `source` may name another view
    with the same columns.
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
    for part, metric, method, whole, bucket, label, _, counts, sums, at_best in con.execute(
        sums_query(condition, every, by, whole_cases=whole_cases, source=source), params
    ).fetchall():
        if part == "stage":
            stages.append(StageCount(ORIGINS[bucket - 1], whole, int(counts[0]), max(0, counts[1])))
        else:
            key, service = (timestamp(bucket * 1000), None) if part == "time" else label or (None, None)
            point = _point(metric, counts, Sums(*sums), Sums(*at_best), key=key, service=service)
            points[metric, method, whole][part].append(point)
    series = [Series(*about, parts["total"][0], parts["time"], parts["group"]) for about, parts in points.items()]
    for one in series:
        _find_shifts(one, len(series), by_version=by == "version")
    return Trends(series, sorted(stages, key=lambda count: -count.traffic), every, by)


def count_stored(con: DuckDBPyConnection, selection: Selection) -> int:
    """The settled cases of live traffic, which a rate should stand for."""
    from spanscore_scorer.sampling.population import Population  # it loads the engine, which a page does not need

    return int(scalar(con, *Population(replace(selection, settled_only=True)).size()))


def check_scored(con: DuckDBPyConnection, metrics: Sequence[str]) -> None:
    """For when nothing was found: raises if that is because a name is not among the metrics that have scores."""
    query = "SELECT DISTINCT metric FROM score_rows WHERE run_id IS NULL ORDER BY metric"
    scored = [metric for (metric,) in con.execute(query).fetchall()] if metrics else []
    if scored and (unknown := [metric for metric in metrics if metric not in scored]):
        raise SpanscoreError(f"no traffic is scored by {unknown[0]!r}; the metrics with scores are {', '.join(scored)}")


def _point(metric: str | None, counts: list[float | None], sums: Sums, at_best: Sums, **place: Any) -> Point:
    passed, failed, errors, no_evidence, not_applicable, unknown, stored, rarest = (count or 0 for count in counts)
    return Point(
        metric=metric,
        passed=int(passed),
        failed=int(failed),
        errors=int(errors),
        no_evidence=int(no_evidence),
        not_applicable=int(not_applicable),
        sums=_sound(sums, rarest) if passed or failed else Sums(),
        traffic=max(0.0, at_best.w),
        at_best=_sound(at_best, rarest),
        unknown_upstream=int(unknown),
        stored_cases=stored,
        **place,
    )


def _sound(sums: Sums, rarest: float) -> Sums:
    """An interval allows for one unseen case of typical weight. For whole cases that must be the weight of the most
    rarely sampled metric, which this brings about without moving the rate or its variance."""
    if sums.w <= 1e-9:  # weights below 0 can outweigh the rest among a handful of whole cases
        return Sums()
    rate, more = min(1.0, max(0.0, sums.y / sums.w)), max(0.0, rarest - sums.ww)
    return Sums(sums.w, rate * sums.w, sums.ww + more, sums.wy + rate * more, sums.yy + rate * rate * more)


def _find_shifts(series: Series, watched: int, *, by_version: bool) -> None:
    """A case that fails one metric stays checked while another metric is out, and one that would pass does not. So an
    outage lowers the rate of whole cases, and their drops are confirmed against `at_best`. So are those of a metric
    with errors, since a crash fails it even while its judge is out."""
    confirms = series.metric is None or series.total.errors > 0
    at_best = [point.at_best for point in series.over_time] if confirms else None
    over_time = shifts([point.sums for point in series.over_time], series=watched, at_best=at_best)
    for point, found in zip(series.over_time, over_time, strict=True):
        point.shift = found
    groups = [point for point in series.groups if point.sums.w]
    pairs = _successive_versions(groups) if by_version else _each_against_the_rest(groups)
    for before, before_at_best, point in pairs:
        best = (before_at_best, point.at_best) if confirms else None
        point.shift = shift(before, point.sums, comparisons=watched * len(pairs), at_best=best)


def _successive_versions(groups: Sequence[Point]) -> list[tuple[Sums, Sums, Point]]:
    of_service = defaultdict(list)
    for point in groups:
        if point.key is not None:
            of_service[point.service].append(point)
    return [(old.sums, old.at_best, new) for versions in of_service.values() for old, new in pairwise(versions)]


def _each_against_the_rest(groups: Sequence[Point]) -> list[tuple[Sums, Sums, Point]]:
    def less(whole: Sums, own: Sums) -> Sums:
        return Sums(*map(sub, whole, own))

    sums, at_best = pooled(point.sums for point in groups), pooled(point.at_best for point in groups)
    return [(less(sums, point.sums), less(at_best, point.at_best), point) for point in groups if len(groups) > 1]
