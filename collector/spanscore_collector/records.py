"""Spans and log records as they were received, with attribute values as plain JSON data."""

from typing import Any

from msgspec import Struct

Attributes = dict[str, Any]

STATUS_UNSET, STATUS_OK, STATUS_ERROR = 0, 1, 2


class Resource(Struct, omit_defaults=True, gc=False):
    attributes: Attributes = {}
    schema_url: str = ""
    dropped_attributes: int = 0


class Scope(Struct, omit_defaults=True, gc=False):
    name: str = ""
    version: str = ""
    attributes: Attributes = {}
    schema_url: str = ""
    dropped_attributes: int = 0


class Event(Struct, omit_defaults=True, gc=False):
    name: str
    time_ns: int
    attributes: Attributes = {}
    dropped_attributes: int = 0


class Link(Struct, omit_defaults=True, gc=False):
    trace_id: str
    span_id: str
    attributes: Attributes = {}
    trace_state: str = ""
    flags: int = 0
    dropped_attributes: int = 0


class Span(Struct, gc=False):
    """Ids are lower-case hex. The spans of one request share their resource and scope objects."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    resource: Resource
    scope: Scope
    span_kind: int = 1
    status_code: int = STATUS_UNSET
    status_message: str = ""
    trace_state: str = ""
    flags: int = 0
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    dropped_attributes: int = 0
    dropped_events: int = 0
    dropped_links: int = 0


class Log(Struct, gc=False):
    trace_id: str | None
    span_id: str | None
    event_name: str
    time_ns: int
    body: Any
    attributes: Attributes
    resource: Resource
    scope: Scope
    observed_ns: int = 0
    severity_number: int = 0
    severity_text: str = ""
    flags: int = 0
    dropped_attributes: int = 0
