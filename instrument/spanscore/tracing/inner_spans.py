"""Spans of ours inside another span of our own provider, for which the SDK has nothing to decide.

The SDK gives each span several locks and bounded lists, which are a third of the cost of a traced call and which most
of our spans never use. These get them only once something asks, as by adding an event.
"""

from collections.abc import Mapping
from time import time_ns
from typing import Any, NamedTuple

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanLimits, SpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind

from spanscore.tracing.sampling import UnseededIds

_new_id = UnseededIds().generate_span_id


class Maker(NamedTuple):
    """What a tracer would give each of its spans."""

    processors: SpanProcessor
    resource: Resource
    scope: InstrumentationScope
    limits: SpanLimits


class _WholeSpan(Span):
    """The SDK lets only a subclass be made by hand."""


class InnerSpan(Span):
    """A started span. Its parent is sampled, so it is too."""

    _whole: Span | None = None
    _ended_at: int | None = None

    def __init__(
        self,
        maker: Maker,
        parent: SpanContext,
        name: str,
        kind: SpanKind,
        attributes: Mapping[str, Any] | None,
        start_time: int | None,
    ) -> None:
        self._span_processor = maker.processors
        self._ids = SpanContext(parent.trace_id, _new_id(), False, parent.trace_flags, parent.trace_state)
        if attributes:
            limits = maker.limits
            attributes = BoundedAttributes(
                limits.max_span_attributes, attributes, True, limits.max_span_attribute_length
            )
        self._given = maker, parent, name, kind, attributes, time_ns() if start_time is None else start_time

    def get_span_context(self) -> SpanContext:
        return self._ids

    def is_recording(self) -> bool:
        return self._ended_at is None if self._whole is None else super().is_recording()

    def end(self, end_time: int | None = None) -> None:
        if self._whole is not None or self._ended_at is not None:
            super().end(end_time)
            return
        ended_at = self._ended_at = time_ns() if end_time is None else end_time
        maker, parent, name, kind, attributes, started_at = self._given
        ended = ReadableSpan(
            name, self._ids, parent, maker.resource, attributes, kind=kind, start_time=started_at, end_time=ended_at,
            instrumentation_scope=maker.scope,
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
        maker, parent, name, kind, attributes, started_at = self._given
        whole = _WholeSpan(
            name, self._ids, parent, resource=maker.resource, attributes=attributes, kind=kind, limits=maker.limits,
            instrumentation_scope=maker.scope,
        )  # fmt: skip
        whole.start(started_at)
        if self._ended_at is not None:
            whole.end(self._ended_at)
        return whole
