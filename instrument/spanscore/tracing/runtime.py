"""The state that `init()` creates: whose provider makes the spans, and where each finished span goes."""

import multiprocessing
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context, get_current
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, DEFAULT_ON
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import TraceFlags, TraceState

from spanscore import ambient, conventions, guard
from spanscore.capture import values as capture
from spanscore.export import scrubbing
from spanscore.export.encoding import Encoded, Origin, encode_span, origin_messages
from spanscore.export.outbox import Outbox
from spanscore.redaction.redactor import Redactor
from spanscore.tracing import unentered
from spanscore.tracing.deferral import Deferral, Finished
from spanscore.tracing.light_spans import LightTracer
from spanscore.tracing.sampling import DEFERRED, ConsistentSampler, UnseededIds

# Instrumentors that flatten a history into attributes pass the SDK's 128 long before they set the output and usage.
MAX_ATTRIBUTES = 8192
_POOL_WORKER_WAIT_SECONDS = 2
_REMEMBERED_TRACES = 10_000

active: "Runtime | None" = None
recorded: dict[int, Any] = {}
"""The `Recording` that gathers each trace, by trace id."""
handed_over: dict[int, dict[str, Any]] = {}
"""The attributes of spans that are ending, by span id. With no other reader, they skip the SDK's costly checks."""
untraced: tuple[str, ...] = ()
"""The model libraries that are loaded and that no integration covers."""
has_traced = False
on_first_span: Callable[[], object] | None = None


class Runtime:
    def __init__(
        self,
        *,
        outbox: Outbox | None,
        sampler: ConsistentSampler,
        redactor: Redactor,
        capture_content: bool,
        service: Mapping[str, str],
        database: Path | None = None,
    ) -> None:
        self.database = database
        """Where the spans go, unless that is an endpoint or nowhere."""
        self.outbox = outbox
        self.sampler = sampler
        self.deferral = Deferral()
        self.redactor = redactor
        self.masked_name = lru_cache(maxsize=1024)(redactor.text)
        self.capture_content = capture_content
        self.private_errors: OrderedDict[int, None] = OrderedDict()
        """The traces whose errors, from now on, keep only their type."""
        self._service = service
        self._origins: dict[tuple[int, int, int], tuple[Origin, object, object]] = {}
        self._last_state: tuple[TraceState | None, str] = (None, "")

        limits = _span_limits()
        self.max_chars = min(capture.MAX_CHARS, limits.max_span_attribute_length or capture.MAX_CHARS)
        self.own_provider = TracerProvider(
            sampler=sampler,
            resource=Resource.create(service),
            shutdown_on_exit=False,
            id_generator=UnseededIds(),
            span_limits=limits,
        )
        self.own_provider.add_span_processor(Processor(is_own=True))
        self.provider = self.own_provider
        self.tracer = self.own_tracer = self.own_provider.get_tracer(conventions.SCOPE)
        processors, scope = self.own_provider._active_span_processor, InstrumentationScope(conventions.SCOPE)
        self.light_tracer = LightTracer(sampler, processors, self.own_provider.resource, scope, limits)
        self.is_shared = False
        """Whether processors other than ours see our spans. If so, content is masked before it is set."""

    def adopt(self, provider: TracerProvider) -> None:
        """From now on the application's provider makes our spans, so that its exporters get them too."""
        self.is_shared = True
        self.provider = provider
        self.tracer = provider.get_tracer(conventions.SCOPE)
        limit = getattr(getattr(provider, "_span_limits", None), "max_span_attribute_length", None)
        self.max_chars = min(self.max_chars, limit or self.max_chars)

    def keep_errors_private(self, trace_id: int) -> None:
        self.private_errors[trace_id] = None
        if len(self.private_errors) > _REMEMBERED_TRACES:
            self.private_errors.popitem(last=False)

    def finish(self, span: ReadableSpan, attributes: Mapping[str, Any], *, is_own: bool) -> None:
        context = span.context
        recording = recorded.get(context.trace_id)
        state = context.trace_state
        if recording is not None:
            recording.add(self._encode(span, attributes, state), self.redactor)
            return
        if self.outbox is None or not context.trace_flags & TraceFlags.SAMPLED:
            return
        if is_own and not (self.sampler.by_session and DEFERRED in state):
            self.outbox.put(self._encode(span, attributes, state))
        elif self.sampler.by_session:
            self._thin(self.deferral.add(span, attributes))
        else:
            self._thin([Finished(span, attributes)])
        # Leaving `with Pool()` kills the workers, so there a job is not done until its spans are sent.
        parent = span.parent
        is_outermost = parent is None or parent.is_remote
        if is_outermost and "PoolWorker" in multiprocessing.current_process().name:
            self.outbox.secure(_POOL_WORKER_WAIT_SECONDS)

    @guard.guarded
    def release_held(self) -> None:
        """Decides by trace id on the spans that still wait for a session, before a flush or the process's end."""
        self._thin(self.deferral.release_all())

    def _thin(self, spans: list[Finished]) -> None:
        all_kept = self.provider is self.own_provider or self.provider.sampler in (ALWAYS_ON, DEFAULT_ON)
        for span, attributes, session in spans:
            state = self.sampler.thin(span.context, session, all_kept_so_far=all_kept)
            if state is not None and self.outbox:
                self.outbox.put(self._encode(span, attributes, state))

    def _encode(self, span: ReadableSpan, attributes: Mapping[str, Any], state: TraceState) -> Encoded:
        last_state, header = self._last_state
        if state is not last_state:
            header = state.to_header()
            self._last_state = (state, header)
        encoded = encode_span(span, attributes, header)
        hides_error = self.private_errors and span.context.trace_id in self.private_errors
        if hides_error or not self.capture_content or len(encoded) > scrubbing.MAX_SPAN_BYTES:
            holder = ScopeSpans.FromString(encoded)
            if not self.capture_content:
                scrubbing.remove_content(holder.spans[0])
            elif hides_error:
                scrubbing.remove_error_text(holder.spans[0], attributes.get(conventions.ERROR_TYPE))
            if len(encoded) > scrubbing.MAX_SPAN_BYTES and holder.ByteSize() > scrubbing.MAX_SPAN_BYTES:
                scrubbing.shrink(holder.spans[0], self.redactor)
            encoded = holder.SerializeToString()
        return self._origin(span), encoded

    def _origin(self, span: ReadableSpan) -> Origin:
        resource, scope = span.resource, span.instrumentation_scope
        key = (id(resource), id(scope), len(untraced))  # hashing a resource would serialise it
        known = self._origins.get(key)
        if known is None:
            hidden = () if self.capture_content else scrubbing.COMMAND_LINE
            attributes = {name: value for name, value in resource.attributes.items() if name not in hidden}
            if untraced:
                attributes[conventions.UNTRACED] = untraced
            outer, inner = origin_messages(resource, {**attributes, **self._service}, scope)
            scrubbing.mask_attributes(outer.resource.attributes, self.redactor)
            scrubbing.mask_attributes(inner.scope.attributes, self.redactor)
            origin = (outer.SerializeToString(), inner.SerializeToString())
            if len(self._origins) > 1000:
                self._origins.clear()
            known = self._origins[key] = (origin, resource, scope)  # held, so the ids stay theirs
        return known[0]


