"""Lives beside the application's own TracerProvider, whether that is set before `init()`, after it or never.

OpenTelemetry lets the global provider be set once. Taking that one chance would silence a provider set later, and
leaving it would lose other instrumentors' spans. So a stand-in holds the place without using up the chance.
"""

from collections.abc import Callable
from contextlib import ExitStack
from operator import methodcaller
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, Tracer, TracerProvider

from spanscore import guard
from spanscore.tracing import runtime
from spanscore.tracing.hooks import wrap

_joined: WeakSet[Any] = WeakSet()
"""What holds the span processors of each provider that has ours among them."""
_NO_PROVIDER = trace.NoOpTracerProvider()


class _FollowingTracer(trace.Tracer):
    """Instrumentors keep their tracer for good, so this one follows each change of provider."""

    def __init__(self, get_tracer: Callable[[trace.TracerProvider], trace.Tracer]) -> None:
        self._get_tracer = get_tracer
        self._latest: tuple[trace.TracerProvider, trace.Tracer] | None = None

    def start_span(self, *args: Any, **kwargs: Any) -> trace.Span:
        return self._current().start_span(*args, **kwargs)

    # The SDK's own version calls `start_span` on each entry, which matters when it decorates a function.
    start_as_current_span: Any = Tracer.start_as_current_span

    def _current(self) -> trace.Tracer:
        provider = trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider):
            provider = runtime.active.own_provider if runtime.active else _NO_PROVIDER
        if self._latest is None or self._latest[0] is not provider:
            self._latest = (provider, self._get_tracer(provider))
        return self._latest[1]


class _StandIn(trace.ProxyTracerProvider):
    """A proxy provider, because that is how libraries tell that they may still set their own."""

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _FollowingTracer(methodcaller("get_tracer", *args, **kwargs))

    def add_span_processor(self, processor: SpanProcessor) -> None:
        if runtime.active:
            runtime.active.is_shared = True
            runtime.active.own_provider.add_span_processor(processor)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return runtime.active.own_provider.force_flush(timeout_millis) if runtime.active else True


def join(undo: ExitStack) -> None:
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        _adopt()
    elif hasattr(trace, "_TRACER_PROVIDER") and hasattr(trace, "_set_tracer_provider"):
        trace._TRACER_PROVIDER = _StandIn()
        undo.callback(_withdraw)
        wrap(undo, trace, "_set_tracer_provider", _set_and_adopt)
    else:
        wrap(undo, trace, "set_tracer_provider", _set_and_adopt)
        guard.warn_once(
            "provider",
            "With this release of OpenTelemetry, spanscore records other instrumentors' spans only if the "
            "application sets a TracerProvider.",
        )


def _withdraw() -> None:
    if isinstance(trace._TRACER_PROVIDER, _StandIn):
        trace._TRACER_PROVIDER = None


def _set_and_adopt(set_provider: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    set_provider(*args, **kwargs)
    _adopt()


@guard.guarded
def _adopt() -> None:
    provider = trace.get_tracer_provider()
    # Beside a provider that is not the SDK's, ours goes on making our spans, in the same traces.
    if runtime.active and isinstance(provider, TracerProvider):
        _listen(provider._active_span_processor)
        runtime.active.adopt(provider)


def _listen(processors: Any) -> None:
    if processors not in _joined:
        _joined.add(processors)
        processors.add_span_processor(runtime.Processor(is_own=False))


@guard.guarded
def join_current() -> None:
    """Listens to the provider of the current span too, or a span started inside that one would lack its parent.

    Instrumentors are often given a provider that is never made the global one.
    """
    processors = getattr(trace.get_current_span(), "_span_processor", None)
    if processors and runtime.active and processors is not runtime.active.light_tracer.processors:
        _listen(processors)
