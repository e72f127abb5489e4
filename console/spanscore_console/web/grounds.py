"""Why a comparison gave a metric its verdict.

With few goldens the verdict can rest on how they flipped, while the interval, which is about all the goldens that
there might have been, is still wide. Beside each other the two would seem to disagree.
"""

from typing import NamedTuple

from spanscore_scorer.gating import BaselineComparison, Flip, MetricChange
from spanscore_scorer.wording import counted


class Grounds(NamedTuple):
    by_interval: bool
    words: str


def grounds_of(change: MetricChange, compared: BaselineComparison) -> Grounds:
    def moved(flip: Flip) -> bool:
        shares = flip.golden.passed / flip.golden.attempts, flip.baseline_passed / flip.baseline_attempts
        return change.metric in flip.metrics if change.metric else shares[0] != shares[1]

    tolerated = f"a drop of more than {compared.tolerance * 100:g} points"
    fell = f"{sum(map(moved, compared.regressed)):,} of {counted(change.goldens, 'golden')} fell"
    if change.verdict == "pass":
        if change.low >= -compared.tolerance:
            return Grounds(True, f"rules out {tolerated}")
        if not any(map(moved, compared.regressed)):
            return Grounds(False, "No golden fell, and none was flaky. That speaks for these goldens only.")
        return Grounds(False, f"{fell}, which is within the tolerance, and none was flaky.")
    if change.verdict == "fail":
        if change.high < 0:
            return Grounds(True, "lies wholly below zero")
        return Grounds(False, f"{fell}, too consistently to be chance. That speaks for these goldens only.")
    if change.low < -compared.tolerance < change.high:
        return Grounds(True, f"neither shows nor rules out {tolerated}")
    return Grounds(False, f"{fell}. That could still be chance, with this many goldens and metrics.")