class Processor(SpanProcessor):
    """Hands spans to whichever runtime is active, since a provider cannot give a processor back."""

    def __init__(self, *, is_own: bool) -> None:
        self._is_own = is_own

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if active is None:
            return
        if span.parent is None and (scope := span.instrumentation_scope) and scope.name != conventions.SCOPE:
            unentered.note_root(span)
        context = get_current() if parent_context is None else parent_context
        if ambient.ATTRIBUTES in context:
            span.set_attributes(ambient.attributes_in(context))
        note_start(span, context)

    def on_end(self, span: ReadableSpan) -> None:
        runtime = active
        ours = handed_over.pop(span.context.span_id, {})
        if runtime is None:
            return
        try:
            if not has_traced and span.name != conventions.UNTRACED:
                _note_first_span()
            attributes = _copy(span.attributes)
            runtime.finish(span, attributes | ours if attributes else ours, is_own=self._is_own)
        except Exception as error:
            guard.report("encoding a span", error)
            if runtime.outbox:
                runtime.outbox.drop(1, "one could not be encoded")

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return active.outbox.flush(timeout_millis / 1000) if active and active.outbox else True


def note_start(span: trace.Span, context: Context) -> None:
    if ambient.RECORDING in context:
        recording: Any = context[ambient.RECORDING]
        recording.claim(span.get_span_context().trace_id)
    if ambient.REQUEST in context:
        request: Any = context[ambient.REQUEST]
        request.note_child()


def _note_first_span() -> None:
    global has_traced
    has_traced = True
    if on_first_span:
        on_first_span()


def _copy(attributes: Any) -> dict[str, Any]:
    try:
        copied: dict[str, Any] = attributes.copy()  # several times quicker than reading the SDK's view item by item
    except AttributeError:
        return dict(attributes)
    return copied


def _span_limits() -> SpanLimits:
    is_set = {"OTEL_ATTRIBUTE_COUNT_LIMIT", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"} & os.environ.keys()
    return SpanLimits(max_span_attributes=None if is_set else MAX_ATTRIBUTES)
