"""What repeated runs of the same goldens say. Outcomes map each golden to whether each of its repeats passed."""

from collections.abc import Hashable, Mapping, Sequence
from math import comb
from statistics import fmean
from typing import TypeVar

from spanscore.errors import SpanscoreError
from spanscore_scorer.statistics.intervals import Estimate
from spanscore_scorer.statistics.weighted import sums_of_clusters, weighted_rate

Key = TypeVar("Key", bound=Hashable)
Outcomes = Mapping[Key, Sequence[bool]]


def pass_rate(outcomes: Outcomes[Key], confidence: float = 0.95) -> Estimate | None:
    """The share of all repeats that passed. Repeats that always agree narrow the interval no more than one would."""
    return weighted_rate(sums_of_clusters((len(runs), sum(runs)) for runs in outcomes.values()), confidence)


def pass_shares(outcomes: Outcomes[Key]) -> dict[Key, float]:
    return {golden: sum(runs) / len(runs) for golden, runs in outcomes.items() if runs}


def flaky(outcomes: Outcomes[Key]) -> list[Key]:
    """The goldens that both passed and failed."""
    return [golden for golden, runs in outcomes.items() if any(runs) and not all(runs)]


def pass_at_k(outcomes: Outcomes[Key], k: int) -> float | None:
    """pass@k, the chance that at least one of k tries passes."""
    all_fail = pass_hat_k({golden: [not run for run in runs] for golden, runs in outcomes.items()}, k)
    return None if all_fail is None else 1 - all_fail


def pass_hat_k(outcomes: Outcomes[Key], k: int) -> float | None:
    """pass^k, the chance that all of k tries pass: the mean over the goldens with k repeats or more, else None."""
    if k < 1:
        raise SpanscoreError(f"k is a number of tries, 1 or more; got {k}")
    chances = [comb(sum(runs), k) / comb(len(runs), k) for runs in outcomes.values() if len(runs) >= k]
    return fmean(chances) if chances else None
