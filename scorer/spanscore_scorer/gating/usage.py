"""Compares what two runs spent on the same goldens: money, tokens and time.

Crashed attempts and the judge's cost are left out.
"""

from collections.abc import Collection, Iterator, Mapping
from statistics import fmean

from spanscore_scorer.gating.baseline import Baseline
from spanscore_scorer.gating.text import usage_line
from spanscore_scorer.gating.verdict import MEASURES, Check, Measure, UsageChange
from spanscore_scorer.statistics.comparison import Verdict
from spanscore_scorer.statistics.pairs import ROUNDING
from spanscore_scorer.statistics.ratios import change_interval
from spanscore_scorer.wording import counted

_UNKNOWN: dict[Measure, str] = {
    "cost": "a model has no price, or its tokens were not recorded",
    "latency": "it was not recorded",
}


def usage_changes(baseline: Baseline, now: Baseline, golden_ids: Collection[str]) -> list[UsageChange]:
    """One for each measure that both runs have for some golden."""
    changes = []
    for measure in MEASURES:
        if measure == "latency" and baseline.replayed != now.replayed:
            continue
        amounts = ((baseline.amounts(key, measure), now.amounts(key, measure)) for key in golden_ids)
        if not (known := [(old, new) for old, new in amounts if old and new]):
            continue
        pairs = [(fmean(old), fmean(new)) for old, new in known]
        before, after = fmean(old for old, _ in pairs), fmean(new for _, new in pairs)
        # The only golden's repeats are all that shows its noise.
        low, high = change_interval(pairs if len(pairs) > 1 else list(zip(*known[0], strict=False))) or (None, None)
        changes.append(
            UsageChange(
                measure=measure,
                goldens=len(pairs),
                baseline_mean=before,
                mean=after,
                change=after / before - 1 if before else None if after else 0.0,
                low=low,
                high=high,
            )
        )
    return changes


def usage_checks(
    changes: list[UsageChange],
    limits: Mapping[Measure, float],
    baseline: Baseline,
    now: Baseline,
    golden_ids: Collection[str],
) -> Iterator[Check]:
    for measure, limit in limits.items():
        if (change := next((one for one in changes if one.measure == measure), None)) is None:
            message = f"{measure} cannot be compared: {_why_not(measure, baseline, now)}."
            yield Check(name=measure, verdict="inconclusive", message=message)
            continue
        verdict = _verdict(change, limit)
        allowed = f"{limit * 100:,g}%"
        ending = {
            "pass": f"no rise of more than {allowed}",
            "fail": f"a rise of more than the {allowed} allowed",
            "inconclusive": f"a rise of more than {allowed} is neither shown nor ruled out",
        }[verdict]
        lost = sum(key in now.usage and bool(baseline.amounts(key, measure)) for key in golden_ids) - change.goldens
        if lost and verdict == "pass":  # the unknown ones may be the dear ones
            verdict, ending = "inconclusive", f"it is now unknown for {counted(lost, 'golden')}: {_UNKNOWN[measure]}"
        yield Check(name=measure, verdict=verdict, message=f"{usage_line(change)}; {ending}.")


def _verdict(change: UsageChange, limit: float) -> Verdict:
    """As for a pass rate: it fails on a rise beyond noise and over the limit, and passes if that is ruled out."""
    if change.change is None:
        return "fail"
    if not change.mean:
        return "pass"
    if change.low is None or change.high is None:
        return "inconclusive"
    if change.high <= limit + ROUNDING:
        return "pass"
    return "fail" if change.low > 0 and change.change > limit + ROUNDING else "inconclusive"


def _why_not(measure: Measure, baseline: Baseline, now: Baseline) -> str:
    if not baseline.usage:
        return "the baseline has no figures of it; make a new baseline"
    if measure == "latency" and baseline.replayed != now.replayed:
        return f"only the {'baseline' if baseline.replayed else 'run'} was replayed, and so waited for no tool"
    is_known = any(baseline.amounts(key, measure) for key in baseline.usage)
    return f"it is unknown in the {'run' if is_known else 'baseline'}, where {_UNKNOWN[measure]}"
