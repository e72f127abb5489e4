"""Is a run worse than its baseline? Goldens are paired, and each counts once however often it was repeated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, comb, prod, sqrt
from statistics import NormalDist, fmean
from typing import Generic, Literal

from spanscore.errors import SpanscoreError
from spanscore_scorer.statistics.intervals import Estimate
from spanscore_scorer.statistics.repeats import Key, Outcomes
from spanscore_scorer.statistics.sign_flips import drop_p_values

Verdict = Literal["pass", "fail", "inconclusive"]

DEFAULT_TOLERANCE = 0.05
_TAIL = 0.025
"""Half of the 5% of false alarms allowed; the other half is for runs that are taken at face value."""
_CLEAR_FLIPS = 4
"""With single runs, noise makes this many goldens fall and none rise in about 2% of gates at worst."""
_CLEAR_BREAKS = 3
_RARE = 0.1
"""The part of the tail that is spent on goldens which broke outright in a noisy suite."""
_MOST_REPEATS = 50
_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Change(Generic[Key]):
    """How one metric moved. The rates are means over the paired goldens, and None if there are none."""

    verdict: Verdict
    goldens: int
    baseline_rate: float | None = None
    candidate_rate: float | None = None
    difference: Estimate | None = None
    """Candidate less baseline, with its 95% interval."""
    p_value: float = 1.0
    """For a drop, corrected for the other metrics."""
    face_value: bool = False
    """The runs showed no noise, so the verdict rests on the difference itself and not on its interval."""
    regressed: tuple[Key, ...] = ()
    improved: tuple[Key, ...] = ()
    """The goldens whose pass share fell, and rose; the largest change first."""
    missing: tuple[Key, ...] = ()
    """In the baseline but not in the candidate. With any, the verdict is not a pass."""
    more_repeats: int | None = None
    """If inconclusive, about how many more repeats, in both runs, would settle it; None if repeats cannot."""
    more_goldens: int | None = None
    """Or about how many more goldens would; None if no number would, as for a drop just at the tolerance."""


@dataclass(frozen=True)
class Comparison(Generic[Key]):
    verdict: Verdict
    changes: dict[str, Change[Key]]
    more_repeats: int | None
    more_goldens: int | None
    """What would settle every inconclusive metric; see `Change`."""


class _Pairs(Generic[Key]):
    def __init__(self, baseline: Outcomes[Key], candidate: Outcomes[Key]) -> None:
        self.runs = {key: (runs, candidate[key]) for key, runs in baseline.items() if runs and candidate.get(key)}
        self.missing = tuple(key for key, runs in baseline.items() if runs and key not in self.runs)
        self.differences = {key: _mean(after) - _mean(before) for key, (before, after) in self.runs.items()}
        self.fell = sorted((key for key, gap in self.differences.items() if gap < 0), key=self.differences.__getitem__)
        self.rose = sorted(
            (key for key, gap in self.differences.items() if gap > 0), key=lambda key: -self.differences[key]
        )
        self.steady = all(len(set(runs)) == 1 for pair in self.runs.values() for runs in pair)
        self.repeats = min((len(runs) for pair in self.runs.values() for runs in pair), default=1)
        self.step = 1.0 if self.steady else 1 / self.repeats  # the least by which a golden can be seen to move
        self.repeated = all(len(before) + len(after) > 2 for before, after in self.runs.values())


def compare(
    baseline: Mapping[str, Outcomes[Key]],
    candidate: Mapping[str, Outcomes[Key]],
    *,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Comparison[Key]:
    """Compares two runs, each given as {metric: {golden: [passed, ...]}}. Give an errored repeat as a failure.

    A metric fails if its drop is beyond noise and larger than `tolerance`, and passes if its interval rules out a
    larger drop. The comparison fails if any metric fails, and passes if all pass.
    """
    if not 0 <= tolerance < 1:
        raise SpanscoreError(f"the tolerated drop is a share from 0 to below 1, such as 0.05; got {tolerance}")
    metrics = {name: _Pairs(baseline.get(name, {}), candidate.get(name, {})) for name in {**baseline, **candidate}}
    goldens = dict.fromkeys(key for pairs in metrics.values() for key in pairs.runs)
    table = [[pairs.differences.get(key, 0.0) for pairs in metrics.values()] for key in goldens]
    p_values = drop_p_values(table) if table else [1.0] * len(metrics)
    tests = max(1, len({column for column in zip(*table, strict=True) if any(column)}))
    quiet = all(pairs.steady and not pairs.rose for pairs in metrics.values())
    changes = {
        name: _change(pairs, p_value, tolerance, tail=_TAIL / tests, quiet=quiet)
        for (name, pairs), p_value in zip(metrics.items(), p_values, strict=True)
    }
    verdicts = {change.verdict for change in changes.values()}
    if "fail" in verdicts or verdicts == {"pass"}:
        return Comparison("fail" if "fail" in verdicts else "pass", changes, None, None)
    unsettled = [change for change in changes.values() if change.verdict == "inconclusive"]
    more_repeats = _enough_for_all([change.more_repeats for change in unsettled])
    more_goldens = _enough_for_all([change.more_goldens for change in unsettled])
    return Comparison("inconclusive", changes, more_repeats, more_goldens)


def _change(pairs: _Pairs[Key], p_value: float, tolerance: float, *, tail: float, quiet: bool) -> Change[Key]:
    if not pairs.runs:
        return Change(verdict="inconclusive", goldens=0, missing=pairs.missing)
    difference = _interval(list(pairs.differences.values()), pairs.step)
    too_large = difference.value < -tolerance - _ROUNDING
    if too_large:
        face_value = _surely_flipped(pairs, tail) or (quiet and len(pairs.fell) >= _CLEAR_FLIPS)
        settled = face_value or p_value <= _TAIL or _broke_amid_noise(pairs, tail * _RARE)
    else:
        face_value = pairs.steady and (pairs.repeated or not pairs.fell)
        settled = face_value or difference.low >= -tolerance
    verdict: Verdict = "inconclusive"
    if settled and (too_large or not pairs.missing):
        verdict = "fail" if too_large else "pass"
    more_repeats, more_goldens = (None, None) if settled else _more_data(pairs, too_large, tolerance, tail)
    return Change(
        verdict=verdict,
        goldens=len(pairs.runs),
        baseline_rate=fmean(_mean(before) for before, _ in pairs.runs.values()),
        candidate_rate=fmean(_mean(after) for _, after in pairs.runs.values()),
        difference=difference,
        p_value=p_value,
        face_value=face_value,
        regressed=tuple(pairs.fell),
        improved=tuple(pairs.rose),
        missing=pairs.missing,
        more_repeats=more_repeats,
        more_goldens=more_goldens,
    )


def _surely_flipped(pairs: _Pairs[Key], tail: float) -> bool:
    """Whether goldens went from always passing to always failing, over too many repeats for noise to explain."""
    if not (pairs.steady and pairs.repeated) or pairs.rose:
        return False
    sizes = [(len(before), len(after)) for before, after in map(pairs.runs.__getitem__, pairs.fell)]
    # No pass chance makes a passes and then b failures likelier than a / (a + b) does.
    return prod((a / (a + b)) ** a * (b / (a + b)) ** b for a, b in sizes) <= tail


def _broke_amid_noise(pairs: _Pairs[Key], tail: float) -> bool:
    """Whether too many goldens went from always passing to always failing, and none back, for flakiness to explain.

    The sign-flip test counts each golden once, so it cannot tell this from noise however many repeats there are.
    """
    gaps = list(pairs.differences.values())
    broke = gaps.count(-1)
    # Repeats that echo each other make breaks common, but rises too.
    if not pairs.repeated or broke < _CLEAR_BREAKS or broke <= len(pairs.rose) or 1 in gaps:
        return False
    from scipy.special import pdtrc

    # By chance a golden breaks only if it passed just often enough, and then in one of the orders of its outcomes.
    expected = sum(
        1 / comb(len(before) + len(after), len(before))
        for before, after in pairs.runs.values()
        if sum(before) + sum(after) == len(before)
    )
    return bool(pdtrc(broke - 1, expected) <= tail)


def _interval(differences: Sequence[float], step: float) -> Estimate:
    """A t interval after adding half a golden that fell by a step and half of one that rose (Agresti and Min)."""
    size = len(differences) + 1
    centre = sum(differences) / size
    variance = (sum(gap * gap for gap in differences) + step**2) / size - centre**2
    half = _t_quantile(size - 1) * sqrt(variance / (size - 1))
    return Estimate(fmean(differences), max(-1.0, centre - half), min(1.0, centre + half))


def _more_data(pairs: _Pairs[Key], too_large: bool, tolerance: float, tail: float) -> tuple[int | None, int | None]:
    """The repeats, or else the goldens, to add for a verdict, supposing that the observed difference holds."""
    gaps = list(pairs.differences.values())
    size, mean = len(gaps), fmean(gaps)
    square = fmean(gap * gap for gap in gaps)
    # The test of a drop measures spread about zero; the interval, about the mean and with its added golden.
    spread, added = (square, 0.0) if too_large else (square - mean**2, pairs.step**2)
    margin = -mean if too_large else mean + tolerance
    allowed = (margin / (NormalDist().inv_cdf(tail) if too_large else _t_quantile(size))) ** 2
    more_goldens = None
    if margin > _ROUNDING:
        more_goldens = max(1, ceil((spread + sqrt(spread**2 + 4 * allowed * added)) / (2 * allowed)) - size)

    repeats = pairs.repeats
    if pairs.steady and not (too_large and pairs.rose):
        return max(1, 3 - repeats), more_goldens  # enough to be taken at face value, if they stay steady
    if pairs.repeated:
        noise = fmean(_noise(before) + _noise(after) for before, after in pairs.runs.values())
    else:
        noise = square - mean**2  # single runs cannot tell noise from real change
    lasting = max(spread - noise, mean**2 if too_large else 0.0)
    for more in range(1, _MOST_REPEATS + 1):
        shrink = repeats / (repeats + more)
        if lasting + noise * shrink + added * shrink**2 / size <= allowed * size:
            return more, more_goldens
    return None, more_goldens


def _t_quantile(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - _TAIL))


def _mean(runs: Sequence[bool]) -> float:
    return sum(runs) / len(runs)


def _noise(runs: Sequence[bool]) -> float:
    """The variance of a golden's pass share."""
    return _mean(runs) * (1 - _mean(runs)) / max(1, len(runs) - 1)


def _enough_for_all(needs: Sequence[int | None]) -> int | None:
    return None if None in needs else max(filter(None, needs), default=None)
