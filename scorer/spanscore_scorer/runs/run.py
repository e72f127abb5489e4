"""A run as users hold it: its record, and the ways to gate it."""

import os

from msgspec import structs

from spanscore_scorer.datasets.stored import Database
from spanscore_scorer.gating.baseline import baseline_of, write_baseline
from spanscore_scorer.gating.decision import gate
from spanscore_scorer.results.run_record import RunRecord
from spanscore_scorer.results.stored_runs import load_record
from spanscore_scorer.statistics.comparison import DEFAULT_TOLERANCE


class Run(RunRecord, frozen=True, kw_only=True):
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
        db: Database = None,
    ) -> None:
        """Raises AssertionError unless the comparison passes, so also if it is inconclusive."""
        __tracebackhide__ = True

        gate(self, baseline=baseline, tolerance=tolerance, max_unscored=max_unscored, db=db).assert_passed()

    def save_baseline(self, path: str | os.PathLike[str]) -> None:
        """Writes a small file, with no text from the traces, for later runs to be compared with."""

        write_baseline(baseline_of(self), path)


def load_run(reference: str = "latest", *, db: Database = None) -> Run:
    """By id, by name (the newest of that name) or "latest"."""
    return Run(**structs.asdict(load_record(reference, db=db)))
