"""`gate`: a run in, pass, fail or inconclusive out."""

import os
from collections.abc import Mapping
from numbers import Real
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec import structs

from spanscore.errors import SpanscoreError
from spanscore_scorer.datasets.stored import Database
from spanscore_scorer.gating.baseline import find_baseline
from spanscore_scorer.gating.junit import as_junit
from spanscore_scorer.gating.markdown import as_markdown
from spanscore_scorer.gating.regression import compare_runs
from spanscore_scorer.gating.soundness import soundness_checks
from spanscore_scorer.gating.strictness import strict_count
from spanscore_scorer.gating.text import HEADLINES, USAGE_COLUMNS, as_text, check_line, usage_cells
from spanscore_scorer.gating.verdict import Check, Decision, Measure
from spanscore_scorer.results.phrases import rate_cells, rate_table
from spanscore_scorer.results.rates import Rate
from spanscore_scorer.results.run_record import RunRecord
from spanscore_scorer.results.run_view import view_of
from spanscore_scorer.results.stored_runs import load_record
from spanscore_scorer.statistics.comparison import DEFAULT_TOLERANCE, Verdict
from spanscore_scorer.tabular import Table
from spanscore_scorer.wording import percent

if TYPE_CHECKING:
    import pandas

_WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
_LIKELY_PERCENT = 10


class GateResult(Decision, frozen=True, kw_only=True):
    """A decision, and the forms in which it can be shown."""

    def __repr__(self) -> str:
        return f"<GateResult of run {self.run_id}: {self.verdict}>"

    def __str__(self) -> str:
        return as_text(self)

    def to_markdown(self) -> str:
        """A summary for a pull request."""
        return as_markdown(self)

    def to_junit(self) -> str:
        """JUnit XML."""
        return as_junit(self)

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each check, beside the rate of the metric that it is about."""
        figures = ("rate", "low", "high", "passed", "failed", "unchecked")
        rates = {rate.metric: attrgetter(*figures)(rate) for rate in self.rates}
        rows = [(*structs.astuple(check), *rates[check.metric]) for check in self.checks]
        return Table([*Check.__struct_fields__, *figures], rows).to_pandas()

    def _repr_html_(self) -> str:
        checks = Table(["verdict", "check"], [(check.verdict, check_line(check)) for check in self.checks])
        html = checks.to_html(f"{HEADLINES[self.verdict]}: run {self.run_id}") + rate_table(self.rates).to_html()
        if self.comparison and self.comparison.usage:
            html += Table(USAGE_COLUMNS, list(map(usage_cells, self.comparison.usage))).to_html()
        return html

    def assert_passed(self) -> None:
        """Raises AssertionError with the whole result, also if it is inconclusive."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(str(self))


def gate(
    run: RunRecord | str = "latest",
    *,
    min_pass_rate: float | None = None,
    metric_minimums: Mapping[str, float] | None = None,
    baseline: RunRecord | str | os.PathLike[str] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    max_unscored: float = 0,
    max_cost_increase: float | None = None,
    max_latency_increase: float | None = None,
    db: Database = None,
) -> GateResult:
    """Holds a run to minimum pass rates, to a baseline, or to both.

    Args:
        run: A run, or the id or name of a stored one.
        min_pass_rate: The lowest share of attempts that must pass every metric that applies.
        metric_minimums: The lowest pass rate of each metric named.
        baseline: A run, the id or name of a stored one, or a file from `Run.save_baseline`.
        tolerance: The drop from the baseline's pass rates that is accepted: 0.05 is five points.
        max_unscored: The share of attempts that a metric may leave unscored, through errors or missing evidence.
            They count against the minimums and the baseline all the same.
        max_cost_increase, max_latency_increase: The rise from the baseline's mean that is accepted: 0.2 is 20% more.
    """
    minimums: dict[str | None, float] = {} if min_pass_rate is None else {None: min_pass_rate}
    minimums.update((metric_minimums or {}).items())
    if not minimums and baseline is None:
        raise SpanscoreError("a gate needs something to hold the run to: give a minimum pass rate, a baseline or both")
    for minimum in minimums.values():
        check_share("a minimum pass rate", minimum)
    check_share("the tolerated drop", tolerance)
    check_share("the share that may be unscored", max_unscored)
    given: dict[Measure, float | None] = {"cost": max_cost_increase, "latency": max_latency_increase}
    increases = {measure: limit for measure, limit in given.items() if limit is not None}
    for measure, limit in increases.items():
        if baseline is None:
            raise SpanscoreError(f"a limit on the increase in {measure} needs a baseline to compare with")
        if isinstance(limit, bool) or not isinstance(limit, Real) or not 0 <= float(limit) < _LIKELY_PERCENT:
            raise SpanscoreError(
                f"the increase in {measure} is a share from 0 to below {_LIKELY_PERCENT}, such as 0.2 for 20% more; "
                f"got {limit!r}"
            )
    run = run if isinstance(run, RunRecord) else load_record(run, db=db)
    for metric in minimums if run.attempts else ():
        run.check_metric(metric)

    view = view_of(run)
    rates = view.rates
    checks = list(soundness_checks(run, rates, max_unscored))
    checks += [_minimum_check(run, rate, minimums[rate.metric]) for rate in rates if rate.metric in minimums]
    comparison = None
    if baseline is not None and run.attempts:
        comparison, compared = compare_runs(find_baseline(baseline, run, db), run, tolerance, increases)
        checks += compared
    checks.sort(key=lambda check: _WORST_FIRST.index(check.verdict))
    return GateResult(
        verdict=checks[0].verdict,
        run_id=run.id,
        run_name=run.name,
        checks=checks,
        rates=rates,
        first_stages=view.first_stages,
        goldens=view.goldens,
        comparison=comparison,
    )


def check_share(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise SpanscoreError(f"{name} is a share from 0 to 1, such as 0.9 for 90%; got {value!r}")


def meets(rate: float, minimum: float) -> bool:
    """A minimum that was itself computed, such as 1 - 0.7, can lie a hair above the rate that is meant."""
    return rate >= minimum - 1e-12


def _minimum_check(run: RunRecord, rate: Rate, minimum: float) -> Check:
    wanted = f"the minimum of {float(minimum) * 100:g}%"
    passed, total = strict_count(run, rate.metric)
    if not total:
        return Check(name="minimum", metric=rate.metric, verdict="fail", message=f"no case to hold to {wanted}.")
    met, checked = meets(passed / total, minimum), rate.passed + rate.failed
    share, interval, _ = rate_cells(rate)
    message = f"pass rate {share} ({passed:,} of {checked:,}; 95% interval {interval})" if checked else "none checked"
    if total > checked:
        message += f"; with {total - checked:,} unchecked counted as not passed, {percent(passed / total)}"
    message += f" {'meets' if met else 'is below'} {wanted}."
    return Check(name="minimum", metric=rate.metric, verdict="pass" if met else "fail", message=message)
