"""Masks the text of rows that no span carried in: goldens, runs, scores and labels."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore.paths import config_path
from spanscore.redaction.config import redactor_in_force
from spanscore.redaction.names import is_secret_name
from spanscore.redaction.redactor import Redactor

# Columns of any table, so that a new table is covered by naming its columns as the others do.
_TEXT = {"input", "output", "reason", "app_error", "fault", "note", "comment", "title"}
_RECORDS = {"golden", "case_json", "details"}

# Fields of a record. In the first kind the keys and numbers are the application's too; code reads the second.
_DATA = {"arguments", "result", "parameters"}
_STRUCTURE = {"name", "role", "model", "provider", "agent", "source", "target", "cut", "verdict", "forbidden_tools"}
_IDS = ("id", "span_id", "span_ids", "trace_id", "call_id", "session_id", "user_digest")


def redactor_of(con: DuckDBPyConnection) -> Redactor:
    [(path,)] = con.execute("SELECT path FROM duckdb_databases() WHERE database_name = current_database()").fetchall()
    return redactor_in_force(*([config_path(Path(path))] if path else []))


def masked_rows(
    con: DuckDBPyConnection, columns: Sequence[str], rows: Iterable[Sequence[Any]]
) -> Iterator[Sequence[Any]]:
    places = [(at, name in _RECORDS) for at, name in enumerate(columns) if name in _TEXT or name in _RECORDS]
    if not places:
        return iter(rows)
    redactor = redactor_of(con)
    is_suspect = cache(lambda text: redactor.might_match(text.encode(errors="replace")))  # reasons recur

    def masked(row: Sequence[Any]) -> Sequence[Any]:
        for at, is_record in places:
            if (text := row[at]) and is_suspect(text):
                row = list(row)
                row[at] = _masked_json(text, redactor) if is_record else redactor.text(text)
        return row

    return map(masked, rows)


def masked_record(record: Any, redactor: Redactor) -> Any:
    """A golden, a case or a score's details, as JSON data. It keeps its shape, its numbers and its ids."""
    if isinstance(record, list):
        return [masked_record(item, redactor) for item in record]
    if isinstance(record, dict):
        return {key: _masked_field(key, value, redactor) for key, value in record.items()}
    return redactor.text(record) if isinstance(record, str) else record


def _masked_field(key: str, value: Any, redactor: Redactor) -> Any:
    if key in _IDS or key.endswith("_span_id"):
        return value
    if key in _STRUCTURE:
        return masked_record(value, redactor.secrets_only)
    if key == "metadata" and isinstance(value, dict):
        return redactor.value(value) | {name: item for name, item in value.items() if name == "source_trace_id"}
    if key in _DATA or isinstance(value, str) or is_secret_name(key):
        return next(iter(redactor.value({key: value}).values()))
    return masked_record(value, redactor)


def _masked_json(text: str, redactor: Redactor) -> str:
    record = json.decode(text)
    masked = masked_record(record, redactor)
    return text if masked == record else json.encode(masked).decode()
