"""Wraps a library's retrieval, tool call or graph run in a span, sync and async alike."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from spanscore import conventions
from spanscore.guard import Guard
from spanscore.tracing import kinds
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


def _start(kind: conventions.Kind, name: str) -> Span | None:
    span_name, attributes = kinds.describe(kind, name)
    del attributes[conventions.KIND]  # it marks the spans of decorators
    return start_span(span_name, attributes)


def start_retrieval(source: str, *, query: object, top_k: object) -> Span | None:
    span = _start("retriever", source)
    if span and isinstance(query, str):
        span.set_text(conventions.RETRIEVAL_QUERY, query)
    if span and isinstance(top_k, int):
        span.set(conventions.RETRIEVAL_TOP_K, top_k)
    return span


def record_documents(current: Running, documents: object) -> None:
    kinds.LAYOUTS["retriever"].write_output(current.span, documents)


def start_tool(name: str, arguments: Mapping[str, Any]) -> Span | None:
    span = _start("tool", name)
    if span:
        span.set_json(conventions.TOOL_ARGUMENTS, arguments)
    return span
