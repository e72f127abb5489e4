"""OTLP/JSON under other names: Tempo's and Grafana's `batches`, the fields of OTLP before 0.15, and bare spans."""

from typing import Any

from spanscore_collector.dialects.values import as_dict, as_list, first_of
from spanscore_collector.importing.exports.fields import Record
from spanscore_collector.otlp.json_text import signals_in

OLD_NAMES = ("instrumentationLibrarySpans", "instrumentation_library_spans")
_ID_DIGITS = {"traceId": 32, "spanId": 16, "parentSpanId": 16}


def is_otlp(record: Record) -> bool:
    return bool(signals_in(record)) or _is_span(record) or _has_batches(record)


def _is_span(record: Record) -> bool:
    return "startTimeUnixNano" in record or "start_time_unix_nano" in record


def _has_batches(record: Record) -> bool:
    return any(_scopes(batch) is not None for batch in as_list(record.get("batches")))


def as_request(record: Record) -> Record | None:
    if not is_otlp(record):
        return None
    if _is_span(record):
        return {"resourceSpans": [{"scopeSpans": [{"spans": [_span(record)]}]}]}
    batches = first_of(record, "batches", "resourceSpans", "resource_spans")
    if not isinstance(batches, list):
        return record
    return {**record, "resource_spans": None, "resourceSpans": list(map(_resource, batches))}


def _scopes(batch: Any) -> Any:
    return first_of(as_dict(batch), "scopeSpans", "scope_spans", *OLD_NAMES)


def _resource(batch: Any) -> Record:
    scopes = [
        {
            "scope": first_of(group, "scope", "instrumentationLibrary", "instrumentation_library"),
            "spans": list(map(_span, as_list(group.get("spans")))),
        }
        for group in map(as_dict, as_list(_scopes(batch)))
    ]
    return {"resource": as_dict(batch).get("resource"), "scopeSpans": scopes}


def _span(span: Any) -> Any:
    """Tempo drops an id's leading zeros."""
    for key, digits in _ID_DIGITS.items():
        if (given := as_dict(span).get(key)) and isinstance(given, str) and not given.endswith("="):
            span[key] = given.zfill(digits)
    return span
