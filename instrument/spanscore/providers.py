"""Lives beside the application's own TracerProvider, whether that is set before `init()`, after it or never.

OpenTelemetry lets the global provider be set once. Taking that one chance would silence a provider set later, and
leaving it would lose other instrumentors' spans. So a stand-in holds the place without using up the chance.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from spanscore import guard, runtime
from spanscore.hooks import wrap

_joined: WeakSet[TracerProvider] = WeakSet()


class _FollowingTracer(trace.ProxyTracer):
    """Instrumentors keep their tracer for good, so this one follows each change of provider."""

    _source: trace.TracerProvider | None = None

    @property
    def _tracer(self) -> trace.Tracer:
        provider = trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider):
            if runtime.active is None:
                return self._noop_tracer
            provider = runtime.active.own_provider
        if self._real_tracer is None or provider is not self._source:
            self._real_tracer = provider.get_tracer(
                self._instrumenting_module_name, self._instrumenting_library_version, self._schema_url, self._attributes
            )
            self._source = provider
        return self._real_tracer


class _StandIn(trace.ProxyTracerProvider):
    """A proxy provider, because that is how libraries tell that they may still set their own."""

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _FollowingTracer(*args, **kwargs)

    def add_span_processor(self, processor: SpanProcessor) -> None:
        if runtime.active:
            runtime.active.is_shared = True
            runtime.active.own_provider.add_span_processor(processor)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return runtime.active.own_provider.force_flush(timeout_millis) if runtime.active else True


def join(undo: ExitStack) -> None:
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace._TRACER_PROVIDER = _StandIn()
        undo.callback(_withdraw)
        wrap(undo, trace, "_set_tracer_provider", _set_and_adopt)
    else:
        _adopt()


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
        if provider not in _joined:
            _joined.add(provider)
            provider.add_span_processor(runtime.Processor(is_own=False))
        runtime.active.adopt(provider)
