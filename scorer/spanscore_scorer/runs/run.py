"""A run as users hold it: its record, and the ways to show it and gate it."""

import os
from typing import TYPE_CHECKING

from msgspec import structs

from spanscore_scorer.datasets.stored import Database
from spanscore_scorer.gating.baseline import baseline_of, write_baseline
from spanscore_scorer.gating.decision import gate
from spanscore_scorer.results.phrases import rate_table
from spanscore_scorer.results.run_record import Attempt, RunRecord
from spanscore_scorer.results.run_view import view_of
from spanscore_scorer.results.stored_runs import load_record
from spanscore_scorer.statistics.comparison import DEFAULT_TOLERANCE
from spanscore_scorer.tabular import Table

if TYPE_CHECKING:
    import pandas

_SHOWN = ("golden_id", "repeat", "input", "output", "outcome", "first_fault", "reason")


class Run(RunRecord, frozen=True, kw_only=True):
    """What `evaluate` gives: the scored `attempts`, one for each golden and repeat."""

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each attempt, with its outcome and, under each metric's name, its score."""
        about = [*_SHOWN, "case_id", "trace_id", "duration_ms", "cost"]
        columns = [*about, *(f"{name}_score" if name in about else name for name in self.metrics)]
        rows = []
        for attempt in self.attempts:
            case, scores = attempt.case, {score.metric: score.score for score in attempt.scores}
            facts = (case.id, case.trace_id, case.duration_ms, case.cost)
            rows.append([*_shown(attempt), *facts, *map(scores.get, self.metrics)])
        return Table(columns, rows).to_pandas()

    def _repr_html_(self) -> str:
        rates = rate_table(view_of(self).rates).to_html(f"Run {self.name or self.id}")
        return rates + Table(_SHOWN, list(map(_shown, self.failures))).to_html("Attempts that did not pass")

    def assert_pass_rate(self, minimum: float, metric: str | None = None, *, max_unscored: float = 0) -> None:
        """Raises AssertionError if the observed rate, overall or on `metric`, is lower, or the run is not sound."""
        __tracebackhide__ = True

        if metric is None:
            gate(self, min_pass_rate=minimum, max_unscored=max_unscored).assert_passed()
        else:
            gate(self, metric_minimums={metric: minimum}, max_unscored=max_unscored).assert_passed()

    def assert_no_regression(
        self,
        baseline: RunRecord | str | os.PathLike[str],
        *,
        tolerance: float = DEFAULT_TOLERANCE,
        max_unscored: float = 0,
        max_cost_increase: float | None = None,
        max_latency_increase: float | None = None,
        db: Database = None,
    ) -> None:
        """Raises AssertionError unless the comparison passes, so also if it is inconclusive."""
        __tracebackhide__ = True

        gate(
            self,
            baseline=baseline,
            tolerance=tolerance,
            max_unscored=max_unscored,
            max_cost_increase=max_cost_increase,
            max_latency_increase=max_latency_increase,
            db=db,
        ).assert_passed()

    def save_baseline(self, path: str | os.PathLike[str]) -> None:
        """Writes a small file, with no text from the traces, for later runs to be compared with."""

        write_baseline(baseline_of(self), path)


def load_run(reference: str = "latest", *, db: Database = None) -> Run:
    """By id, by name (the newest of that name) or "latest"."""
    return Run(**structs.asdict(load_record(reference, db=db)))


def _shown(attempt: Attempt) -> tuple[object, ...]:
    case, origin = attempt.case, fault.origin if (fault := attempt.origin) else None
    return attempt.golden_id, attempt.repeat, case.input, case.output, attempt.outcome, origin, attempt.reason
