"""Starts a trace for each message on a WebSocket.

FastAPI keeps one span open for a whole connection. That would make a chat a single case, with its first question and
its last answer.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from opentelemetry.context import Context, attach, get_current
from opentelemetry.trace import INVALID_SPAN, SpanKind, get_current_span, set_span_in_context

from spanscore import runtime
from spanscore.guard import guarded
from spanscore.spans import Span, start_span

_MESSAGE = "_spanscore_message"


class _Message(Context):
    """The context in which a message is handled. Its span is sent only if read, since a socket may carry audio."""

    def __init__(self, span: Span, task: asyncio.Task[Any]) -> None:
        super().__init__(span.context)
        self._span, self._task, self._outside = span, task, get_current()
        self._was_read = self._is_over = False
        attach(self)  # `receive` runs in the handler's task, so the handler carries on in this context
        task.add_done_callback(self.end)

    def get(self, key: str, default: Any = None) -> Any:
        self._was_read = True
        if self._is_over:  # the handler passed the message to another task
            self._span.end()
        return super().get(key, default)

    def end(self, _: object = None) -> None:
        self._is_over = True
        self._task.remove_done_callback(self.end)
        if self._was_read:
            self._span.end()
        if get_current() is self:
            attach(self._outside)


async def _receive(wrapped: Callable[..., Any], socket: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if previous := vars(socket).pop(_MESSAGE, None):
        previous.end()
    message = await wrapped(*args, **kwargs)
    _begin(socket, message)
    return message


@guarded
def _begin(socket: Any, message: dict[str, Any]) -> None:
    # An application with its own provider has chosen the shape of its traces, as has one that opened a span here.
    if message["type"] != "websocket.receive" or not runtime.active or runtime.active.is_shared:
        return
    current: Any = get_current_span()
    if current.is_recording() and not current.instrumentation_scope.name.startswith(("fastapi", "starlette")):
        return
    name = f"WS {getattr(socket.scope.get('route'), 'path', '')} message"
    span = start_span(name, kind=SpanKind.SERVER, parent=set_span_in_context(INVALID_SPAN))
    if span and (task := asyncio.current_task()):
        setattr(socket, _MESSAGE, _Message(span, task))


WRAPPERS = {"starlette.websockets": {"WebSocket.receive": _receive}}
