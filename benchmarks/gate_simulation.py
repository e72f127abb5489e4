"""The gate's false alarms, power and interval coverage, from seeded synthetic runs put through `gate` itself."""

from collections import Counter
from datetime import UTC, datetime
from itertools import count

import click
import numpy as np
from numpy.random import Generator, default_rng

from spanscore_collector.case import Case
from spanscore_scorer.gating.decision import gate
from spanscore_scorer.result import Score
from spanscore_scorer.results.run_record import Attempt, MetricRecord
from spanscore_scorer.runs.run import Run
from statistics_simulation import APPS, Chances

_run_ids = count()


def noisy_run(rng: Generator, chances: list[Chances], repeats: int, applies: float = 1) -> Run:
    """`chances` has, for each metric, each golden's chance of passing. `applies` is the last one's of applying."""
    names = [f"metric_{number}" for number in range(len(chances))]
    about = {"reason": "", "case_id": "", "case_digest": "", "metric_key": "", "method": "local", "settings": {}}
    scores = [
        [Score(status="scored", score=float(passed), passed=passed, metric=name, **about) for passed in (False, True)]
        + [Score(status="not_applicable", metric=name, **about)]
        for name in names
    ]
    table = np.array(chances).T
    draws = (rng.random((repeats, *table.shape)) < table).astype(int)
    draws[rng.random(draws.shape[:2]) >= applies, -1] = 2
    case, now = Case(id=""), datetime.now(UTC)
    attempts = tuple(
        Attempt(golden_id=str(golden), repeat=repeat, case=case, scores=tuple(map(list.__getitem__, scores, drawn)))
        for repeat, goldens in enumerate(draws.tolist(), 1)
        for golden, drawn in enumerate(goldens)
    )
    return Run(
        id=str(next(_run_ids)),
        app="synthetic",
        started_at=now,
        finished_at=now,
        metrics={name: MetricRecord("local", name, {}) for name in names},
        repeats=repeats,
        planned=len(attempts),
        attempts=attempts,
    )


def gates(
    app: str,
    trials: int,
    *,
    goldens: int = 100,
    repeats: int = 3,
    metrics: int = 1,
    drop: float = 0,
    applies: float = 1,
) -> dict[str, float]:
    """The share of each verdict, and how often the first metric's intervals cover, when that metric drops."""
    rng, (draw, mean) = default_rng(1), APPS[app]
    counts: Counter[str] = Counter()
    for _ in range(trials):
        before = [draw(rng, goldens) for _ in range(metrics)]
        after = [before[0] * (1 - drop / mean), *before[1:]]
        result = gate(noisy_run(rng, after, repeats, applies), baseline=noisy_run(rng, before, repeats, applies))
        rate, change = result.rates[1], result.comparison.changes[1]
        counts[result.verdict] += 1
        counts["rate covered"] += rate.low <= mean - drop <= rate.high
        counts["difference covered"] += change.low <= -drop <= change.high
    names = ("pass", "inconclusive", "fail", "rate covered", "difference covered")
    return {name: counts[name] / trials for name in names}


@click.command(help=__doc__)
@click.option("--trials", type=click.IntRange(min=1), default=300, show_default=True)
def main(trials: int) -> None:
    unchanged = {
        "10x1, 1": {"goldens": 10, "repeats": 1},
        "20x1, 3": {"goldens": 20, "repeats": 1, "metrics": 3},
        "20x3, 3": {"goldens": 20, "metrics": 3},
        "100x3, 1": {},
        "100x3, 3": {"metrics": 3},
        "50x3, 2 *": {"goldens": 50, "metrics": 2, "applies": 0.8},
    }
    found = []
    print("Unchanged app: gates that fail (target: at most 5%) / pass. * One metric applies 80% of the time.")
    print(f"  {'goldens x repeats, metrics':28}" + "".join(f"{name:>12}" for name in unchanged))
    for app in APPS:
        found += (shares := [gates(app, trials, **size) for size in unchanged.values()])
        print(f"  {app:28}" + "".join(f"{share['fail']:7.1%}/{share['pass']:4.0%}" for share in shares))
    print("15-point drop on 100 goldens x 3 repeats: gates that fail (target: at least 90%) / pass; 1 and 3 metrics")
    for app in APPS:
        found += (shares := [gates(app, trials, drop=0.15, metrics=metrics) for metrics in (1, 3)])
        print(f"  {app:28}" + "".join(f"{share['fail']:7.1%}/{share['pass']:4.0%}" for share in shares))
    for name in ("rate covered", "difference covered"):
        covered = [share[name] for share in found]
        print(f"{name} (target: at least 93%): mean {np.mean(covered):.1%}, lowest {min(covered):.1%}")


if __name__ == "__main__":
    main()
