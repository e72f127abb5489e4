"""Compares one metric's results with people's verdicts on the same cases."""

from collections.abc import Sequence
from datetime import datetime
from statistics import mode
from typing import NamedTuple

from spanscore_scorer.statistics.agreement import Agreement, Threshold, agreement, length_bias, suggested_threshold
from spanscore_scorer.statistics.intervals import Estimate


class Pair(NamedTuple):
    person: bool
    passed: bool | None
    """None if the metric gave no score: it did not apply, or failed."""
    score: float | None = None
    length: int = 0
    """Of the answer, in characters."""
    case_id: str = ""
    labelled_at: datetime | None = None
    random: bool = False
    reason: str = ""


class Calibration(NamedTuple):
    agreement: Agreement
    """A case with no score counts as a wrong verdict, whatever its label."""
    no_score: int
    no_score_reason: str | None
    """The commonest."""
    only_verdict: bool | None
    """The verdict that the metric gave to every case that it scored, if people's varied."""
    length_bias: Estimate | None
    threshold: Threshold | None
    """These two are from the cases that have a score."""


def strict_agreement(pairs: Sequence[Pair]) -> Agreement:
    """A case with no score counts as a wrong verdict, so that a metric gains nothing by declining hard cases."""
    verdicts = [not pair.person if pair.passed is None else pair.passed for pair in pairs]
    return agreement(verdicts, [pair.person for pair in pairs])


def calibrate(pairs: Sequence[Pair]) -> Calibration:
    scored = [pair for pair in pairs if pair.passed is not None]
    judge, people = [bool(pair.passed) for pair in scored], [pair.person for pair in scored]
    reasons = [pair.reason for pair in pairs if pair.passed is None]
    strict = strict_agreement(pairs)
    # A few missing scores must not hide that it passes everything.
    if agreement(judge, people).finding == "useless":
        strict = strict._replace(finding="useless")
    return Calibration(
        strict,
        no_score=len(reasons),
        no_score_reason=mode(reasons) if reasons else None,
        only_verdict=judge[0] if len(set(judge)) == 1 and len(set(people)) == 2 else None,
        length_bias=length_bias(judge, people, [pair.length for pair in scored]),
        threshold=suggested_threshold([pair.score or 0.0 for pair in scored], people),
    )
