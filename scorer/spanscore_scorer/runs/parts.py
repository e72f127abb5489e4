"""Packs what a run did into requests that a server's API takes."""

import base64
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import json

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case
from spanscore_scorer.datasets.case_files import CaseRow
from spanscore_scorer.files.rows import Row, read_rows
from spanscore_scorer.goldens import golden_fields
from spanscore_scorer.runs.sources import active_redactor
from spanscore_scorer.runs.trials import Trial

PART_BYTES = 2 * 2**20
PART_ATTEMPTS = 1000
ERROR_CHARS = 500


class Entry(NamedTuple):
    fields: dict[str, Any]
    spans: bytes = b""


def case_entries(given: Iterable[Any] | str | os.PathLike[str]) -> list[Entry]:
    if isinstance(given, str | os.PathLike):
        rows = read_rows(Path(given), CaseRow.names())
    else:
        items = [given] if isinstance(given, Mapping) else given
        rows = [Row(f"case {number}", item) for number, item in enumerate(items, 1)]
    if any(isinstance(row.fields, Case) for row in rows):
        raise SpanscoreError("a server takes cases as dicts or as the path of a file, not as Case objects")
    redactor = active_redactor()
    return [Entry(redactor.value(CaseRow.from_row(row).model_dump(mode="json", exclude_defaults=True))) for row in rows]


def trial_entries(trials: Iterable[Trial]) -> Iterator[Entry]:
    redactor = active_redactor()
    for trial in trials:
        # Of a crash only the kind is sent: its message is in the trace.
        error = str(trial.error) if trial.stop_reason == "simulator_fault" else type(trial.error).__name__
        fields = {
            "trace_ids": trial.trace_ids,
            "golden": redactor.value(golden_fields(trial.golden.model_copy(update={"recorded_calls": None}))),
            "golden_id": trial.golden_id,
            "repeat": trial.repeat,
            "thread_id": trial.thread_id,
            "stop_reason": trial.stop_reason,
            "error": None if trial.error is None else error[:ERROR_CHARS],
        }
        if trial.player and trial.player.divergence:
            fields["divergence"] = trial.player.divergence[:ERROR_CHARS]
        if trial.player and (unasked := trial.player.unasked()):
            fields["unasked"] = {name: redactor.value(grounds) for name, grounds in unasked.items()}
        yield Entry(fields, b"".join(recording.request() for recording in trial.recordings))


def in_parts(field: str, entries: Iterable[Entry]) -> Iterator[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    spans, size = bytearray(), 0
    for entry in entries:
        weight = len(json.encode(entry.fields)) + len(entry.spans)
        if rows and (size + weight > PART_BYTES or len(rows) == PART_ATTEMPTS):
            yield {field: rows, "spans": base64.b64encode(spans).decode()}
            rows, spans, size = [], bytearray(), 0
        rows.append(entry.fields)
        spans += entry.spans  # protobuf messages merge by concatenation
        size += weight
    yield {field: rows, "spans": base64.b64encode(spans).decode()}
