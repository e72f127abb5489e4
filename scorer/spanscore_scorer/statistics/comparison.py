"""Is a run worse than its baseline? Goldens are paired, and each counts once however often it was repeated.

Besides the sign-flip test:
- If a golden's pass share falls to zero or rises from zero, its change counts as 0.125 larger.
- Where the runs have different numbers of repeats, noise is measured as if both had the smaller number.
- A drop is also beyond noise if three or more goldens went from passing every repeat to failing every one, none did the
  reverse, fewer than that number improved at all, and flakiness would do that in under 0.25% of gates.

If no golden both passed and failed within a run:
- with repeats, a drop within the tolerance passes. A larger one fails if no golden improved and chance cannot explain
  the flips: one golden at three repeats is enough if only one metric moved, two at two repeats;
- with single runs, a metric passes if no golden fell, which on a few goldens can be luck. A drop beyond the tolerance
  fails if four or more goldens fell and none rose on any metric.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import comb, copysign, prod, sqrt
from statistics import fmean
from typing import Generic, Literal, NamedTuple, TypeVar

from spanscore.errors import SpanscoreError
from spanscore_scorer.statistics.intervals import Estimate
from spanscore_scorer.statistics.more_data import MoreData, more_data
from spanscore_scorer.statistics.pairs import ROUNDING, Pairs, pass_share
from spanscore_scorer.statistics.repeats import Key, Outcomes
from spanscore_scorer.statistics.sign_flips import drop_p_values

Verdict = Literal["pass", "fail", "inconclusive"]
Name = TypeVar("Name", bound=Hashable)

DEFAULT_TOLERANCE = 0.05

_LEVEL = 0.025
"""Half of the 5% of false alarms allowed; the other half is for runs that are taken at face value."""
_BREAKS_LEVEL = 0.0025
"""For goldens that broke outright in a noisy suite."""
_CLEAR_BREAKS = 3
_CLEAR_FLIPS = 4
"""With single runs, noise makes this many goldens fall and none rise in about 2% of gates at worst."""
_NEVER_PASSING = 0.125
"""How much further a golden counts as moving if it no longer passes at all, or now does for the first time."""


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
class Comparison(Generic[Name, Key]):
    verdict: Verdict
    changes: dict[Name, Change[Key]]
    more_repeats: int | None
    more_goldens: int | None
    """What would settle every inconclusive metric; see `Change`."""


class _Family(NamedTuple):
    """What the verdict on one metric needs to know of all of them."""

    tests: int
    """The metrics that moved, with those that echo each other counted once."""
    quiet: bool
    """No golden was flaky, and none rose."""


def compare(
    baseline: Mapping[Name, Outcomes[Key]],
    candidate: Mapping[Name, Outcomes[Key]],
    *,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Comparison[Name, Key]:
    """Compares two runs, each given as {metric: {golden: [passed, ...]}}. Give an errored repeat as a failure.

    A metric fails if its drop is beyond noise and larger than `tolerance`, and passes if its interval rules out a
    larger drop. The comparison fails if any metric fails, and passes if all pass.
    """
    if not 0 <= tolerance < 1:
        raise SpanscoreError(f"the tolerated drop is a share from 0 to below 1, such as 0.05; got {tolerance}")
    metrics = {name: Pairs(baseline.get(name, {}), candidate.get(name, {})) for name in {**baseline, **candidate}}
    goldens = dict.fromkeys(key for pairs in metrics.values() for key in (*pairs.fell, *pairs.rose))
    table = [[_swing(pairs, key) for pairs in metrics.values()] for key in goldens]
    totals = [sum(_movement(pairs, key) for key in pairs.runs) for pairs in metrics.values()]
    p_values = drop_p_values(table, totals) if table else [1.0] * len(metrics)
    family = _Family(
        tests=max(1, len({column for column in zip(*table, strict=True) if any(column)})),
        quiet=all(pairs.steady and not pairs.rose for pairs in metrics.values()),
    )
    changes = {
        name: _change(pairs, p_value, tolerance, family)
        for (name, pairs), p_value in zip(metrics.items(), p_values, strict=True)
    }
    verdicts = {change.verdict for change in changes.values()}
    if "fail" in verdicts or verdicts == {"pass"}:
        return Comparison("fail" if "fail" in verdicts else "pass", changes, None, None)
    unsettled = [change for change in changes.values() if change.verdict == "inconclusive"]
    more_repeats = _enough_for_all([change.more_repeats for change in unsettled])
    more_goldens = _enough_for_all([change.more_goldens for change in unsettled])
    return Comparison("inconclusive", changes, more_repeats, more_goldens)


def _movement(pairs: Pairs[Key], key: Key) -> float:
    """What the test adds up. Any measure that changes sign when the runs are swapped keeps it valid."""
    before, after = pairs.runs[key]
    if len(before) != len(after):  # the run with fewer repeats would more often have no pass
        return pairs.gaps[key]
    return pairs.gaps[key] + _NEVER_PASSING * (any(after) - any(before))


def _swing(pairs: Pairs[Key], key: Key) -> float:
    """The movement, as large as it would typically be if the longer run had only as many repeats as the other.

    Else runs of unequal length could not be swapped: beside one lucky try, ten tries nearly always show a small drop.
    """
    if key not in pairs.runs:
        return 0.0
    movement = _movement(pairs, key)
    fewer, more = sorted(pairs.runs[key], key=len)
    if len(fewer) == len(more):
        return movement
    share = pass_share(more)
    subsample_variance = share * (1 - share) / len(fewer) * (len(more) - len(fewer)) / (len(more) - 1)
    return copysign(sqrt(movement**2 + subsample_variance), movement)


def _change(pairs: Pairs[Key], p_value: float, tolerance: float, family: _Family) -> Change[Key]:
    if not pairs.runs:
        return Change(verdict="inconclusive", goldens=0, missing=pairs.missing)
    difference = pairs.difference()
    too_large = difference.value < -tolerance - ROUNDING
    verdict: Verdict
    if too_large:
        settled = p_value <= _LEVEL or _surely_flipped(pairs, family) or _broke_amid_noise(pairs, family)
        verdict = "fail" if settled else "inconclusive"
    else:
        at_face_value = pairs.steady and (pairs.repeated or not pairs.fell)
        settled = at_face_value or difference.low >= -tolerance
        verdict = "pass" if settled and not pairs.missing else "inconclusive"
    more = MoreData()
    if not settled:
        more = more_data(pairs, too_large=too_large, tolerance=tolerance, tail=_LEVEL / family.tests)
    return Change(
        verdict=verdict,
        goldens=len(pairs.runs),
        baseline_rate=fmean(pass_share(before) for before, _ in pairs.runs.values()),
        candidate_rate=fmean(pass_share(after) for _, after in pairs.runs.values()),
        difference=difference,
        p_value=p_value,
        regressed=tuple(pairs.fell),
        improved=tuple(pairs.rose),
        missing=pairs.missing,
        more_repeats=more.repeats,
        more_goldens=more.goldens,
    )


def _surely_flipped(pairs: Pairs[Key], family: _Family) -> bool:
    """Whether, in runs that show no noise, more went from passing to failing than unseen noise could explain."""
    if family.quiet and len(pairs.fell) >= _CLEAR_FLIPS:
        return True
    if not (pairs.steady and pairs.repeated) or pairs.rose:
        return False
    sizes = [(len(before), len(after)) for before, after in (pairs.runs[key] for key in pairs.fell)]
    # No pass chance makes a passes and then b failures likelier than a / (a + b) does.
    return prod((a / (a + b)) ** a * (b / (a + b)) ** b for a, b in sizes) <= _LEVEL / family.tests


def _broke_amid_noise(pairs: Pairs[Key], family: _Family) -> bool:
    """Whether too many goldens went from always passing to always failing, and none back, for flakiness to explain.

    The sign-flip test counts each golden once, so it cannot tell this from noise however many repeats there are.
    """
    gaps = list(pairs.gaps.values())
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
    return bool(pdtrc(broke - 1, expected) <= _BREAKS_LEVEL / family.tests)


def _enough_for_all(needs: Sequence[int | None]) -> int | None:
    return None if None in needs else max(filter(None, needs), default=None)
