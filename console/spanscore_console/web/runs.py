"""Evaluation runs: the list, one run, and two side by side."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Store
from spanscore_console.web.filters import Filters
from spanscore_console.web.rendering import Page, Params, read_params
from spanscore_scorer.browse import PAGE_ROWS, PageNumber, find_runs, other_runs
from spanscore_scorer.gating import HEADLINES, GateResult, advice, check_line, gate
from spanscore_scorer.results import Attempt, view_of
from spanscore_scorer.runs import Run, load_run
from spanscore_scorer.statistics import DEFAULT_TOLERANCE

GOLDENS_A_PAGE = 100


class Pair(Struct):
    baseline: str | None = None
    run: str | None = None
    tolerance: Annotated[float, Meta(ge=0, lt=100)] = DEFAULT_TOLERANCE * 100
    """In percentage points."""
    page: PageNumber = 1


def listing(store: Store, params: Params) -> Page:
    filters = read_params(params, Filters)
    with store.read() as con:
        rows = find_runs(con, filters)
    return Page("runs.html", {"rows": rows[:PAGE_ROWS], "more": len(rows) > PAGE_ROWS, "filters": filters})


def page(store: Store, params: Params) -> Page:
    run = load_run(params["run"], db=store)
    with store.read(drain=False) as con:
        others = other_runs(con, run)
    shown = run_page(run, read_params(params, Filters).page)
    shown.values["others"] = others
    return shown


def run_page(run: Run, number: int | None) -> Page:
    """With no page `number`, every golden is listed."""
    view = view_of(run)
    goldens = sorted(view.goldens, key=lambda golden: golden.passed / golden.attempts)
    values = {
        "run": run,
        "view": view,
        "attempts": run.by_golden(),
        "telling": telling,
    }
    return Page("run.html", values | _paged(goldens, number))


def comparison(store: Store, params: Params) -> Page:
    pair = read_params(params, Pair)
    if not (pair.baseline and pair.run):
        raise SpanscoreError("choose two runs to compare: a baseline and a candidate")
    baseline, run = load_run(pair.baseline, db=store), load_run(pair.run, db=store)
    return comparison_page(baseline, run, tolerance=pair.tolerance / 100, number=pair.page)


def comparison_page(baseline: Run | Path, run: Run, *, tolerance: float, number: int | None) -> Page:
    """A baseline file holds outcomes but no cases, so then only the candidate's side is shown in full."""
    stored = baseline if isinstance(baseline, Run) else None
    result: GateResult | None = None
    refusal = None
    try:
        result = gate(run, baseline=baseline, tolerance=tolerance)
    except SpanscoreError as error:  # the two can still be looked at side by side
        refusal = str(error)
    compared = None if result is None else result.comparison
    flips = (
        [*((flip, "worse") for flip in compared.regressed), *((flip, "better") for flip in compared.improved)]
        if compared
        else []
    )
    values = {
        "baseline": stored,
        "baseline_name": (baseline.name or baseline.id) if isinstance(baseline, Run) else baseline.name,
        "run": run,
        "tolerance": tolerance,
        "result": result,
        "refusal": refusal,
        "headline": "No verdict" if result is None else HEADLINES[result.verdict],
        "checks": [(check.verdict, check_line(check)) for check in result.checks] if result is not None else [],
        "advice": None if result is None else advice(result),
        "compared": compared,
        "before": stored.by_golden() if stored else {},
        "after": run.by_golden(),
        "rates": {
            "Baseline": stored and view_of(stored).rates,
            "Candidate": view_of(run).rates if result is None else result.rates,
        },
        "telling": telling,
    }
    return Page("compare.html", values | _paged(flips, number))


def telling(attempts: Sequence[Attempt], metrics: Collection[str] = (), *, good: bool = False) -> Attempt:
    """The repeat to show: a failure, on one of `metrics` if there is one, or with `good` the opposite."""

    def badness(attempt: Attempt) -> tuple[bool, bool, bool]:
        on_metric = any(score.passed is False and score.metric in metrics for score in attempt.scores)
        return on_metric, attempt.outcome == "failed", not attempt.passed

    return (min if good else max)(attempts, key=badness)


def _paged(items: Sequence[object], number: int | None) -> dict[str, Any]:
    if number is None:
        return {"items": items, "page": 1, "more": False}
    end = number * GOLDENS_A_PAGE
    return {"items": items[end - GOLDENS_A_PAGE : end], "page": number, "more": len(items) > end}
