"""Phoenix's spans: from its API and command line, or as the rows of its data frame.

OpenTelemetry's Python SDK writes the same fields with `Span.to_json()`.

`get_spans_dataframe()` may be saved as Parquet, CSV, or JSON in any orientation.
"""

from collections.abc import Iterator
from typing import Any

from spanscore_collector.dialects import printed
from spanscore_collector.dialects.values import MAX_DEPTH, as_dict, as_list, first_of, parse
from spanscore_collector.importing.exports import fields
from spanscore_collector.importing.exports.fields import Record, Unreadable
from spanscore_collector.otlp.admission import Admission
from spanscore_collector.records import Attributes, Event, Resource, Scope, Span

_COLUMN = "attributes."
_KIND = "openinference.span.kind"
_JSON_TEXT = ("document.metadata", "_metadata", "parameters", "variables", "json_schema", "arguments", "value")
"""The last words of the attributes that Phoenix may have parsed, rather than put together from their parts."""
_NUMBERED = ("_messages", "documents", "embeddings", "llm.tools", "contents", "tool_calls", "prompts", "choices")


def is_span(record: Record) -> bool:
    return "start_time" in record and ("context.span_id" in record or "span_id" in _object(record, "context"))


def frame_rows(data: Record) -> list[Record] | None:
    """The rows of a frame that pandas saved by column, which is its default, by index, or split."""
    if isinstance(starts := data.get("start_time"), dict):
        return [{column: as_dict(cells).get(index) for column, cells in data.items()} for index in starts]
    if "start_time" in (columns := as_list(data.get("columns"))):
        return [dict(zip(map(str, columns), as_list(row), strict=False)) for row in as_list(data.get("data"))]
    return list(data.values()) if is_span(as_dict(next(iter(data.values()), None))) else None


def read_span(row: Record, admission: Admission) -> Iterator[Span]:
    context, status = _object(row, "context"), _object(row, "status")
    attributes = dict(_flattened("", _object(row, "attributes")))
    for column, value in row.items():
        if column.startswith(_COLUMN):
            attributes.update(_flattened(column.removeprefix(_COLUMN), _cell(column, value)))
    if (kind := fields.text(row.get("span_kind"))) not in ("", "UNKNOWN"):
        attributes.setdefault(_KIND, kind)
    start_ns = fields.time_ns(row["start_time"])
    yield Span(
        fields.trace_id(row.get("context.trace_id") or context.get("trace_id")),
        fields.span_id(row.get("context.span_id") or context.get("span_id")),
        fields.parent_id(row.get("parent_id")),
        fields.text(row.get("name")),
        start_ns,
        fields.time_ns(row["end_time"]) if row.get("end_time") else start_ns,
        attributes,
        Resource(dict(_flattened("", as_dict(_object(row, "resource").get("attributes"))))),
        Scope(),
        span_kind=fields.SPAN_KINDS.get(fields.text(row.get("kind")).rpartition(".")[2].lower(), 1),
        status_code=fields.STATUS_CODES.get(str(row.get("status_code") or status.get("status_code")), 0),
        status_message=fields.text(row.get("status_message") or status.get("description")),
        events=tuple(_event(as_dict(event), start_ns) for event in as_list(_listed(row.get("events")))),
    )


def _object(row: Record, column: str) -> Record:
    """A table holds it as text."""
    return as_dict(_listed(row.get(column)))


def _cell(column: str, value: Any) -> Any:
    """In CSV, a list of messages or documents is text."""
    return _listed(value) if column.endswith(_NUMBERED) and not column.startswith("attributes.gen_ai.") else value


def _listed(value: Any) -> Any:
    """A frame that came through Arrow holds NumPy's arrays, which print with no commas."""
    if not isinstance(data := parse(value), str) or not data.startswith(printed.STARTS):
        return data
    try:
        return printed.read_printed(data)
    except printed.Shortened as error:
        raise Unreadable(f"a list in which {error}") from error
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return data


def _event(event: Record, start_ns: int) -> Event:
    moment = first_of(event, "timestamp", "time")
    attributes = dict(_flattened("", as_dict(event.get("attributes"))))
    return Event(fields.text(event.get("name")), fields.time_ns(moment) if moment else start_ns, attributes)


def _flattened(name: str, value: Any, depth: int = MAX_DEPTH) -> Iterator[tuple[str, Any]]:
    """The attributes as they were sent. A data frame has null or NaN for those of other spans."""
    parts: Attributes | None = None
    if isinstance(value, dict) and name != "metadata" and not name.endswith(_JSON_TEXT):
        parts = value
    elif name.endswith(_NUMBERED) and any(isinstance(item, dict) for item in as_list(value)):
        parts = {str(index): item for index, item in enumerate(value)}
    if parts is not None and depth:
        for key, item in parts.items():
            yield from _flattened(f"{name}.{key}" if name else key, item, depth - 1)
    elif value is not None and value == value:
        yield name, fields.attribute(value)
