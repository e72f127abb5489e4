"""Keeps checks in the store, and measures a metric's drift since the last one.

Drift compares the last check's labels with those made since or, if the judge or the settings have changed, with all.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore_collector.case import digest
from spanscore_collector.store import tables
from spanscore_scorer.labelling.calibration import strict_agreement
from spanscore_scorer.labelling.checks import Check
from spanscore_scorer.statistics.agreement import Confusion, Drift, drift


class SinceLast(NamedTuple):
    checked_at: datetime
    judge_model: str | None
    """The judge of that check."""
    cause: Literal["labels", "settings", "verdicts"]
    """What differs: there are new labels, which alone are compared; the judge or the settings; or only verdicts."""
    labels: int
    drift: Drift


class _Earlier(NamedTuple):
    checked_at: datetime
    judge_model: str | None
    metric_key: str
    digest: str
    counts: list[int]


def record_checks(
    con: DuckDBPyConnection, checks: Sequence[Check], scope: str = "", *, dry_run: bool = False
) -> list[SinceLast | None]:
    """Stores the checks, unless it is a `dry_run`, and compares each with the last of the same scope.

    A check that finds what the last one found is not stored, and gets the same answer, so looking twice hides nothing.
    """
    now = datetime.now(UTC)
    scope = scope and digest(scope.encode(errors="replace"))  # a filter may name a user, who may ask to be erased
    found, rows = [], []
    for check in checks:
        earlier = _earlier(con, check, scope)
        content = digest(json.encode(sorted((pair.case_id, pair.person, pair.passed) for pair in check.pairs)))
        own = [old for old in earlier if old.metric_key == check.subject.metric_key]
        if own and own[-1].digest == content:
            earlier = [old for old in earlier if old.checked_at < own[-1].checked_at]
            own.pop()
        else:
            agreement = check.calibration.agreement
            rows.append((now, *check.subject, scope, *agreement.counts, agreement.finding, content))
        found.append(_since((own or earlier)[-1], check) if earlier else None)
    if not dry_run:
        tables.insert_rows(con, "calibrations", rows)
    return found


def _earlier(con: DuckDBPyConnection, check: Check, scope: str) -> list[_Earlier]:
    subject = check.subject
    rows = con.execute(
        f"SELECT checked_at, judge_model, metric_key, digest, [{', '.join(Confusion._fields)}] FROM calibrations "
        "WHERE metric = ? AND method = ? AND conversations = ? AND scope = ? ORDER BY checked_at, metric_key",
        [subject.metric, subject.method, subject.conversations, scope],
    ).fetchall()
    return [_Earlier(*row) for row in rows]


def _since(last: _Earlier, check: Check) -> SinceLast:
    cause: Literal["labels", "settings", "verdicts"] = "verdicts"
    pairs = check.pairs
    if last.metric_key != check.subject.metric_key:
        cause = "settings"
    elif new := [pair for pair in pairs if pair.labelled_at and pair.labelled_at > last.checked_at]:
        cause, pairs = "labels", new  # the old ones would water a change down
    change = drift(Confusion(*last.counts), strict_agreement(pairs).counts)
    return SinceLast(last.checked_at, last.judge_model, cause, len(pairs), change)
