"""A check as one flat row, for `calibrate --format jsonl` and `csv`."""

from spanscore_scorer.labelling import Check, SinceLast, Subject
from spanscore_scorer.statistics import Confusion

ESTIMATES = (
    "agreement",
    "kappa",
    "sensitivity",
    "specificity",
    "balanced_accuracy",
    "length_bias",
    "uncorrected_rate",
    "corrected_rate",
    "sensitivity_change",
    "specificity_change",
)
ENDS = ("", "_low", "_high")
COLUMNS = [
    *Subject._fields,
    *("finding", "labels", "random_labels", "no_score"),
    *Confusion._fields,
    *(name + end for name in ESTIMATES for end in ENDS),
    *("correction_labels", "correction_unanswered", "correction_weighted"),
    *("suggested_threshold", "suggested_balanced_accuracy", "last_check", "drifted", "settings"),
]


def row_of(check: Check, since: SinceLast | None) -> list[object]:
    calibration, corrected = check.calibration, check.corrected
    agreement = calibration.agreement
    estimates = (
        agreement.accuracy,
        agreement.kappa,
        agreement.sensitivity,
        agreement.specificity,
        agreement.balanced_accuracy,
        calibration.length_bias,
        corrected and corrected.uncorrected,
        corrected and corrected.rate,
        since and since.drift.sensitivity,
        since and since.drift.specificity,
    )
    return [
        *check.subject,
        *(agreement.finding, len(check.pairs), sum(pair.random for pair in check.pairs), calibration.no_score),
        *agreement.counts,
        *(value for estimate in estimates for value in estimate or [None] * len(ENDS)),
        *((corrected.labels, corrected.unanswered, corrected.weighted) if corrected else [None] * 3),
        *(calibration.threshold or [None] * 2),
        *((since.checked_at, since.drift.drifted) if since else [None] * 2),
        check.settings,
    ]
