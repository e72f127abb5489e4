"""Balanced accuracy of faithfulness on labelled answers, for the local method or a judge.

A row with no score (not applicable, or an error) counts as wrong whatever its label. The column "as a gate" counts it
as not passed instead, which is right for an unfaithful row.
"""

import random
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import click

from fit_faithfulness import (
    AGENT_RUNS,
    cross_validated,
    datasets_option,
    examine_all,
    labelled_cases,
    successful_runs,
    written_answers,
)
from spanscore_collector.case import Case
from spanscore_scorer.engine import score_cases
from spanscore_scorer.grounding.verdicts import summarise
from spanscore_scorer.judging.client import Judge
from spanscore_scorer.labelling.calibration import Pair, strict_agreement
from spanscore_scorer.metrics.answers.faithfulness import Faithfulness

TARGETS = {"ragtruth-qa": 0.80, "ragtruth-summary": 0.70, "ragtruth-data2txt": 0.70, "begin": 0.85, "wice": 0.70}
TARGET_MS = 10
SPLITS = 10  # one split alone is too noisy to judge a change by
HELD_OUT = Path(__file__).with_name("held_out_answers.toml")

Outcome = tuple[bool, bool | None]
"""Whether the answer is faithful, and whether it passed."""


def balanced_accuracy(outcomes: Sequence[Outcome]) -> float:
    """As `spanscore calibrate` counts it. A small sample with one kind of label gets its plain accuracy."""
    found = strict_agreement([Pair(faithful, passed) for faithful, passed in outcomes])
    return next(estimate.value for estimate in (found.balanced_accuracy, found.accuracy) if estimate)


def describe(outcomes: Sequence[Outcome]) -> str:
    as_a_gate = balanced_accuracy([(faithful, bool(passed)) for faithful, passed in outcomes])
    caught = sum(passed is False for faithful, passed in outcomes if not faithful)
    alarms = sum(passed is False for faithful, passed in outcomes if faithful)
    faithful = sum(faithful for faithful, _ in outcomes)
    return (
        f"{balanced_accuracy(outcomes):.3f} (as a gate {as_a_gate:.3f}), caught {caught}/{len(outcomes) - faithful}, "
        f"false alarms {alarms}/{faithful}, no score {sum(passed is None for _, passed in outcomes)}"
    )


def heading(dataset: str) -> str:
    return f"  {dataset:26} target {TARGETS.get(dataset, '-'):<5}"


def report_as_shipped(datasets: dict[str, list[Case]], judge: Judge | None) -> None:
    click.echo(
        f"Judge {judge.model}"
        if judge
        else f"Shipped weights, fitted on all but the held-out rows (target: {TARGET_MS} ms a case)"
    )
    clock = time.perf_counter if judge else time.process_time
    for name, cases in datasets.items():
        started = clock()
        scores = score_cases(cases, [Faithfulness()], judge=judge)
        milliseconds = (clock() - started) * 1000 / len(cases)
        passed = {score.case_id: score.passed for score in scores}
        outcomes = [(case.metadata["faithful"], passed[case.id]) for case in cases]
        click.echo(f"{heading(name)} {describe(outcomes)}, {milliseconds:.1f} ms a case")


def report_cross_validated(folder: Path) -> None:
    click.echo(f"Weights cross-validated by group, 5 folds; counts are over {SPLITS} different splits")
    rows = examine_all(folder)
    outcomes: defaultdict[str, list[Outcome]] = defaultdict(list)
    for seed in range(SPLITS):
        for row, weights in cross_validated(rows, seed=seed):
            claims = [claim.verdict(weights) for claim in row.claims]
            result = summarise(claims, row.case, threshold=Faithfulness().threshold)
            outcomes[row.dataset].append((row.faithful, result.passed))
    turns = outcomes.pop(AGENT_RUNS)
    for name, found in outcomes.items():
        click.echo(f"{heading(name)} {describe(found)}")
    click.echo(f"  {AGENT_RUNS}: {sum(not passed for _, passed in turns)} of {len(turns)} turns with claims flagged")


def report_agent_runs(runs: list[Case], judge: Judge | None) -> None:
    scores = score_cases(runs, [Faithfulness()], judge=judge)
    claims = [claim for score in scores for claim in (score.details or {}).get("claims", ())]
    flagged = sum(claim["verdict"] == "unsupported" for claim in claims)
    failed = sum(score.passed is False for score in scores)
    click.echo(
        f"  {AGENT_RUNS}: {failed} of {len(runs)} runs and {flagged} of {len(claims)} claims flagged, "
        f"no score {sum(score.passed is None for score in scores)}"
    )


@click.command(help=__doc__)
@datasets_option
@click.option("--judge", "model", metavar="MODEL", help="Measure this judge instead of the local method.")
@click.option("--base-url", help="The judge's OpenAI-compatible endpoint.")
@click.option("--rows", type=click.IntRange(min=1), help="Score a seeded sample of this many rows from each set.")
def main(folder: Path, model: str | None, base_url: str | None, rows: int | None) -> None:
    def sample(cases: list[Case]) -> list[Case]:
        return random.Random(0).sample(cases, min(rows, len(cases))) if rows else cases

    judge = Judge(model, base_url=base_url) if model else None
    datasets = labelled_cases(folder) | {"held-out answers": written_answers(HELD_OUT)}
    report_as_shipped({name: sample(cases) for name, cases in datasets.items()}, judge)
    report_agent_runs(sample(successful_runs(folder)), judge)
    if not judge and not rows:
        report_cross_validated(folder)


if __name__ == "__main__":
    main()
