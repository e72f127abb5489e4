"""Jaeger's JSON, as its page downloads it and its HTTP API returns it, or the spans taken out of that."""

from collections.abc import Iterator
from typing import Any

from spanscore_collector.dialects.values import as_dict, as_list, as_number
from spanscore_collector.importing.exports import fields
from spanscore_collector.importing.exports.fields import Record, Unreadable
from spanscore_collector.otlp.admission import Admission
from spanscore_collector.records import STATUS_ERROR, Attributes, Event, Link, Resource, Scope, Span


def is_trace(record: Record) -> bool:
    return any("operationName" in as_dict(span) for span in as_list(record.get("spans"))[:1])


def read_trace(trace: Record, admission: Admission) -> Iterator[Span]:
    processes = {name: _resource(process) for name, process in as_dict(trace.get("processes")).items()}

    def read(span: Record) -> Span:
        return _span(span, processes.get(str(span.get("processID"))) or _resource(span.get("process")))

    return fields.each(read, trace["spans"], admission)


def is_span(record: Record) -> bool:
    return record.keys() >= {"traceID", "spanID", "operationName"}


def read_span(span: Record, admission: Admission) -> Iterator[Span]:
    return read_trace({"spans": [span]}, admission)


def _span(span: Record, resource: Resource) -> Span:
    tags = _tags(span.get("tags"))
    trace_id, start_ns = fields.trace_id(span.get("traceID")), _nanoseconds(span.get("startTime"))
    older = fields.text(span.get("parentSpanID"))  # in place of a reference, or beside it
    parent_id, links = fields.parent_id(older) if older.strip("0") else None, []
    for reference in map(as_dict, as_list(span.get("references"))):
        link = Link(fields.trace_id(reference.get("traceID")), fields.span_id(reference.get("spanID")))
        if parent_id in (None, link.span_id) and link.trace_id == trace_id and reference.get("refType") == "CHILD_OF":
            parent_id = link.span_id
        else:
            links.append(link)
    status = fields.STATUS_CODES.get(str(tags.pop("otel.status_code", "")), 0)
    name, version = (
        tags.pop(f"otel.scope.{part}", tags.pop(f"otel.library.{part}", None)) for part in ("name", "version")
    )
    return Span(
        trace_id,
        fields.span_id(span.get("spanID")),
        parent_id,
        fields.text(span.get("operationName")),
        start_ns,
        fields.in_range(start_ns + _nanoseconds(span.get("duration") or 0)),
        tags,
        resource,
        Scope(fields.text(name), fields.text(version)),
        span_kind=fields.SPAN_KINDS.get(str(tags.pop("span.kind", "")), 1),
        status_code=STATUS_ERROR if tags.pop("error", None) in (True, "true") else status,
        status_message=fields.text(tags.pop("otel.status_description", None)),
        trace_state=fields.text(tags.pop("w3c.tracestate", None)),
        events=tuple(_event(as_dict(log)) for log in as_list(span.get("logs"))),
        links=tuple(links),
    )


def _event(log: Record) -> Event:
    attributes = _tags(log.get("fields"))
    return Event(fields.text(attributes.pop("event", "log")), _nanoseconds(log.get("timestamp") or 0), attributes)


def _resource(process: Any) -> Resource:
    service = as_dict(process).get("serviceName")
    return Resource(_tags(as_dict(process).get("tags")) | ({"service.name": fields.text(service)} if service else {}))


def _tags(tags: Any) -> Attributes:
    return {str(tag["key"]): fields.attribute(tag.get("value")) for tag in as_list(tags) if "key" in as_dict(tag)}


def _nanoseconds(microseconds: Any) -> int:
    if (number := as_number(microseconds)) is None:
        raise Unreadable("a missing or unreadable time")
    return fields.in_range(int(number) * 1000)
