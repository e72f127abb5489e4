"""Follows a model's response body while the app reads it.

Streams, `.stream()` helpers and raw responses all read and close one httpx response. Watching that response leaves the
app with the SDK's own objects, so their types and attributes cannot differ from an untraced call's.
"""

import os
import sys
import weakref
from collections.abc import AsyncIterator, Callable, Container, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from spanscore.guard import guarded
from spanscore.integrations.events import cut_after_events
from spanscore.integrations.model_call import ModelCall


class _Body:
    """Holds no reference to its response, whose collection is the only sign of a stream that the app dropped."""

    def __init__(self, response: Any, call: ModelCall) -> None:
        self.call = call
        self.left = False
        """The app broke out of its loop, and may or may not come back."""
        self._reading = False
        self._key = id(response)
        self._response = weakref.ref(response, lambda _: self.end(idle=True))

    def end(self, error: BaseException | None = None, *, idle: bool = False) -> None:
        # Of two threads that get here together, one pops it.
        if _open.get(self._key) is self and _open.pop(self._key, None) is not None:
            self.call.end(error, idle=idle)

    def closed(self) -> None:
        # httpx also closes a response from inside a read, before it hands over the last bytes or the error.
        if not self._reading:
            self.end()

    def looping(self, loop: object) -> None:
        self.left = False
        self._loop = weakref.ref(loop, lambda _: setattr(self, "left", True))

    def follow(self, chunks: Iterator[bytes], *, sized: bool) -> Iterator[bytes]:
        with self._being_read():
            for chunk in chunks:
                yield from self._hand_out(chunk, sized)

    async def follow_async(self, chunks: Any, *, sized: bool) -> AsyncIterator[bytes]:
        with self._being_read():
            async with aclosing(chunks):
                async for chunk in chunks:
                    for piece in self._hand_out(chunk, sized):
                        yield piece

    @contextmanager
    def _being_read(self) -> Iterator[None]:
        self._reading = True
        try:
            yield
        except GeneratorExit:
            self.end(idle=True)
            raise
        except BaseException as error:
            self.end(error)
            raise
        self.end()

    def _hand_out(self, chunk: bytes, sized: bool) -> Iterator[bytes]:
        self._reading = self.left = False
        # One event at a time, so that the span holds what the app was given and not what had merely arrived.
        for piece in cut_after_events(chunk) if self.call.is_stream and not sized else (chunk,):
            self.call.record_body(piece)
            yield piece
        self._reading = True


_open: dict[int, _Body] = {}
"""By the id of the response. A forked child leaves its parent's streams to the parent."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)


def watch(response: Any, call: ModelCall) -> None:
    """Feeds the call with the response's body, and ends it when that is read, closed or dropped."""
    call.expect(response.headers.get("content-type", ""))
    _open[id(response)] = _Body(response, call)


def end_left_streams(trace_ids: Container[int] | None = None) -> None:
    """Ends the spans of streams whose loop the app has left without closing them."""
    for body in _open.copy().values():
        if body.left and (trace_ids is None or body.call.span.otel.get_span_context().trace_id in trace_ids):
            body.end(idle=True)


def end_open_streams() -> None:
    for body in _open.copy().values():
        body.end(idle=True)


def _reading(follow: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(wrapped: Callable[..., Any], response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        chunks = wrapped(*args, **kwargs)
        body = _open.get(id(response))
        return follow(body, chunks, sized=any((*args, *kwargs.values()))) if body else chunks

    return wrapper


def _reading_content(wrapped: Callable[..., Any], response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (body := _open.get(id(response))) is None:
        return wrapped(*args, **kwargs)

    def iter_content(chunk_size: int | None = 1, decode_unicode: bool = False) -> Any:
        chunks = body.follow(wrapped(chunk_size), sized=chunk_size is not None)
        decode = sys.modules["requests.utils"].stream_decode_response_unicode
        return decode(chunks, response) if decode_unicode else chunks

    return iter_content(*args, **kwargs)


def _closing(wrapped: Callable[..., Any], response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if body := _open.get(id(response)):
        body.closed()
    return wrapped(*args, **kwargs)


@guarded
def _note_loop(stream: Any, loop: object) -> None:
    if body := _open.get(id(stream.response)):
        body.looping(loop)


def _looping(wrapped: Callable[..., Any], stream: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    loop = wrapped(*args, **kwargs)
    _note_loop(stream, loop)
    return loop


RESPONSE = {
    "Response.iter_bytes": _reading(_Body.follow),
    "Response.aiter_bytes": _reading(_Body.follow_async),
    "Response.close": _closing,
    "Response.aclose": _closing,
}
_STREAM = {"Stream.__iter__": _looping, "AsyncStream.__aiter__": _looping}
REQUESTS_RESPONSE = {"Response.iter_content": _reading_content, "Response.close": _closing}
WRAPPERS = {"openai._streaming": _STREAM, "anthropic._streaming": _STREAM}
