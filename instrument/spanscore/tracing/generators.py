"""Follows a generator to its end. Its span is current during each step, and never while the consumer runs."""

import codecs
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from types import AsyncGeneratorType, GeneratorType
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry.context import attach, get_current

from spanscore import conventions, guard
from spanscore.capture import values as capture
from spanscore.capture.documents import read_documents
from spanscore.capture.forms import TEXTS
from spanscore.capture.streamed_text import CUMULATIVE_PIECES, is_cumulative
from spanscore.tracing.kinds import LAYOUTS, Layout
from spanscore.tracing.spans import Span

_alive: "WeakValueDictionary[int, Progress]" = WeakValueDictionary()


def finish_all() -> None:
    """Ends the spans of the generators that are still suspended when tracing stops."""
    for reference in reversed(_alive.valuerefs()):
        if progress := reference():
            progress.finish()


class Progress:
    """What one generator has yielded, up to the limits of capture, and the context that it left off in.

    With no layout, what it yields is not recorded.
    """

    def __init__(self, span: Span | None, layout: Layout | None, *, is_body: bool = False) -> None:
        self._span = span
        self._layout = layout
        self._context = span.context if span else get_current()
        self._items: list[Any] = []
        self._snapshot = capture.Snapshot()
        self._chars = 0
        # A response's body may be bytes, split even in the middle of a character.
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode if is_body else None
        _alive[id(self)] = self

    def __del__(self) -> None:
        self.finish()  # a generator that is dropped before its first step runs no `finally`

    @contextmanager
    def step(self) -> Iterator[None]:
        outside = get_current()
        attach(self._context)
        try:
            yield
        finally:
            self._context = get_current()  # the generator may have yielded inside a block of its own
            attach(outside)

    @guard.guarded
    def add(self, item: object) -> None:
        if not (self._span and self._span.captures_content and self._layout):
            return
        if self._decode and type(item) is bytes and self._chars <= capture.MAX_CHARS:
            item = self._decode(item)
        snapshot = self._snapshot
        if self._chars > capture.MAX_CHARS or snapshot.items_left <= 0:
            snapshot.cut = True
        elif type(item) is str and self._layout is not LAYOUTS["retriever"]:
            items = self._items
            if len(items) == CUMULATIVE_PIECES and self._is_text() and is_cumulative([*items, item]):
                self._chars -= len(items.pop())  # or the repeats would soon pass the limit
            items.append(item)
            self._chars += len(item) or 1
        else:
            documents = read_documents(item) if self._layout is LAYOUTS["retriever"] else None
            if type(item) is str and not self._items:
                self._span.set_form(TEXTS)
            self._items += [snapshot.take(part) for part in ([item] if documents is None else documents)]
            self._chars += sum(snapshot.lengths)
            snapshot.lengths.clear()

    @contextmanager
    def following(self) -> Iterator[None]:
        """The generator's whole life."""
        try:
            yield
        except BaseException as error:
            if self._span:
                self._span.fail(error)
                self._span.set(conventions.INCOMPLETE, True)
            raise
        finally:
            self.finish()

    def finish(self) -> None:
        span, self._span = self._span, None
        if span is None or not span.is_recording:
            return
        if self._layout:
            self._write_output(span, self._layout)
        span.end()

    @guard.guarded
    def _write_output(self, span: Span, layout: Layout) -> None:
        output: Any = self._items
        if self._is_text():
            output = output[-1] if is_cumulative(output) else "".join(output)
        layout.write_output(span, output)
        for name in layout.output_attributes if self._snapshot.cut else ():
            span.mark_cut(name)

    def _is_text(self) -> bool:
        """A model streams one text in pieces; a tool yields separate values."""
        return self._layout is not LAYOUTS["tool"] and set(map(type, self._items)) == {str}


@guard.guarded
def follow_result(result: Any, span: Span, layout: Layout | None) -> Any:
    """For a function that returns before its work is done: what to return in place of `result`, else None.

    That is a generator, or a streaming response of Starlette, Flask or Django, whose body is one.
    """
    if follower := _FOLLOWERS.get(type(result)):
        return follower(result, Progress(span, layout))
    if type(result).__name__.endswith("Response"):
        fields = getattr(result, "__dict__", {})
        for name in ("body_iterator", "response", "_iterator"):
            if follower := _FOLLOWERS.get(type(fields.get(name))):
                fields[name] = follower(fields[name], Progress(span, layout, is_body=True))
                return result
    return None


def follow(generator: Generator[Any, Any, Any], progress: Progress) -> Generator[Any, Any, Any]:
    resume: Any = generator.send
    value = None
    with progress.following():
        while True:
            try:
                with progress.step():
                    item = resume(value)
            except StopIteration as stop:
                return stop.value
            progress.add(item)
            try:
                value = yield item
                resume = generator.send
            except GeneratorExit:
                with progress.step():
                    generator.close()
                raise
            except BaseException as thrown:
                resume, value = generator.throw, thrown


def _first_step(generator: AsyncGenerator[Any, Any], value: None) -> Awaitable[Any]:
    """Hides the generator from the event loop, which would close it at shutdown while its follower does the same."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(value)
    finally:
        sys.set_asyncgen_hooks(*hooks)


async def follow_async(generator: AsyncGenerator[Any, Any], progress: Progress) -> AsyncGenerator[Any, Any]:
    resume: Any = partial(_first_step, generator)
    value = None
    with progress.following():
        while True:
            try:
                with progress.step():
                    item = await resume(value)
            except StopAsyncIteration:
                return
            progress.add(item)
            try:
                value = yield item
                resume = generator.asend
            except GeneratorExit:
                with progress.step():
                    await generator.aclose()
                raise
            except BaseException as thrown:
                resume, value = generator.athrow, thrown


_FOLLOWERS: dict[type, Callable[[Any, Progress], Any]] = {GeneratorType: follow, AsyncGeneratorType: follow_async}
