"""Reads people's verdicts from a file of labels, or from a field of a file of cases.

The case is in case_id, trace_id, session_id or id. The verdict is in label, verdict or passed: pass/fail, yes/no,
true/false, 1/0, good/bad or correct/incorrect; empty, skip or unsure is a skip. A row may have metric, labeller, note,
and the case_digest that the case had when it was labelled. One bad row stops the whole file.
"""

import reprlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case
from spanscore_scorer.datasets.case_files import CaseRow, read_cases
from spanscore_scorer.files.fields import Record, Text
from spanscore_scorer.files.rows import Row, field_name, read_rows
from spanscore_scorer.labelling.labels import Label

PASSES = ("pass", "passed", "yes", "y", "true", "t", "1", "1.0", "good", "correct")
FAILURES = ("fail", "failed", "no", "n", "false", "f", "0", "0.0", "bad", "incorrect")
SKIPS = ("", "skip", "skipped", "unsure", "?", "n/a")


def read_verdict(value: Any) -> bool | None:
    """None for a case that was left undecided."""
    spelling = "" if value is None else str(value).strip().lower().removesuffix(".")
    if spelling not in PASSES + FAILURES + SKIPS:
        raise ValueError(
            f"{reprlib.repr(value)} is not a verdict; write pass or fail, yes or no, true or false, 1 or 0"
        )
    return None if spelling in SKIPS else spelling in PASSES


class LabelRow(Record):
    aliases = {
        "verdict": "label",
        "passed": "label",
        "labeler": "labeller",
        "annotator": "labeller",
        "comment": "note",
        "notes": "note",
    }

    case_id: Text | None = None
    trace_id: Text | None = None
    session_id: Text | None = None
    id: Text | None = None
    metric: Text | None = None
    label: Annotated[bool | None, BeforeValidator(read_verdict)] = None
    labeller: Text | None = None
    note: Annotated[str | None, BeforeValidator(str)] = None
    case_digest: Text | None = None


class PlacedLabel(NamedTuple):
    place: str
    label: Label


def read_labels(
    path: Path,
    *,
    metric: str | None,
    labeller: str,
    chosen: Literal["random", "picked"],
    field: str | None = None,
    known_metrics: Collection[str] = (),
) -> list[PlacedLabel]:
    """`metric` and `labeller` are for rows that name none. `field` holds the verdict, if that has another name.

    One of `known_metrics` may be written in any case or spacing, as "Tool Correctness".
    """
    spellings = {field_name(name): name for name in known_metrics}
    rows = read_rows(path, {*LabelRow.names(), field_name(field or "label")})
    found: dict[tuple[str, str, str], PlacedLabel] = {}
    for row in rows:
        # In a row that `score` printed, `passed` is the metric's verdict and not a person's.
        source = field or ("label" if isinstance(row.fields, dict) and "method" in row.fields else None)
        given = LabelRow.from_row(_with_verdict_from(row, source) if source else row)
        case_id = given.case_id or given.trace_id or given.session_id or given.id
        if not case_id:
            raise SpanscoreError(f"{row.place}: field case_id: is required (or trace_id, or session_id)")
        if not (named := given.metric or metric):
            raise SpanscoreError(f"{row.place}: field metric: is required, unless --metric names it for the file")
        try:
            label = Label(
                case_id=case_id.strip(),
                metric=named if named in known_metrics else spellings.get(field_name(named), named.strip()),
                passed=given.label,
                labeller=(given.labeller or labeller).strip(),
                note=given.note,
                chosen=chosen,
                case_digest=given.case_digest,
            )
        except SpanscoreError as error:
            raise SpanscoreError(f"{row.place}: {error}") from error
        first = found.setdefault((label.case_id, label.metric, label.labeller), PlacedLabel(row.place, label))
        if first.label.passed != label.passed:
            raise SpanscoreError(f"{row.place}: field label: the same labeller said otherwise before ({first.place})")
    labels = list(found.values())
    if all(placed.label.passed is None for placed in labels):
        raise _no_verdicts(path, field or "label", rows)
    return labels


def read_labelled_cases(path: Path, field: str) -> tuple[list[Case], dict[str, bool], int]:
    """The cases that have a verdict in `field`, the verdicts by case id, and how many cases have none."""
    rows = read_rows(path, CaseRow.names())
    cases = read_cases(path)
    verdicts = {}
    for row, case in zip(rows, cases, strict=True):
        if (verdict := _verdict_in(row._replace(fields={**case.metadata, **row.fields}), field)) is not None:
            verdicts[case.id] = verdict
    if not verdicts:
        raise _no_verdicts(path, field, rows)
    return [case for case in cases if case.id in verdicts], verdicts, len(cases) - len(verdicts)


def _verdict_in(row: Row, field: str) -> bool | None:
    value = next((value for key, value in row.fields.items() if field_name(str(key)) == field_name(field)), None)
    try:
        return read_verdict(value)
    except ValueError as error:
        raise SpanscoreError(f"{row.place}: field {field}: {error}") from error


def _with_verdict_from(row: Row, field: str) -> Row:
    if not isinstance(row.fields, dict):
        return row
    others = {key: value for key, value in row.fields.items() if LabelRow.names().get(field_name(str(key))) != "label"}
    return row._replace(fields={**others, "label": _verdict_in(row, field)})


def _no_verdicts(path: Path, field: str, rows: Iterable[Row]) -> SpanscoreError:
    names = list(dict.fromkeys(str(key) for row in rows for key in row.fields))
    return SpanscoreError(
        f"{path}: no row has a verdict in the field {field}; name the right one with --label-field. "
        f"The fields are {', '.join(names[:30])}."
    )
