"""Encodes spans as OTLP protobuf, one at a time.

The stock encoder builds and copies a message for every value, and one lone surrogate fails its whole batch. Even
the protobuf library's messages would be a fifth of a traced call's cost, so the fields that every span has are framed
here. A test holds the bytes equal to the library's.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, SpanFlags, Status
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanKind, StatusCode

from spanscore.capture.values import well_formed

_LOCAL: int = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE: int = _LOCAL | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_KINDS: dict[int, Any] = {kind.value: Span.SpanKind.Value(f"SPAN_KIND_{kind.name}") for kind in SpanKind}
_INT64 = range(-(1 << 63), 1 << 63)
_UNSET = StatusCode.UNSET
# A field's tag is its number times 8, plus 1 for eight bytes, 2 for a length and bytes, or 5 for four bytes.
_FIELD_1, _FIELD_2, _PARENT_ID, _ATTRIBUTE = b"\x0a", b"\x12", b"\x22\x08", b"\x4a"
_TRACE_ID, _SPAN_ID, _START, _END, _FLAGS = b"\x0a\x10", b"\x12\x08", 0x39, 0x41, b"\x85\x01"
_pack_times = struct.Struct("<BQBQ").pack
_DOUBLE = struct.Struct("<d")
_LONGEST_LABEL = 32

Origin = tuple[bytes, bytes]
"""A ResourceSpans with only its resource, and a ScopeSpans with only its scope."""
Encoded = tuple[Origin, bytes]
"""The bytes are a ScopeSpans with one span. Joined, such messages parse as one that holds all their spans."""


def origin_messages(
    resource: Resource, attributes: Mapping[str, Any], scope: InstrumentationScope | None
) -> tuple[ResourceSpans, ScopeSpans]:
    resource_spans, scope_spans = ResourceSpans(schema_url=resource.schema_url), ScopeSpans()
    fill_attributes(resource_spans.resource.attributes, attributes)
    if scope:
        scope_spans.schema_url = scope.schema_url or ""
        scope_spans.scope.name = well_formed(scope.name)
        scope_spans.scope.version = scope.version or ""
        fill_attributes(scope_spans.scope.attributes, scope.attributes or {})
    return resource_spans, scope_spans


def encode_span(span: ReadableSpan, attributes: Mapping[str, Any], trace_state: str) -> bytes:
    context, parent = span.context, span.parent
    parts = [_TRACE_ID, context.trace_id.to_bytes(16), _SPAN_ID, context.span_id.to_bytes(8), _state(trace_state)]
    flags = _LOCAL
    if parent is not None:
        parts += (_PARENT_ID, parent.span_id.to_bytes(8))
        flags = _REMOTE if parent.is_remote else _LOCAL
    parts += (
        _name_and_kind(span.name, span.kind._value_),  # an enum's hash and its `value` are both Python calls
        _pack_times(_START, span.start_time or 0, _END, span.end_time or 0),
    )
    for key, value in attributes.items():
        if (kind := type(value)) is str:
            try:
                text = value.encode()
            except UnicodeEncodeError:  # a lone surrogate
                text = well_formed(value).encode()
            parts += (_before_text(key, len(text)), text)
        elif kind is int or kind is bool:
            parts.append(_recurring_attribute(key, value))
        elif kind is float:
            parts += (_recurring_attribute(key, 0.0)[: -_DOUBLE.size], _DOUBLE.pack(value))
        elif kind is list and len(value) == 1 and type(value[0]) is str and len(value[0]) <= _LONGEST_LABEL:
            parts.append(_recurring_attribute(key, tuple(value)))  # such as a model's reason to finish
        else:
            parts.append(_attribute(key, value))
    # The public properties lock and copy, even when there is nothing.
    has_lists = getattr(span, "_events", True) or getattr(span, "_links", True)
    if has_lists or span.status.status_code is not _UNSET or span.dropped_attributes:
        parts.append(_rarer_fields(span))
    parts += (_FLAGS, (flags | context.trace_flags).to_bytes(4, "little"))
    body = b"".join(parts)
    return _FIELD_2 + _varint(len(body)) + body


def build_request(spans: Iterable[Encoded]) -> bytes:
    """An ExportTraceServiceRequest, with one copy of each span."""
    by_origin: dict[Origin, list[bytes]] = {}
    for origin, span in spans:
        by_origin.setdefault(origin, []).append(span)
    parts = []
    for (resource, scope), group in by_origin.items():
        size = sum(map(len, group))
        before = resource + _FIELD_2 + _varint(len(scope) + size) + scope
        parts += [_FIELD_1, _varint(len(before) + size), before, *group]
    return b"".join(parts)


@lru_cache(8192)
def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


@lru_cache(8192)
def _before_text(key: str, size: int) -> bytes:
    """All of an attribute but its text: Span.attributes, KeyValue.key, KeyValue.value and AnyValue.string_value."""
    text = _FIELD_1 + _varint(size)
    pair = _key(key) + _FIELD_2 + _varint(len(text) + size) + text
    return _ATTRIBUTE + _varint(len(pair) + size) + pair


@lru_cache(8192)
def _key(key: str) -> bytes:
    return KeyValue(key=well_formed(key)).SerializeToString()


@lru_cache(64)
def _state(header: str) -> bytes:
    return Span(trace_state=header).SerializeToString()


@lru_cache(1024)
def _name_and_kind(name: str, kind: int) -> bytes:
    return Span(name=well_formed(name), kind=_KINDS[kind]).SerializeToString()


def _attribute(key: str, value: Any) -> bytes:
    message = Span()
    fill_value(message.attributes.add(key=well_formed(key)).value, value)
    return message.SerializeToString()


_recurring_attribute = lru_cache(4096, typed=True)(_attribute)


def fill_attributes(target: Any, attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        fill_value(target.add(key=well_formed(key)).value, value)


def fill_value(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = well_formed(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and int(value) in _INT64:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, Sequence):
        target.array_value.SetInParent()
        for item in value:
            fill_value(target.array_value.values.add(), item)
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()
        fill_attributes(target.kvlist_value.values, value)
    elif value is None:
        target.SetInParent()
    else:
        target.string_value = well_formed(str(value))


def read_attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: read_value(pair.value) for pair in pairs}


def read_value(value: AnyValue) -> Any:
    field = value.WhichOneof("value")
    if field == "array_value":
        return [read_value(item) for item in value.array_value.values]
    if field == "kvlist_value":
        return read_attributes(value.kvlist_value.values)
    return getattr(value, field) if field else None


def _rarer_fields(span: ReadableSpan) -> bytes:
    message = Span(dropped_attributes_count=span.dropped_attributes)
    if span.status.status_code is not _UNSET:
        message.status.code = Status.StatusCode.ValueType(span.status.status_code.value)
        message.status.message = well_formed(span.status.description or "")
    for event in span.events:
        message.dropped_events_count = span.dropped_events
        added = message.events.add(
            name=well_formed(event.name),
            time_unix_nano=event.timestamp,
            dropped_attributes_count=event.dropped_attributes,
        )
        fill_attributes(added.attributes, event.attributes or {})
    for link in span.links:
        message.dropped_links_count = span.dropped_links
        linked = message.links.add(
            trace_id=link.context.trace_id.to_bytes(16),
            span_id=link.context.span_id.to_bytes(8),
            trace_state=link.context.trace_state.to_header(),
            flags=(_REMOTE if link.context.is_remote else _LOCAL) | link.context.trace_flags,
            dropped_attributes_count=link.dropped_attributes,
        )
        fill_attributes(linked.attributes, link.attributes or {})
    return message.SerializeToString()
