"""Wraps a library's retrieval, tool call or run in a span, sync and async alike."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any

from opentelemetry.context import Context, attach, get_current, set_value

from spanscore import ambient, conventions
from spanscore.guard import Guard
from spanscore.tracing import kinds, providers
from spanscore.tracing.annotations import session_attributes
from spanscore.tracing.spans import Span, start_span


@dataclass
class Running:
    span: Span
    instance: Any
    first_argument: Any
    has_failed: bool = False

    def fail(self, error: BaseException | str, message: str = "") -> None:
        """For a failure that the library reports without raising. The result is then not recorded."""
        self.has_failed = True
        self.span.fail(error, message)


_scopes = count()
running: ContextVar[Running | None] = ContextVar("spanscore-operation", default=None)


@dataclass(frozen=True)
class Operation:
    begin: Callable[..., Span | None]
    """Takes the instance and the call's own arguments."""
    finish: Callable[[Running, Any], None]

    def call(self, wrapped: Callable[..., Any], instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self._traced(instance, args, kwargs) as returned:
            return returned(wrapped(*args, **kwargs))

    async def call_async(
        self, wrapped: Callable[..., Any], instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        with self._traced(instance, args, kwargs) as returned:
            return returned(await wrapped(*args, **kwargs))

    @contextmanager
    def _traced(self, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Callable[[Any], Any]]:
        span = None
        with Guard("reading a library call's arguments"):
            span = self.begin(instance, *args, **kwargs)
        current = Running(span, instance, args[0] if args else None) if span else None

        def returned(result: Any) -> Any:
            if current and current.span.is_recording and not current.has_failed:
                with Guard("reading a library call's result"):
                    self.finish(current, result)
            return result

        outer = running.get()
        running.set(current)
        try:
            with span.running() if span else nullcontext():
                yield returned
        finally:
            running.set(outer)
        if span:
            span.end()


class Scope:
    """Makes a span current between two callbacks of a library, which may call other listeners' in any order."""

    def __init__(self, span: Span) -> None:
        self._previous = get_current()
        self._mark = f"spanscore-scope-{next(_scopes)}"  # `create_key` would make a UUID
        self._context = Context({**span.context, self._mark: True})
        attach(self._context)

    def leave(self) -> None:
        current = get_current()
        if current is not self._context and self._mark in current:
            # Another listener entered after us and has yet to leave. It will put back this very object.
            dict.clear(self._context)
            dict.update(self._context, self._previous)
        elif current is self._context:
            attach(self._previous)


def start_run(name: str, arguments: Mapping[str, Any], *, session: object = None) -> Span | None:
    """The span of an agent or a whole request. `session` is the library's own, which yields to the app's."""
    providers.join_current()
    context = get_current()
    known = ambient.attributes_in(context)
    if session is not None and conventions.CONVERSATION_ID not in known:
        context = set_value(ambient.ATTRIBUTES, {**known, **(session_attributes(session) or {})}, context)
    span = start_span(*kinds.describe("agent", name), parent=context)
    if span and arguments:
        record_input(span, arguments)
    return span


def record_input(span: Span, arguments: Mapping[str, Any]) -> None:
    kinds.LAYOUTS["step"].write_input(span, arguments)


def record_answer(span: Span, answer: object) -> None:
    if answer is not None:
        kinds.LAYOUTS["agent"].write_output(span, answer)


def start_step(kind: conventions.Kind, name: str) -> Span | None:
    span_name, attributes = kinds.describe(kind, name)
    del attributes[conventions.KIND]  # it marks the spans of decorators
    providers.join_current()
    return start_span(span_name, attributes)


def start_retrieval(source: str, *, query: object, top_k: object) -> Span | None:
    span = start_step("retriever", source)
    if span and isinstance(query, str):
        span.set_text(conventions.RETRIEVAL_QUERY, query)
    if span and isinstance(top_k, int):
        span.set(conventions.RETRIEVAL_TOP_K, top_k)
    return span


def record_documents(current: Running, documents: object, given: object = None) -> None:
    kinds.write_documents(current.span, documents, given)


def record_result(current: Running, result: object) -> None:
    current.span.set_json(conventions.TOOL_RESULT, result)


def start_tool(name: str, arguments: Mapping[str, Any]) -> Span | None:
    span = start_step("tool", name)
    if span:
        span.set_json(conventions.TOOL_ARGUMENTS, arguments)
    return span
