"""Carries the current span and session into pools and threads, which Python does only for asyncio tasks.

A daemon thread inherits only until the span that started it ends. To keep the context for longer, pass
`contextvars.copy_context().run` as its target.
"""

import threading
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing.pool import Pool
from typing import Any

from opentelemetry.context import Context, attach, detach, get_current
from opentelemetry.trace import NonRecordingSpan, get_current_span, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from spanscore import ambient
from spanscore.tracing import interception
from spanscore.tracing.hooks import wrap

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


class _Job:
    """Runs a function in the context of whoever submitted it, not of whoever happened to start the worker."""

    def __init__(self, function: Callable[..., Any], context: Context) -> None:
        self.__wrapped__ = function
        self._context = context
        self._allowed = interception.active.allowed() if interception.active else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        token = attach(self._context)
        try:
            return self.__wrapped__(*args, **kwargs)
        finally:
            detach(token)

    def __reduce__(self) -> tuple[Any, ...]:
        headers: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(headers, self._context)
        function = self.__wrapped__
        if self._allowed is not None:
            function = partial(interception.for_other_process, function, self._allowed)
        return _job_in_other_process, (function, headers, ambient.attributes_in(self._context))


def _job_in_other_process(function: Callable[..., Any], headers: dict[str, str], attributes: Mapping[str, Any]) -> _Job:
    context = Context({ambient.ATTRIBUTES: attributes, ambient.SAME_DECISION: True})
    return _Job(function, TraceContextTextMapPropagator().extract(headers, context))


class _Lent(Context):
    """A context that empties itself once its span has ended.

    A daemon thread may do one request's work, or go on to serve many, which must not be filed under that one.
    """

    def __init__(self, context: Context) -> None:
        span = get_current_span(context)
        self._was_recording = span.is_recording()
        self._span = weakref.ref(span)  # a span that is sampled out shows its end only by being collected
        super().__init__(set_span_in_context(NonRecordingSpan(span.get_span_context()), context))

    def get(self, key: str, default: Any = None) -> Any:
        return self.copy().get(key, default)

    def copy(self) -> dict[str, object]:
        span = self._span()
        is_answered = getattr(super().get(ambient.REQUEST), "ended_at", None)  # its span may never be ended
        if span is None or is_answered or (self._was_recording and not span.is_recording()):
            dict.clear(self)
        return dict(self)


def install(undo: ExitStack) -> None:
    wrap(undo, ThreadPoolExecutor, "submit", _submit_to_executor)
    wrap(undo, ProcessPoolExecutor, "submit", _submit_to_executor)
    for method in _POOL_METHODS:  # ThreadPool inherits them
        wrap(undo, Pool, method, _submit_to_pool)
    wrap(undo, threading.Thread, "start", _start_thread)


def _submit_to_pool(submit: Callable[..., Any], pool: object, /, *args: Any, **kwargs: Any) -> Any:
    if args:
        args = (_Job(args[0], get_current()), *args[1:])
    elif "func" in kwargs:
        kwargs["func"] = _Job(kwargs["func"], get_current())
    return submit(pool, *args, **kwargs)


def _submit_to_executor(
    submit: Callable[..., Any], executor: object, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    job = _Job(function, get_current())
    token = attach(Context())  # a worker started by this call outlives the caller's span
    try:
        return submit(executor, job, *args, **kwargs)
    finally:
        detach(token)


def _start_thread(start: Callable[..., None], thread: threading.Thread) -> None:
    context = get_current()
    if thread.daemon:
        context = _Lent(context) if get_current_span(context).get_span_context().is_valid else Context()
    if context:
        job = _Job(thread.run, context)

        def run() -> None:
            vars(thread).pop("run", None)  # breaks the cycle that would keep the thread and the span alive
            job()

        vars(thread)["run"] = run
    start(thread)
