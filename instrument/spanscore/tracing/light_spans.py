"""Our own spans, for as long as no processor but ours looks at them.

The SDK gives each span several locks and bounded lists, which are a third of the cost of a traced call and which most
of our spans never use. These get them only once something asks, as by adding an event.
"""

from collections.abc import Mapping
from time import time_ns
from typing import Any, NamedTuple

from opentelemetry import trace
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanLimits, SpanProcessor
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, TraceFlags

from spanscore import ambient
from spanscore.tracing.sampling import ConsistentSampler, UnseededIds

_RANDOM_ID = getattr(TraceFlags, "RANDOM_TRACE_ID", 0)  # earlier releases do not set it
_FLAGS = [TraceFlags(bits) for bits in range(4)]
_DROP = Decision.DROP
_ids = UnseededIds()


class LightTracer(NamedTuple):
    sampler: ConsistentSampler
    processors: SpanProcessor
    resource: Resource
    scope: InstrumentationScope
    limits: SpanLimits

    def start_span(
        self, name: str, context: Context, parent: SpanContext, kind: SpanKind, start_time: int | None
    ) -> trace.Span:
        """`parent` is that of the context. No processor is told of the start."""
        has_parent = parent.is_valid
        trace_id = parent.trace_id if has_parent else _ids.generate_trace_id()
        result = self.sampler.decide(context, parent, trace_id)
        is_sampled = result.decision is not _DROP
        flags = _FLAGS[is_sampled | (parent.trace_flags & _RANDOM_ID if has_parent else _RANDOM_ID)]
        ids = SpanContext(trace_id, _ids.generate_span_id(), False, flags, result.trace_state)
        if not is_sampled:
            return NonRecordingSpan(ids)
        attributes = ambient.attributes_in(context) if ambient.ATTRIBUTES in context else None
        return LightSpan(self, ids, parent if has_parent else None, name, kind, attributes, start_time)


class _WholeSpan(Span):
    """The SDK lets only a subclass be made by hand."""


class LightSpan(Span):
    """It has started, and is sampled."""

    _whole: Span | None = None
    _ended_at: int | None = None

    def __init__(
        self,
        tracer: LightTracer,
        ids: SpanContext,
        parent: SpanContext | None,
        name: str,
        kind: SpanKind,
        attributes: Mapping[str, Any] | None,
        start_time: int | None,
    ) -> None:
        self._span_processor = tracer.processors
        self._ids = ids
        if attributes:
            limits = tracer.limits
            attributes = BoundedAttributes(
                limits.max_span_attributes, attributes, True, limits.max_span_attribute_length
            )
        self._given = tracer, parent, name, kind, attributes, time_ns() if start_time is None else start_time

    def get_span_context(self) -> SpanContext:
        return self._ids

    def is_recording(self) -> bool:
        return self._ended_at is None if self._whole is None else super().is_recording()

    def end(self, end_time: int | None = None) -> None:
        if self._whole is not None or self._ended_at is not None:
            super().end(end_time)
            return
        ended_at = self._ended_at = time_ns() if end_time is None else end_time
        tracer, parent, name, kind, attributes, started_at = self._given
        ended = ReadableSpan(
            name, self._ids, parent, tracer.resource, attributes, kind=kind, start_time=started_at, end_time=ended_at,
            instrumentation_scope=tracer.scope,
        )  # fmt: skip
        self._span_processor.on_end(ended)

    def __getattr__(self, field: str) -> Any:
        """Takes over the fields of a span that the SDK has made. Of two threads that do so, the first counts."""
        if field.startswith("__"):  # `copy` asks an instance that has no fields yet
            raise AttributeError(field)
        own = vars(self)
        whole = self._whole or own.setdefault("_whole", self._made_whole())
        for name, value in vars(whole).items():
            own.setdefault(name, value)
        return getattr(whole, field)

    def _made_whole(self) -> Span:
        tracer, parent, name, kind, attributes, started_at = self._given
        whole = _WholeSpan(
            name, self._ids, parent, resource=tracer.resource, attributes=attributes, kind=kind, limits=tracer.limits,
            instrumentation_scope=tracer.scope,
        )  # fmt: skip
        whole.start(started_at)
        if self._ended_at is not None:
            whole.end(self._ended_at)
        return whole
