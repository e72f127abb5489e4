"""One trace for each request to Flask, Django or Starlette, and for each message on a WebSocket.

Without a span around them, a request's retrieval and model calls would be separate cases. FastAPI makes such spans
itself, but keeps one open for a whole WebSocket, which would make a chat a single case.

A request's span continues the caller's traceparent and lasts until a streamed body ends. It is sent only if another
span starts inside it, and none is made if the app has its own TracerProvider or a span is current already. A background
task stays in its request's trace. A WebSocket message starts its trace in the task that calls `receive`; an earlier
task that answers from a queue stays in the connection's trace.
"""

import asyncio
import sys
from collections.abc import Callable, Mapping
from functools import partial
from time import time_ns
from typing import Any

from opentelemetry.context import Context, attach, get_current, set_value
from opentelemetry.trace import INVALID_SPAN, SpanKind, get_current_span, set_span_in_context

from spanscore import ambient, environment
from spanscore.guard import guarded
from spanscore.tracing import runtime
from spanscore.tracing.generators import follow_result
from spanscore.tracing.spans import Span, start_span

with environment.vetted():  # it loads $OTEL_PROPAGATORS
    from opentelemetry.propagate import extract

Describe = Callable[..., tuple[str, Mapping[str, str]] | None]
"""Gives a request's name and headers from the arguments of a framework's handler."""

_END_MESSAGE = "_spanscore_end_message"
_SERVER_ERROR = 500


class _Request(Span):
    """Sent only if a span starts inside it, so health checks and frames of audio leave nothing."""

    def __init__(self, started: Span, owner: runtime.Runtime) -> None:
        super().__init__(started.otel, set_value(ambient.REQUEST, self, started.context), owner, {})
        self._has_child = False
        self.ended_at: int | None = None
        self.outer: _Request | None = None
        """The request that a background task belongs to."""

    def note_child(self) -> None:
        if self.outer:
            self.outer.note_child()
        self._has_child = True
        if self.ended_at:  # the handler left the work to another task
            super().end(self.ended_at)

    def end(self, end_time: int | None = None) -> None:
        self.ended_at = self.ended_at or end_time or time_ns()
        if self._has_child:
            super().end(self.ended_at)


def _start(name: str, parent: Context, kind: SpanKind = SpanKind.SERVER) -> Span | None:
    owner = runtime.active
    if owner is None or owner.is_shared:  # an application with its own provider has chosen the shape of its traces
        return None
    span = start_span(name, kind=kind, parent=parent)
    return _Request(span, owner) if span and span.is_recording else span


@guarded
def _start_request(describe: Describe, *args: Any) -> Span | None:
    described = None if get_current_span().get_span_context().is_valid else describe(*args)
    return _start(described[0], extract(described[1], get_current())) if described else None


def _responded(span: Span, response: Any) -> Any:
    if getattr(response, "status_code", 0) >= _SERVER_ERROR:
        span.fail(str(response.status_code))
    if follow_result(response, span, None) is None:
        span.end()
    return response


def _flask_request(*_: object) -> tuple[str, Mapping[str, str]]:
    request = sys.modules["flask"].request
    return f"{request.method} {request.url_rule or ''}", request.headers


def _django_request(request: Any) -> tuple[str, Mapping[str, str]]:
    return request.method, request.headers  # the route is not known yet, and a path may hold personal data


def _asgi_request(scope: Any, *_: object) -> tuple[str, Mapping[str, str]] | None:
    if scope["type"] != "http":
        return None
    return scope["method"], {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}


def _handle(describe: Describe, wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    span = _start_request(describe, *args, *kwargs.values())
    if span is None:
        return wrapped(*args, **kwargs)
    with span.running():
        response = wrapped(*args, **kwargs)
    return _responded(span, response)


async def _handle_async(describe: Describe, wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    span = _start_request(describe, *args, *kwargs.values())
    if span is None:
        return await wrapped(*args, **kwargs)
    with span.running():
        response = await wrapped(*args, **kwargs)
    return _responded(span, response)


async def _run_task(wrapped: Callable[..., Any], task: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Sets work that follows the response apart from the work that made it, as FastAPI does for `BackgroundTasks`."""
    span = _start_task(task)
    if span is None:
        return await wrapped(*args, **kwargs)
    with span.running():
        await wrapped(*args, **kwargs)
    return span.end()


@guarded
def _start_task(task: Any) -> Span | None:
    current = get_current_span()
    if not current.get_span_context().is_valid or getattr(current, "name", "") == "fastapi.background_task":
        return None
    parent = dict(get_current())
    request = parent.pop(ambient.REQUEST, None)  # or the task's own span would count as work in it
    span = _start(f"BackgroundTask {getattr(task.func, '__name__', '')}", Context(parent), SpanKind.INTERNAL)
    if isinstance(span, _Request) and isinstance(request, _Request):
        span.outer = request
    return span


async def _receive(wrapped: Callable[..., Any], socket: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if end_previous := vars(socket).pop(_END_MESSAGE, None):
        end_previous()
    message = await wrapped(*args, **kwargs)
    _start_message(socket, message)
    return message


@guarded
def _start_message(socket: Any, message: dict[str, Any]) -> None:
    outside, task = get_current(), asyncio.current_task()
    current: Any = get_current_span(outside)
    is_in_own_span = current.is_recording() and not current.instrumentation_scope.name.startswith(
        ("fastapi", "starlette")
    )
    if task is None or is_in_own_span or message["type"] != "websocket.receive":
        return
    route = getattr(socket.scope.get("route"), "path", "")
    if (span := _start(f"WS {route} message", set_span_in_context(INVALID_SPAN))) is None:
        return

    def end(_: object = None) -> None:
        task.remove_done_callback(end)
        span.end()
        if get_current() is span.context:
            attach(outside)

    attach(span.context)  # `receive` runs in the handler's task, so the handler carries on in the span
    task.add_done_callback(end)
    setattr(socket, _END_MESSAGE, end)


WRAPPERS = {
    "flask.app": {"Flask.full_dispatch_request": partial(_handle, _flask_request)},
    "django.core.handlers.base": {
        "BaseHandler.get_response": partial(_handle, _django_request),
        "BaseHandler.get_response_async": partial(_handle_async, _django_request),
    },
    "starlette.applications": {"Starlette.__call__": partial(_handle_async, _asgi_request)},
    "starlette.background": {"BackgroundTask.__call__": _run_task},
    "starlette.websockets": {"WebSocket.receive": _receive},
}
