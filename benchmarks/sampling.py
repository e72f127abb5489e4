"""Whether a sampled rate can be trusted, and how fast a sample is chosen from a large store.

Trials go through the tracer's head sampler and the scorer's draw, loading, saving and weighting. Only the rows of
`traces` are written directly, in place of spans.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from msgspec import json
from opentelemetry.context import Context

from peers import report
from spanscore.tracing.sampling import ConsistentSampler
from spanscore_collector.case import Case, digest
from spanscore_collector.store import Store, tables
from spanscore_scorer.engine import plan_metrics, start_engine
from spanscore_scorer.metrics.agents.loop_detection import LoopDetection
from spanscore_scorer.metrics.custom import custom_metric
from spanscore_scorer.results.summary import Summary
from spanscore_scorer.sampling.design import Sample
from spanscore_scorer.sampling.population import Population
from spanscore_scorer.scoring.due import Due
from spanscore_scorer.scoring.of_store import StoreScoring
from spanscore_scorer.statistics.intervals import Estimate
from spanscore_scorer.trends.rates import read_trends

HEAD_RATE = 0.25
ERROR_SHARE = 0.05
FAILS_WITHOUT = 0.05
TRUE_RATE = (1 - ERROR_SHARE) * (1 - FAILS_WITHOUT)
TENFOLD = Sample(rate=0.1, failures=10)
TRACE_COLUMNS = "trace_id service session_id error start_time span_count imported received_at sample_probability "
TRACE_COLUMNS += "case_digest case_bytes case_json"


class Accuracy(NamedTuple):
    bias: float
    standard_error: float
    coverage: float


@custom_metric
def good_answer(case: Case) -> bool:
    return case.output == "good"


def traffic(trials: int, traces: int, turns: int) -> Iterator[tuple[object, ...]]:
    """What the head sampler keeps of each trial's traces. The turns of a session pass or fail together."""
    rng, sampler, no_parent = random.Random(8), ConsistentSampler(HEAD_RATE), Context()
    for number in range(trials * traces):
        if number % turns == 0:
            error = rng.random() < ERROR_SHARE
            failed = rng.random() < FAILS_WITHOUT or error
        random_id = rng.getrandbits(128)
        if sampler.should_sample(no_parent, random_id, "answer").decision.is_sampled():
            trace_id, trial, start_ns = f"{random_id:032x}", str(number // traces), 10**18 + number * 10**6
            session = f"session-{number // turns}" if turns > 1 else None
            about = {"trace_id": trace_id, "session_id": session, "start_ns": start_ns, "metadata": {"trial": trial}}
            case, start = (
                json.encode(Case(id=trace_id, output="bad" if failed else "good", **about)),
                tables.timestamp(start_ns),
            )
            row = (trace_id, trial, session, error, start, 1, True, start)
            yield *row, HEAD_RATE, digest(case), len(case), case.decode()


def accuracy(estimates: list[Estimate]) -> Accuracy:
    values = [estimate.value for estimate in estimates]
    covered = fmean(estimate.low <= TRUE_RATE <= estimate.high for estimate in estimates)
    return Accuracy(fmean(values) - TRUE_RATE, stdev(values) / len(values) ** 0.5, covered)


def simulate(
    folder: Path, samples: list[Sample], *, trials: int = 500, traces: int = 2000, turns: int = 1
) -> tuple[Accuracy, Accuracy]:
    """Scores the samples in turn. Returns the accuracy of the last one's summary, and that of the stored scores."""
    store = Store(folder / "trials.duckdb", create=True)
    with store.write() as con:
        tables.insert_rows(con, "trace_rows", traffic(trials, traces, turns), columns=TRACE_COLUMNS.split())
        trial_of = dict(con.execute("SELECT trace_id, service FROM traces").fetchall())

    async def score(sample: Sample) -> list[Summary]:
        summaries = {str(trial): Summary() for trial in range(trials)}
        async with start_engine([good_answer]) as engine:
            async for batch in StoreScoring(engine, store, Population()).batches(sample):
                for one in batch.scores:
                    summaries[trial_of[one.case_id]].add(batch._replace(scores=[one]))
        return list(summaries.values())

    printed = [asyncio.run(score(sample)) for sample in samples][-1]
    with store.read() as con:
        stored = read_trends(con, by="service").series[0].groups
    return (
        accuracy([Estimate(rate.rate, rate.low, rate.high) for rate in (one.rates[-1] for one in printed)]),
        accuracy([point.estimate for point in stored]),
    )


def report_accuracy(trials: int) -> None:
    designs = {
        "errors tenfold": ([TENFOLD], 1),
        "the same, by session": ([Sample(rate=0.1, failures=10, by_session=True)], 5),
        "by trace, within sessions": ([TENFOLD], 5),
        "a limit, errors tenfold": ([Sample(limit=75 * trials, failures=10)], 1),
        "three samples in turn": ([TENFOLD, Sample(rate=0.2), Sample(rate=0.05, strata=("error",))], 1),
        "traces, then sessions": ([TENFOLD, Sample(rate=0.15, by_session=True)], 5),
    }
    for name, (samples, turns) in designs.items():
        with tempfile.TemporaryDirectory() as folder:
            found = simulate(Path(folder), samples, trials=trials, turns=turns)
        for where, (bias, error, coverage) in zip(("printed", "stored"), found, strict=True):
            report(f"{name}, {where}: bias (standard error {100 * error:.2f})", 100 * bias, "points")
            report(f"{name}, {where}: coverage", 100 * coverage, "%", at_least=93)


@contextmanager
def timed(name: str, at_most: float | None = None) -> Iterator[None]:
    started, cpu = time.perf_counter(), time.process_time()
    yield
    report(f"{name} (CPU {time.process_time() - cpu:.2f} s)", time.perf_counter() - started, "s", at_most=at_most)


def report_speed(store: Store) -> None:
    async def score(sample: Sample) -> int:
        async with start_engine([LoopDetection()]) as engine:
            return sum([len(one.scores) async for one in StoreScoring(engine, store, Population()).batches(sample)])

    with store.read() as con:
        report("spans", tables.scalar(con, "SELECT count(*) FROM spans"))
    for name, sample in {
        "1,000 traces": Sample(limit=1000),
        "1,000, stratified, errors tenfold": Sample(limit=1000, strata=("route", "model"), failures=10),
    }.items():
        with timed(f"choosing {name}", 2), store.read() as con:
            con.execute(*Population().draw(sample)).fetchall()
    with timed("choosing, loading and scoring 1,000", 2):
        loaded = asyncio.run(score(Sample(limit=1000)))
    report("  cases loaded", loaded, at_most=1000)
    with timed("finding whether anything is due"):
        Due(store).exists(plan_metrics([LoopDetection()], None))
    for name in ("trends by hour and version, with imports", "  again"):
        with timed(name), store.read() as con:
            read_trends(con, every=timedelta(hours=1), by="version")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500, help="0 leaves out the simulation")
    parser.add_argument("--db", type=Path, help="a store to time, as `scoring.py --traces 400000 --keep` leaves")
    options = parser.parse_args()
    if options.trials:
        report_accuracy(options.trials)
    if options.db:
        report_speed(Store(options.db))


if __name__ == "__main__":
    main()
