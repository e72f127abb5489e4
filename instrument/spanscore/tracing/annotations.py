"""Says whose trace this is, and what they thought of it: session, user, version, metadata and feedback."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry.context import Context, get_current, set_value
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, get_current_span, set_span_in_context

from spanscore import ambient, conventions, guard
from spanscore.capture import values as capture
from spanscore.tracing import runtime
from spanscore.tracing.spans import start_span

MAX_CHARS = 4096


@contextmanager
def session(
    session_id: object, *, user_id: object = None, version: str | None = None, metadata: Mapping[str, Any] | None = None
) -> Iterator[None]:
    """Every span that starts in the block, and the one that is current, belongs to this conversation."""
    attributes = session_attributes(session_id, user_id, version, metadata) or {}
    _set_on_current_span(attributes)
    with ambient.entered(set_value(ambient.ATTRIBUTES, {**ambient.attributes_in(get_current()), **attributes})):
        yield


def annotate(*, user_id: object = None, version: str | None = None, metadata: Mapping[str, Any] | None = None) -> None:
    """Adds to the current trace, from any span in it."""
    _warn_if_outside_trace("annotate")
    _set_on_current_span(session_attributes(None, user_id, version, metadata) or {})


def trace_id() -> str | None:
    """The current trace's id, as `spanscore show` takes it."""
    context = get_current_span().get_span_context()
    return f"{context.trace_id:032x}" if context.is_valid else None


def trace_reference() -> str | None:
    """Text to keep, or to hand to a browser, so that `feedback` can find the current trace after it has ended."""
    span = get_current_span()
    context = span.get_span_context()
    if not context.is_valid:
        return None
    return f"{context.trace_id:x}-{context.span_id:x}-{context.trace_flags:x}-{getattr(span, 'start_time', 0):x}"


@guard.guarded
def feedback(
    value: bool | float | str, *, name: str = "user", comment: str | None = None, trace: str | None = None
) -> None:
    """Records a user's verdict on the current trace, or on the one that a `trace_reference()` names."""
    key = conventions.FEEDBACK_PREFIX + name
    keeps_text = runtime.active is not None and runtime.active.capture_content
    attributes = _storable({key: value, f"{key}.comment": comment if keeps_text else None})
    if trace is None:
        _warn_if_outside_trace("feedback")
        _set_on_current_span(attributes)
        return
    trace_number, span_number, flags, time = (int(part, 16) for part in trace.split("-"))
    parent = SpanContext(trace_number, span_number, is_remote=True, trace_flags=TraceFlags(flags & 0xFF))
    context = set_span_in_context(NonRecordingSpan(parent), Context({ambient.SAME_DECISION: True}))
    # Dated at its parent's start, so that a verdict given tomorrow does not make the trace a day long.
    if parent.is_valid and (span := start_span("feedback", attributes, parent=context, start_time=time)):
        span.end(time)


@guard.guarded
def session_attributes(
    session_id: object, user_id: object = None, version: object = None, metadata: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    ids = {conventions.CONVERSATION_ID: session_id, conventions.USER_ID: user_id, conventions.SERVICE_VERSION: version}
    return _storable(
        {name: str(value) for name, value in ids.items() if value is not None}
        | {f"{conventions.METADATA_PREFIX}{key}": value for key, value in (metadata or {}).items()}
    )


def _storable(values: Mapping[str, object]) -> dict[str, Any]:
    current = runtime.active
    mask = current.redactor.text if current else str
    attributes: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, str):
            attributes[name] = capture.to_text(value, MAX_CHARS, mask)[0]
        elif isinstance(value, bool | int | float):
            attributes[name] = value
        elif value is not None:
            attributes[name] = capture.to_json(value, MAX_CHARS, mask)[0]
    return current.redactor.value(attributes) if current and current.is_shared else attributes


def _set_on_current_span(attributes: Mapping[str, Any]) -> None:
    span = get_current_span()
    if runtime.active and span.is_recording():
        span.set_attributes(attributes)


def _warn_if_outside_trace(function: str) -> None:
    if runtime.active and trace_id() is None:
        guard.warn_once(function, "spanscore.%s() was called outside any trace, so nothing was recorded.", function)
