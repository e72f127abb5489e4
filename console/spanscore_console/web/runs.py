"""Evaluation runs: the list, one run, and two side by side."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Store
from spanscore_console.escaping import one_line
from spanscore_console.web.grounds import grounds_of
from spanscore_console.web.params import BadParam, Params, read_params
from spanscore_console.web.rendering import Page
from spanscore_scorer.browse import PageNumber, find_runs, other_runs, page_of
from spanscore_scorer.failures import cases_of_run, causes_of_run
from spanscore_scorer.gating import HEADLINES, GateResult, advice, check_line, gate, usage_cells
from spanscore_scorer.results import UNSCORED, Attempt, view_of
from spanscore_scorer.runs import Run, load_run
from spanscore_scorer.statistics import DEFAULT_TOLERANCE

GOLDENS_A_PAGE = 100


class Paged(Struct):
    page: PageNumber = 1


class Pair(Paged):
    baseline: str | None = None
    run: str | None = None
    tolerance: Annotated[float, Meta(ge=0, lt=100)] = DEFAULT_TOLERANCE * 100
    """In percentage points."""


class Share(Paged):
    """Some of a run's attempts."""

    metric: str | None = None
    outcome: Literal["failed", "unchecked"] = "failed"
    stage: str | None = None
    cause: str | None = None

    def holds(self, attempt: Attempt) -> bool:
        if self.stage:
            return attempt.origin is not None and attempt.origin.origin == self.stage
        if self.metric is None:
            return attempt.outcome == self.outcome
        return attempt.standing(self.metric) in (("failed", "crashed") if self.outcome == "failed" else UNSCORED)


def listing(store: Store, params: Params) -> Page:
    with store.read() as con:
        return Page("runs.html", {"listing": find_runs(con, read_params(params, Paged).page)})


def page(store: Store, params: Params) -> Page:
    run = load_run(params["run"], db=store)
    with store.read(drain=False) as con:
        others = other_runs(con, run)
    shown = run_page(run, read_params(params, Paged).page)
    shown.values["others"] = others
    return shown


def attempts(store: Store, params: Params) -> Page:
    """From the run's own record, which also has those that crashed before they left a trace."""
    run, share = load_run(params["run"], db=store), read_params(params, Share)
    if share.metric and share.metric not in run.metrics:
        raise BadParam("metric", f"the run has no metric {share.metric}")
    found = [attempt for attempt in run.attempts if share.holds(attempt)]
    if share.cause:
        of_cause = {case.case_id for case in cases_of_run(run, share.cause)}
        found = [attempt for attempt in found if attempt.case.id in of_cause]
    return Page("attempts.html", {"run": run, "share": share, "listing": page_of(found, share.page)})


def run_page(run: Run, number: int | None) -> Page:
    """With no page `number`, every golden is listed."""
    view = view_of(run)
    goldens = sorted(view.goldens, key=lambda golden: golden.passed / golden.attempts)
    values = {
        "run": run,
        "view": view,
        "causes": causes_of_run(run),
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
        "titles": dict(zip(("Baseline", "Candidate"), _titles(baseline, run), strict=True)),
        "run": run,
        "tolerance": tolerance,
        "result": result,
        "refusal": refusal,
        "headline": "No verdict" if result is None else HEADLINES[result.verdict],
        "checks": [(check.verdict, check_line(check)) for check in result.checks] if result is not None else [],
        "changes": [(change, grounds_of(change, compared)) for change in compared.changes] if compared else [],
        "usage": [(one, usage_cells(one)) for one in compared.usage] if compared else [],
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
    return {"listing": page_of(items, number, GOLDENS_A_PAGE) if number else page_of(items, 1, len(items) or 1)}


def _titles(baseline: Run | Path, run: Run) -> tuple[str, str]:
    """Runs of one name are told apart by their ids, which hold their times."""
    if isinstance(baseline, Path) or baseline.name != run.name or not run.name:
        return (baseline.name or baseline.id if isinstance(baseline, Run) else baseline.name), run.name or run.id
    return f"{one_line(run.name, 30)} {baseline.id}", f"{one_line(run.name, 30)} {run.id}"
