"""A check of a metric against people's verdicts, in words and figures."""

from collections.abc import Iterator
from typing import NamedTuple

import click

from spanscore_console.escaping import one_line
from spanscore_console.terminal.corrections import basis_of
from spanscore_scorer.labelling import Check, SinceLast
from spanscore_scorer.statistics import Estimate
from spanscore_scorer.wording import percent

FINDING_COLOURS = {"useful": "green", "useless": "red", "unproven": "yellow"}

Line = tuple[str, str, str]
"""A name, a figure with its interval, and a remark."""


class Account(NamedTuple):
    """The pages show it too."""

    title: str
    verdict: str
    why: str
    lines: list[Line]


def account_of(check: Check, since: SinceLast | None) -> Account:
    subject, finding = check.subject, check.calibration.agreement.finding
    title = f"{subject.metric}, {subject.method} {subject.judge_model or ''}".strip()
    title += f"{' on conversations' * subject.conversations} (settings {subject.metric_key[:8]})"
    verdict = f"This {'judge' if subject.method == 'judge' else 'metric'} is {finding}"
    lines = [*_agreement(check), *_threshold(check), *_rates(check), *_drift(since)]
    return Account(one_line(title, 200), verdict, _why(check), lines)


def check_text(check: Check, since: SinceLast | None) -> str:
    title, verdict, why, lines = account_of(check, since)
    return "\n".join(
        [
            click.style(title, bold=True),
            f"  {click.style(verdict, fg=FINDING_COLOURS[check.calibration.agreement.finding])}: {why}.",
            *(f"  {name:<20}{figure:<26}{remark}".rstrip() for name, figure, remark in lines),
        ]
    )


def _why(check: Check) -> str:
    calibration = check.calibration
    agreement = calibration.agreement
    if calibration.only_verdict is not None:
        return f"it {'passed' if calibration.only_verdict else 'failed'} every case that it scored, and people did not"
    if agreement.finding != "useful" and 4 * calibration.no_score >= len(check.pairs):
        return f"it gave no score to {calibration.no_score:,} of {len(check.pairs):,} cases; mend that, and check again"
    if agreement.finding != "unproven":
        return f"it agrees with people {'more' if agreement.finding == 'useful' else 'hardly more'} than a coin would"
    if agreement.balanced_accuracy is None:
        return f"people {'failed' if agreement.specificity is None else 'passed'} no case yet; label more"
    return "these labels cannot tell it from a coin; label more"


def _agreement(check: Check) -> Iterator[Line]:
    agreement, bias = check.calibration.agreement, check.calibration.length_bias
    true_passes, false_passes, false_failures, true_failures = agreement.counts
    picked = sum(not pair.random for pair in check.pairs if pair.labelled_at)
    yield (
        "labels",
        f"{len(check.pairs):,}",
        f"{picked:,} not drawn at random, which can skew these figures" * bool(picked),
    )
    if check.calibration.no_score:
        reason = one_line(check.calibration.no_score_reason or "", 160)
        yield "no score", f"{check.calibration.no_score:,}, counted as wrong", f"most often: {reason}"
    yield "agreement", _share(agreement.accuracy), ""
    yield "kappa", _number(agreement.kappa), ""
    passes, failures = true_passes + false_failures, true_failures + false_passes
    yield "sensitivity", _share(agreement.sensitivity), f"passed {true_passes:,} of the {passes:,} that people passed"
    yield (
        "specificity",
        _share(agreement.specificity),
        f"failed {true_failures:,} of the {failures:,} that people failed",
    )
    yield "balanced accuracy", _share(agreement.balanced_accuracy), ""
    if bias is None or bias.low <= 0 <= bias.high:
        yield "length bias", _number(bias), "none shown"
    else:
        yield "length bias", _number(bias), f"favours {'long' if bias.value > 0 else 'short'} answers"


def _threshold(check: Check) -> Iterator[Line]:
    if (best := check.calibration.threshold) is None:
        yield "suggested threshold", "-", "none beats chance"
        return
    rounded_down = int(best.value * 1000 + 1e-9) / 1000  # rounded up, it would fail the score that it was chosen for
    gain = f"balanced accuracy {percent(best.balanced_accuracy)} on the scored cases"
    yield "suggested threshold", f"{rounded_down:g}", f"now {check.settings.get('threshold', 1):g}; {gain}"


def _rates(check: Check) -> Iterator[Line]:
    if corrected := check.corrected:
        traffic = "all traffic" if corrected.weighted else "the stored traffic (upstream sampling unknown)"
        yield "pass rate", _share(corrected.uncorrected), f"of {traffic}, by its scores"
        yield "corrected pass rate", _share(corrected.rate), basis_of(corrected)


def _drift(since: SinceLast | None) -> Iterator[Line]:
    if since is None:
        yield "drift", "-", "no earlier check to compare with"
        return
    judge = f" (judge {one_line(since.judge_model, 60)})" if since.judge_model else ""
    compared = {
        "labels": f"on {since.labels:,} new labels",
        "settings": f"which had other settings{judge}",
        "verdicts": "on the cases labelled now",
    }[since.cause]
    changes = {"sensitivity": since.drift.sensitivity, "specificity": since.drift.specificity}
    finding = "DRIFTED" if since.drift.drifted else "none beyond noise" if any(changes.values()) else "-"
    yield "drift", finding, f"since the check of {since.checked_at:%Y-%m-%d %H:%M} UTC, {compared}"
    for name, change in changes.items():
        if change:
            yield f"  {name}", f"{change.value:+.0%} ({change.low:+.0%} to {change.high:+.0%})", ""


def _share(estimate: Estimate | None) -> str:
    return "{} ({} to {})".format(*map(percent, estimate)) if estimate else "-"


def _number(estimate: Estimate | None) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*estimate) if estimate else "-"
