"""Starting, filling and ending a span, for the decorators and the integrations. Nothing here raises."""

import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context, get_current
from opentelemetry.trace import SpanKind, StatusCode, TraceFlags

from spanscore import ambient, conventions, guard
from spanscore.capture import values as capture
from spanscore.capture.forms import form_of_error
from spanscore.tracing import runtime

_CAPTURING_TEXT = guard.Guard("capturing a text")
_PAUSES = ("ApprovalRequired", "CallDeferred", "WaitingForEvent")
"""How a tool of Pydantic AI or LlamaIndex stops to wait."""
_SIGNALS = ("GraphBubbleUp", *_PAUSES)
_ARGUMENTS = frozenset({conventions.INPUT, conventions.TOOL_ARGUMENTS})
_REPLAYED = (conventions.EXECUTE_TOOL, conventions.RETRIEVAL)


class Span:
    """An SDK span, and the attributes that it gets when it ends."""

    __slots__ = ("_arguments", "_attributes", "_cut", "_runtime", "captures_content", "context", "is_recording", "otel")

    def __init__(self, otel: trace.Span, parent: Context, owner: runtime.Runtime, attributes: dict[str, Any]) -> None:
        self.otel = otel
        self.context = trace.set_span_in_context(otel, parent)
        """The context in which this span is current."""
        self.is_recording = otel.is_recording()
        """False for the root of a trace that is sampled out, and after `end()`."""
        self.captures_content = self.is_recording and owner.capture_content
        """If False, `set_json` and `set_text` do nothing, so their arguments need not be built."""
        self._runtime = owner
        self._attributes = attributes
        self._arguments = "null"
        self._cut: list[str] = []

    def current(self) -> AbstractContextManager[None]:
        """A block in which this span is the parent of new ones. It does not end the span."""
        return ambient.entered(self.context)

    @contextmanager
    def running(self) -> Iterator[None]:
        """The same, but an exception fails and ends the span."""
        try:
            with self.current():
                yield
        except BaseException as error:
            self.fail(error)
            self.end()
            raise

    def set(self, name: str, value: Any) -> None:
        """An attribute that is not content, such as a model's name or a count. None is skipped."""
        if value is not None:
            self._attributes[name] = capture.well_formed(value) if type(value) is str else value

    def set_json(self, name: str, value: object, *, is_plain: bool = False) -> None:
        """Content of any type, as bounded and masked JSON text. The value is read now."""
        if self.captures_content:
            owner = self._runtime
            try:
                text, is_cut = capture.to_json(value, owner.max_chars, owner.redactor.text, is_plain=is_plain)
                if name in _ARGUMENTS:
                    self._arguments = text
                if is_cut or owner.is_shared:
                    self._set_content(name, text, is_cut)
                else:
                    self._attributes[name] = text
            except Exception as error:
                guard.report("capturing a value", error)
                self.mark_cut(name)

    def set_form(self, form: object) -> None:
        """Whole or not at all, and its absence is no cut: only a replayed run reads it."""
        if form:
            self.set_json(conventions.FORM, form)
            if conventions.FORM in self._cut:
                self._cut.remove(conventions.FORM)
                self._attributes.pop(conventions.FORM, None)

    def set_text(self, name: str, text: str) -> None:
        """Content as bounded and masked plain text."""
        if self.captures_content:
            with _CAPTURING_TEXT:
                self._set_content(name, *capture.to_text(text, self._runtime.max_chars, self._runtime.redactor.text))

    def set_texts(self, name: str, texts: object) -> None:
        """Content as a masked list of short texts."""
        if self.captures_content:
            self._attributes[name] = self._runtime.redactor.value(texts)

    def mark_cut(self, name: str) -> None:
        """Says that an attribute holds only part of its value."""
        if name not in self._cut:
            self._cut.append(name)

    def fail(self, error: BaseException | str, message: str = "") -> None:
        """Records an exception, or an error's type and message."""
        if not self.is_recording:
            return
        if _is_control_flow(error):
            self.note_pause(error)
            return
        with guard.Guard("recording an error"):
            kind = self._attributes[conventions.ERROR_TYPE] = error if isinstance(error, str) else type_name(error)
            details = self._error_details(error, message) or {}
            message = details.get("exception.message", "")
            self.otel.set_status(StatusCode.ERROR, f"{kind}: {message}" if message else kind)
            if isinstance(error, BaseException):
                self.otel.add_event("exception", {"exception.type": kind, **details})
                if details and self._attributes.get(conventions.OPERATION) in _REPLAYED:
                    self._keep_form_of(error)

    @guard.guarded
    def note_pause(self, error: Any) -> None:
        """Records that the work waits for a person, and what it asks, if that is what the exception is for."""
        if type(error).__name__ == "GraphInterrupt":
            self.set_json(conventions.PAUSED, [asked.value for asked in error.args[0]])
        elif type(error).__name__ in _PAUSES:
            self.set_json(conventions.PAUSED, [])

    def end(self, end_time: int | None = None) -> None:
        """Only the first call counts."""
        if not self.is_recording:
            return
        self.is_recording = self.captures_content = False
        if not self.otel.is_recording():  # the application ended it
            return
        if self._cut:
            self._attributes[conventions.CUT] = self._cut
        if not self._runtime.capture_content:
            self._attributes[conventions.CONTENT] = False
        try:
            if self._runtime.is_shared:
                self.otel.set_attributes(self._attributes)
            else:
                runtime.handed_over[self.otel.get_span_context().span_id] = self._attributes
            self.otel.end(end_time)
        except Exception as error:
            guard.report("ending a span", error)

    def _set_content(self, name: str, text: str, is_cut: bool) -> None:
        # Our own export masks every span, a batch at a time. Other exporters must be handed masked text.
        self._attributes[name] = self._runtime.redactor.text(text) if self._runtime.is_shared else text
        if is_cut:
            self.mark_cut(name)

    @guard.guarded
    def _keep_form_of(self, error: BaseException) -> None:
        self.set_form(form_of_error(error))
        if self._runtime.redactor.quotes_secret(self._attributes.get(conventions.FORM, ""), self._arguments):
            del self._attributes[conventions.FORM]

    def _error_details(self, error: BaseException | str, message: str) -> dict[str, str]:
        """Nothing, if the error may quote what must not be recorded. The spans that it passes next then omit it too."""
        owner, trace_id = self._runtime, self.otel.get_span_context().trace_id
        if not owner.capture_content or trace_id in owner.private_errors:
            return {}
        if self.captures_content:
            details = {"exception.message": message}
            if isinstance(error, BaseException):
                stack = "".join(traceback.format_exception(error))
                details = {"exception.message": _message(error), "exception.stacktrace": stack}
            mask = owner.redactor.text
            details = {name: mask(capture.to_text(text, owner.max_chars, mask)[0]) for name, text in details.items()}
            if not owner.redactor.quotes_secret("".join(details.values()), self._arguments):
                return details
        owner.keep_errors_private(trace_id)
        return {}


