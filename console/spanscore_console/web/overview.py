"""Production in one page: traffic, errors, latency, cost, pass rates, and where failures start."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from types import SimpleNamespace
from typing import Any, NamedTuple

from msgspec import json, structs

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case
from spanscore_collector.store import Connection, Store
from spanscore_console.web import charts
from spanscore_console.web.causes import causes_in
from spanscore_console.web.charts import Chart
from spanscore_console.web.filters import Filters, read_filters
from spanscore_console.web.formats import bounds, compact, count, duration, money, percent, round_money
from spanscore_console.web.params import Params
from spanscore_console.web.rendering import Page
from spanscore_console.web.window import Window, find_window
from spanscore_scorer.browse import (
    conversation_scores,
    find_conversations,
    find_traces,
    has_feedback,
    has_runs,
    locate,
    read_case,
    trace_scores,
    traffic_by_period,
)
from spanscore_scorer.feedback import FEEDBACK_METHOD, feedback_trends
from spanscore_scorer.result import Score
from spanscore_scorer.results import Fault, crash_of, first_fault
from spanscore_scorer.trends import Point, Series, read_trends
from spanscore_scorer.wording import counted

FAILURES_IN_A_REPORT = 25
MOST_VERSIONS = 8


class RateCard(NamedTuple):
    series: Series
    chart: Chart

    @property
    def is_feedback(self) -> bool:
        return self.series.method == FEEDBACK_METHOD

    @property
    def title(self) -> str:
        name = str(self.series.metric)
        return "Feedback" + f": {name.partition(':')[2]}" * (name != "feedback:user") if self.is_feedback else name

    def about(self, outcome: str | None = None) -> dict[str, Any]:
        """The filters that give its cases, or those of them that have an outcome."""
        series = self.series
        if self.is_feedback:
            verdict = {"failed": "down", "passed": "up"}.get(outcome or "", "either")
            return {"feedback": verdict, "feedback_name": str(series.metric).partition(":")[2]}
        scores = {"metric": series.metric, "method": series.method, "rated": "yes", "outcome": outcome}
        return {"conversations": series.conversations, **scores}


class Failure(NamedTuple):
    start_time: datetime
    case: Case
    scores: list[Score]

    @property
    def fault(self) -> Fault:
        return first_fault(self.scores, crash_of(self.case)) or Fault("application")


def page(store: Store, params: Params) -> Page:
    with store.read() as con:
        asked = read_filters(con, params)
        if not (window := find_window(con, asked)):
            quoted_path = json.encode(str(store.path)).decode()
            return Page("welcome.html", {"has_runs": has_runs(con), "quoted_path": quoted_path})
        values = _overview(con, window)
    return Page("overview.html", {**values, "asked": asked, "found": causes_in(store, asked, window, wait=False)})


def window_report(store: Store, asked: Filters) -> Page:
    """The overview with its latest failures in full, since a report cannot link to them."""
    with store.read() as con:
        if not (window := find_window(con, asked)):
            raise SpanscoreError(f"{store.path} has no production traffic to report on; name a run instead")
        failed = structs.replace(window.filters, outcome="failed", scored="whole")
        found = [(row.start_time, row.trace_id, False) for row in find_traces(con, failed).rows]
        found += [(row.start_time, row.session_id, True) for row in find_conversations(con, failed).rows]
        latest = [_failure(con, *one) for one in sorted(found, reverse=True)[:FAILURES_IN_A_REPORT]]
        values = {**_overview(con, window), "asked": asked, "latest_failures": latest}
    return Page("overview.html", {**values, "found": causes_in(store, asked, window, wait=True)})


def _failure(con: Connection, start_time: datetime, case_id: str, is_conversation: bool) -> Failure:
    if is_conversation:
        scores = conversation_scores(con, case_id).fresh
    else:
        scores = [score for score in trace_scores(con, locate(con, case_id)).fresh if score.trace_id]
    return Failure(start_time, read_case(con, case_id, is_conversation=is_conversation), scores)


def _overview(con: Connection, window: Window) -> dict[str, Any]:
    by = "version" if len(window.versions) > 1 and not window.filters.version else None
    selection, width = window.filters.selection, window.buckets.width
    trends = read_trends(con, selection, until=window.end, every=width, by=by)
    said = feedback_trends(con, selection, until=window.end, every=width, by=by).series if has_feedback(con) else []
    cards = [_rate_card(window, series) for series in trends.series if series.metric]
    return {
        **_traffic(con, window),
        "window": window,
        "cards": [card for card in cards if card.series.total.traffic],
        "feedback": (feedback := [_rate_card(window, series) for series in said]),
        "unused": [card for card in cards if not card.series.total.traffic],
        "whole": [series for series in trends.series if not series.metric],
        "stages": trends.first_stages,
        "versions": _versions(cards + feedback),
        "stale": 0 if cards else find_traces(con, structs.replace(window.filters, outcome="stale")).total,
    }


def _versions(cards: list[RateCard]) -> dict[str | None, list[object]]:
    """For each service that has several, the newest first."""
    of_service: defaultdict[str | None, dict[object, None]] = defaultdict(dict)
    for card in sorted(cards, key=lambda card: -len(card.series.groups)):
        for point in card.series.groups:
            if point.key is not None:
                of_service[point.service][point.key] = None
    return {service: [*reversed(keys)][:MOST_VERSIONS] for service, keys in of_service.items() if len(keys) > 1}


def _traffic(con: Connection, window: Window) -> dict[str, Any]:
    buckets = window.buckets
    total, rows = traffic_by_period(con, window.filters, buckets.starts[0], buckets.width)

    def chart(
        fields: dict[str, str],
        says: Callable[[SimpleNamespace], str],
        show: Callable[[float], str],
        **narrowed: str,
    ) -> Chart:
        positions = range(len(buckets.starts))
        values = {style: [getattr(rows.get(at), field, None) for at in positions] for style, field in fields.items()}
        columns = [window.column(buckets.starts[at], says(rows[at]), **narrowed) for at in sorted(rows)]
        return charts.amounts(buckets, values, columns, show=show, bars=len(fields) == 1)

    return {
        "total": total,
        "traffic": chart({"main": "traces"}, lambda row: counted(row.traces, "trace"), compact),
        "errors": chart(
            {"errors": "errors"}, lambda row: f"{count(row.errors)} of {count(row.traces)}", compact, status="error"
        ),
        "latency": chart(
            {"second": "slow", "main": "median"},
            lambda row: f"p50 {duration(row.median)}, p95 {duration(row.slow)}",
            lambda ms: f"{ms / 1000:g} s" if ms >= 1000 else f"{ms:g} ms",
            sort="slowest",
        ),
        "cost": chart({"main": "cost"}, lambda row: money(row.cost), round_money, sort="costliest"),
    }


def _rate_card(window: Window, series: Series) -> RateCard:
    points: dict[object, Point] = {point.key: point for point in series.over_time}
    estimates = [points[start].estimate if start in points else None for start in window.buckets.starts]
    card = RateCard(series, charts.rates(window.buckets, estimates, []))
    for start, estimate in zip(window.buckets.starts, estimates, strict=True):
        if estimate:
            point = points[start]
            says = f"{percent(estimate.value)} ({bounds(estimate)})"
            says += f", {count(point.failed)} {'down' if card.is_feedback else 'failed'}" + (
                ", a drop" if point.dropped else ""
            )
            says += f", {count(point.unchecked)} unchecked" * bool(point.unchecked)
            outcome = "failed" if point.failed else "unchecked" if point.unchecked else "passed"
            column = window.column(start, says, **card.about(outcome))
            card.chart.columns.append(column._replace(is_alarm=point.dropped))
    return card
