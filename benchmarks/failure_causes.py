"""How well, and how fast, `spanscore failures` finds planted causes."""

import asyncio
import os
import subprocess
import sys
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from planted.traffic import Traffic, domains
from spanscore_scorer import Attempt, ErrorRecovery, Faithfulness, LoopDetection, Store, ToolCorrectness
from spanscore_scorer.engine import start_engine
from spanscore_scorer.failures import causes_of_run, find_causes
from spanscore_scorer.runs.scoring import score_attempts
from trajectory_accuracy import DATASETS, LOOK_UPS, read_runs


def measure(store, truth):
    """The groups with the planted causes in each, and the share of failures whose group is mostly of their kind.

    A failure among the assorted ones is not with its kind. One that was not planted is a metric's false alarm.
    """
    causes, kinds = find_causes(store), defaultdict(Counter)
    for row in store.query("SELECT failure_id, case_id FROM failure_cases").to_pylist():
        kinds[row["failure_id"]][truth.get(row["case_id"], "false alarm")] += 1
    planted = {cause: Counter({k: n for k, n in found.items() if k != "false alarm"}) for cause, found in kinds.items()}
    at_home = sum(max(planted[cause.id].values(), default=0) for cause in causes if not cause.assorted)
    return [(cause, kinds[cause.id]) for cause in causes], at_home / sum(found.total() for found in planted.values())


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("folder", type=click.Choice(["developed", "held_out"]), default="held_out")
@click.option("--traces", default=1500, show_default=True)
@click.option("--batches", default=1, show_default=True, help="Group after each, as a server would.")
@click.option("--checker", is_flag=True, help="Score with the real faithfulness check, not with ready-made results.")
@click.option("--failing", default=0.4, show_default=True)
@click.option("--seed", default=0)
@click.option("--show", is_flag=True, help="Print the groups.")
def accuracy(folder, traces, batches, checker, failing, seed, show):
    """Targets: at most 1.6 groups a cause, and 95% of failures with their own kind. Exits with 1 on a miss."""
    metrics = [Faithfulness(), ErrorRecovery(), LoopDetection()] if checker else None
    missed = False
    for name, domain in domains(folder).items():
        with TemporaryDirectory() as scratch:
            store, traffic = Store(Path(scratch, "spanscore.duckdb"), create=True), Traffic(domain, seed)
            for _ in range(batches):
                traffic.add(store, traces // batches, failing=failing, metrics=metrics)
                find_causes(store)
            groups, purity = measure(store, traffic.truth)
        planted, failures = len(set(traffic.truth.values())), sum(cause.count for cause, _ in groups)
        print(f"{name}: {failures} failures, {planted} causes, {len(groups)} groups, {purity:.1%} with their own kind")
        for cause, kinds in groups if show else ():
            print(f"  {cause.count:5} {cause.title}\n          {dict(kinds.most_common())}")
        missed |= len(groups) > 1.6 * planted or purity < 0.95
    sys.exit(missed)


@main.command()
@click.option("--datasets", type=click.Path(exists=True, file_okay=False, path_type=Path), default=DATASETS)
def tau(datasets):
    """Prints the groups of the failed tau-bench runs, to be read."""
    metrics = [ToolCorrectness(ignore=LOOK_UPS), ErrorRecovery(), LoopDetection()]

    async def score(cases):
        attempts = [Attempt(golden_id=case.id, repeat=1, case=case) for case in cases]
        async with start_engine(metrics) as engine:
            return await score_attempts(engine, attempts, id="tau", started_at=datetime.now(UTC), app="tau")

    for path in sorted(datasets.glob("trajectories-*.jsonl")):
        failed = [case for case, success in read_runs(path) if not success]
        causes = causes_of_run(asyncio.run(score(failed)))
        print(f"{path.stem}: {len(failed)} failed runs, {sum(cause.count for cause in causes)} found by the metrics")
        for cause in causes:
            print(f"  {cause.count:3} {cause.title}")


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--failures", default=100_000, show_default=True)
def speed(folder, failures):
    """Targets: 10 s and 1 GB. The store is made in FOLDER once, and kept."""
    store = Store(folder / "spanscore.duckdb", create=True)
    if not store.path.exists():
        for seed, domain in enumerate(every := list(domains("developed").values())):
            traffic = Traffic(domain, seed, made=seed * failures)
            traffic.add(store, -(-failures // len(every)), failing=1)
    with store.write() as con:
        con.execute("DELETE FROM failure_rows; DELETE FROM cause_titles; DELETE FROM failures")
    command = [Path(sys.executable).with_name("spanscore"), "failures", "--format", "csv", "--db", store.path]
    for label in ("the first time", "again"):
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            groups = len(process.stdout.readlines()) - 1
            usage = os.wait4(process.pid, 0)[2]
        seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
        print(f"{label}: {groups} groups, {seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