def start_span(
    name: str,
    attributes: dict[str, Any] | None = None,
    *,
    kind: SpanKind = SpanKind.INTERNAL,
    parent: Context | None = None,
    start_time: int | None = None,
) -> Span | None:
    """A started span that is not yet current, or None when tracing is off or the parent is sampled out.

    The root of a trace that is sampled out is a Span that records nothing. Make it current all the same, so that
    its children are left out with it.
    """
    owner = runtime.active
    if owner is None:
        return None
    try:
        context = get_current() if parent is None else parent
        if context.get(ambient.SUPPRESSED):
            return None
        above = trace.get_current_span(context).get_span_context()
        if owner.sampler.threshold and owner.tracer is owner.own_tracer:
            is_left_out = not above.trace_flags & TraceFlags.SAMPLED and above.is_valid and not above.is_remote
            if is_left_out and ambient.RECORDING not in context:
                return None
        if owner.is_shared:
            shown_name = owner.masked_name(name)
            if shown_name != name:  # the name is made from the attributes
                attributes = owner.redactor.secrets_only.value(attributes)
            otel = owner.tracer.start_span(shown_name, context, kind, attributes, None, start_time)
            if ambient.RECORDING in context and not otel.is_recording():
                otel = owner.own_tracer.start_span(name, context, kind, None, None, start_time)
        else:  # no other sampler or processor looks at the attributes, so they can wait for the span's end
            otel = owner.light_tracer.start_span(name, context, above, kind, start_time)
            if otel.is_recording():
                runtime.note_start(otel, context)
        return Span(otel, context, owner, dict(attributes or ()))
    except Exception as error:
        guard.report("starting a span", error)
        return None


def _is_control_flow(error: object) -> bool:
    """A generator being closed, a clean exit, a pause for a person, or LangGraph handing over to a parent graph."""
    if isinstance(error, SystemExit):
        return not error.code
    return isinstance(error, GeneratorExit) or any(kind.__name__ in _SIGNALS for kind in type(error).__mro__)


def type_name(error: BaseException) -> str:
    kind = type(error)
    return (
        kind.__qualname__ if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{kind.__qualname__}"
    )


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""
