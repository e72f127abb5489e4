"""How far a judge's verdicts agree with people's. A pass is the positive class."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Sized
from math import atanh, sqrt, tanh
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

from spanscore.errors import SpanscoreError
from spanscore_scorer.statistics.intervals import Estimate, share, tail_of, weighted_sum

_LEAST_USEFUL = 0.6
"""A judge whose balanced accuracy is surely below this is little better than a coin."""


class Confusion(NamedTuple):
    true_passes: int
    false_passes: int
    false_failures: int
    true_failures: int


class Agreement(NamedTuple):
    """A figure is None when the labels cannot give it, such as specificity when people failed nothing."""

    counts: Confusion
    accuracy: Estimate | None
    kappa: Estimate | None
    sensitivity: Estimate | None
    """Of the cases that people passed, the share that the judge passed."""
    specificity: Estimate | None
    """Of the cases that people failed, the share that the judge failed."""
    balanced_accuracy: Estimate | None
    finding: Literal["useful", "useless", "unproven"]


class Drift(NamedTuple):
    sensitivity: Estimate | None
    specificity: Estimate | None
    """Now less before. The two intervals hold together at the confidence asked for."""
    drifted: bool


class Threshold(NamedTuple):
    value: float
    balanced_accuracy: float
    """On the labels that it was chosen from, so somewhat flattering."""


def agreement(judge: Sequence[bool], people: Sequence[bool], confidence: float = 0.95) -> Agreement:
    _require_pairs(judge, people)
    pairs = Counter(zip(map(bool, judge), map(bool, people), strict=True))
    counts = Confusion(pairs[True, True], pairs[True, False], pairs[False, True], pairs[False, False])
    sensitivity, specificity = _class_rates(counts, confidence)
    balanced = weighted_sum((0.5, sensitivity), (0.5, specificity)) if sensitivity and specificity else None
    finding: Literal["useful", "useless", "unproven"] = "unproven"
    if balanced and (len(set(judge)) == 1 or balanced.high < _LEAST_USEFUL):
        finding = "useless"
    elif balanced and balanced.low > 0.5:
        finding = "useful"
    accuracy = share(counts.true_passes + counts.true_failures, len(judge), confidence)
    kappa = _kappa_estimate(counts, confidence) if len({*judge, *people}) == 2 else None
    return Agreement(counts, accuracy, kappa, sensitivity, specificity, balanced, finding)


def drift(before: Confusion, now: Confusion, confidence: float = 0.95) -> Drift:
    """Compares two checks on different cases, class by class, so that a change in the traffic is not drift."""
    each = 1 - tail_of(confidence)
    sensitivity, specificity = (
        weighted_sum((1, new), (-1, old)) if old and new else None
        for old, new in zip(_class_rates(before, each), _class_rates(now, each), strict=True)
    )
    drifted = any(change and not change.low <= 0 <= change.high for change in (sensitivity, specificity))
    return Drift(sensitivity, specificity, drifted)


def length_bias(
    judge: Sequence[bool], people: Sequence[bool], lengths: Sequence[float], confidence: float = 0.95
) -> Estimate | None:
    """The rank correlation of length with the judge's verdict, among cases on which people gave the same verdict.

    Above 0 the judge favours long answers; an interval that leaves out 0 shows a bias. None if nothing varies.
    """
    import numpy as np

    _require_pairs(judge, people, lengths)
    z = -NormalDist().inv_cdf(tail_of(confidence))
    if len(judge) <= 4:
        return None
    ordered, passed = np.sort(lengths), np.array(people, dtype=bool)
    ranks = np.searchsorted(ordered, lengths, "left") + np.searchsorted(ordered, lengths, "right")
    table = np.array([judge, ranks], dtype=float)
    for group in (passed, ~passed):
        if group.any():
            table[:, group] -= table[:, group].mean(axis=1, keepdims=True)
    if not table.any(axis=1).all():
        return None
    correlation = float(np.corrcoef(table)[0, 1])
    centre, half = atanh(correlation * (1 - 1e-12)), z / sqrt(len(judge) - 4)
    return Estimate(correlation, tanh(centre - half), tanh(centre + half))


def suggested_threshold(scores: Sequence[float], people: Sequence[bool]) -> Threshold | None:
    """The lowest passing score with the best balanced accuracy, the strictest of equals. None if none beats chance."""
    _require_pairs(scores, people)
    passes = sum(map(bool, people))
    failures = len(people) - passes
    # Lowering the threshold to a score gains its passes and loses its failures; integers keep ties exact.
    gains: defaultdict[float, int] = defaultdict(int)
    for score, passed in zip(scores, people, strict=True):
        gains[score] += failures if passed else -passes
    best, total, found = 0, 0, None
    for score in sorted(gains, reverse=True):
        total += gains[score]
        if total > best:
            best, found = total, Threshold(score, 0.5 + total / (2 * passes * failures))
    return found


def _class_rates(counts: Confusion, confidence: float) -> tuple[Estimate | None, Estimate | None]:
    true_passes, false_passes, false_failures, true_failures = counts
    return (
        share(true_passes, true_passes + false_failures, confidence),
        share(true_failures, true_failures + false_passes, confidence),
    )


def _kappa(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Cohen's kappa from the cells of a `Confusion`, as numbers or as arrays."""
    return 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))


def _kappa_estimate(counts: Confusion, confidence: float) -> Estimate:
    """The interval is that of Jeffreys' posterior, which unlike the usual formula holds when a cell is empty."""
    import numpy as np

    tail = tail_of(confidence)
    tables = np.random.default_rng(0).dirichlet(np.array(counts) + 0.5, 4000)
    low, high = np.quantile(_kappa(*tables.T), [tail, 1 - tail])
    value = float(_kappa(*counts))
    return Estimate(value, min(value, float(low)), max(value, float(high)))


def _require_pairs(*columns: Sized) -> None:
    if len(sizes := {len(column) for column in columns}) > 1:
        raise SpanscoreError(f"each case needs one value in every list, but their lengths differ: {sorted(sizes)}")
