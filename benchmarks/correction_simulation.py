"""Bias and coverage of the corrected pass rate, through a real store and its labelling queue.

Head sampling keeps 25% of the traffic. Of that, every trace with an error is scored and a tenth of the others. The
judge is wrong 20% of the time, and people answer 100 cases of the queue.
"""

import random
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
from duckdb import DuckDBPyConnection

from spanscore_collector.store import Store, tables
from spanscore_collector.store.access import extents
from spanscore_scorer.labelling.corrected import corrected_rates
from spanscore_scorer.labelling.labels import Label, save_labels
from spanscore_scorer.labelling.queue import Pool, next_cases
from spanscore_scorer.statistics.intervals import Estimate

TRACES = 12_000
LABELS = 100
HEAD_RATE = 0.25
ERROR_SHARE = 0.05
PASS_RATE_WITH_ERROR = 0.3
JUDGE_WRONG = 0.2
TARGET_COVERAGE = 0.93
POOL = Pool(metric="quality", method="judge")


class Scenario(NamedTuple):
    pass_rates: tuple[float, ...]
    """Of the traces with no error, in each of some equal periods. Part of the labelling follows each period."""
    failures_skipped: float = 0.0

    @property
    def truth(self) -> float:
        return (1 - ERROR_SHARE) * fmean(self.pass_rates) + ERROR_SHARE * PASS_RATE_WITH_ERROR


SCENARIOS = {
    "steady traffic": Scenario((0.9,)),
    "few failures": Scenario((0.99,)),
    "quality falls halfway through the labelling": Scenario((0.95, 0.6)),
    "people skip half of the failures": Scenario((0.9,), failures_skipped=0.5),
}


class Measured(NamedTuple):
    bias: float
    standard_error: float
    uncorrected_bias: float
    coverage: float
    width: float


def score_traffic(con: DuckDBPyConnection, rng: random.Random, traces: int, pass_rate: float) -> dict[str, bool]:
    """Stores the judge's verdicts on the sampled traces, and returns the true ones."""
    truths, rows, start = {}, [], tables.timestamp(0)
    for _ in range(traces):
        error = rng.random() < ERROR_SHARE
        if rng.random() < (probability := HEAD_RATE * (1.0 if error else 0.1)):
            trace_id = rng.randbytes(16).hex()
            truths[trace_id] = rng.random() < (PASS_RATE_WITH_ERROR if error else pass_rate)
            verdict = truths[trace_id] != (rng.random() < JUDGE_WRONG)
            rows.append((trace_id, trace_id, trace_id, start, POOL.metric, POOL.method, "scored", verdict, probability))
    columns = "case_id trace_id case_digest start_time metric method status passed inclusion_probability"
    tables.insert_rows(con, "score_rows", rows, columns=columns.split())
    cases = [(trace_id, trace_id, extents.trace_key(trace_id), start, 0, 0, 1, 1) for trace_id in truths]
    columns = "trace_id case_digest trace_key start_time first_ns last_ns span_count case_bytes"
    tables.insert_rows(con, "trace_rows", cases, columns=columns.split())
    return truths


def trial(con: DuckDBPyConnection, scenario: Scenario, rng: random.Random) -> tuple[Estimate, Estimate]:
    truths: dict[str, bool] = {}
    periods = len(scenario.pass_rates)
    for pass_rate in scenario.pass_rates:
        truths |= score_traffic(con, rng, TRACES // periods, pass_rate)
        labels = []
        for draw in next_cases(con, POOL, LABELS // periods):
            skipped = not truths[draw.case_id] and rng.random() < scenario.failures_skipped
            passed = None if skipped else truths[draw.case_id]
            labels.append(Label(case_id=draw.case_id, metric=POOL.metric, passed=passed, labeller="a", chosen="queue"))
        save_labels(con, labels)
    [corrected] = corrected_rates(con).values()
    assert corrected.rate
    return corrected.rate, corrected.uncorrected


def measure(scenario: Scenario, trials: int) -> Measured:
    rng, results = random.Random(0), []
    with TemporaryDirectory() as folder, Store(Path(folder, "trials.duckdb"), create=True).exclusive() as con:
        for _ in range(trials):
            con.begin()
            results.append(trial(con, scenario, rng))
            con.rollback()
    errors = [rate.value - scenario.truth for rate, _ in results]
    return Measured(
        bias=fmean(errors),
        standard_error=stdev(errors) / trials**0.5,
        uncorrected_bias=fmean(plain.value for _, plain in results) - scenario.truth,
        coverage=fmean(rate.low <= scenario.truth <= rate.high for rate, _ in results),
        width=fmean(rate.high - rate.low for rate, _ in results),
    )


@click.command(help=__doc__)
@click.option("--trials", type=click.IntRange(2), default=500, show_default=True)
def main(trials: int) -> None:
    for name, scenario in SCENARIOS.items():
        found = measure(scenario, trials)
        click.echo(
            f"{name} (true rate {scenario.truth:.3f}): bias {found.bias:+.4f} ± {found.standard_error:.4f} "
            f"(uncorrected {found.uncorrected_bias:+.3f}), coverage {found.coverage:.1%} "
            f"(target {TARGET_COVERAGE:.0%}), mean width {found.width:.2f}"
        )


if __name__ == "__main__":
    main()
