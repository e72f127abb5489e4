"""@agent, @llm, @tool, @retriever, @guardrail and @step. Before `init()` they only call the function."""

import inspect
from collections.abc import Awaitable, Callable
from functools import WRAPPER_ASSIGNMENTS, partial, wraps
from types import CoroutineType
from typing import Any, TypeVar, overload

from opentelemetry.context import attach, detach

from spanscore import conventions, guard
from spanscore.errors import SpanscoreError
from spanscore.redaction.sensitive import is_secret_name
from spanscore.tracing import interception, runtime
from spanscore.tracing.generators import Progress, follow, follow_async, follow_result
from spanscore.tracing.kinds import LAYOUTS, describe
from spanscore.tracing.spans import Span, start_span

F = TypeVar("F", bound="Callable[..., Any] | classmethod[Any, Any, Any] | staticmethod[Any, Any]")

_COMPLETE = frozenset({str, dict, list, type(None)})
_KEPT_ATTRIBUTES = (*WRAPPER_ASSIGNMENTS, "cache_info", "cache_clear")


class Decorator:
    """Traces each call of a function as a span of one kind. Use it bare or with options.

    Options:
        name: By default, the function's name.
        model, provider: For a model call. An argument called `model` is read as well.
        capture_content: False records no arguments, result or error message for this function.
    """

    def __init__(self, kind: conventions.Kind) -> None:
        self._kind = kind

    @overload
    def __call__(self, function: F, /) -> F: ...

    @overload
    def __call__(
        self,
        /,
        *,
        name: str | None = None,
        model: str | None = None,
        provider: str | None = None,
        capture_content: bool = True,
    ) -> Callable[[F], F]: ...

    def __call__(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        model: str | None = None,
        provider: str | None = None,
        capture_content: bool = True,
    ) -> Any:
        def decorate(target: Any) -> Any:
            if isinstance(target, classmethod | staticmethod):
                return type(target)(decorate(target.__func__))
            if not callable(target) or isinstance(target, type):
                raise SpanscoreError(
                    f"@spanscore.{self._kind} goes on a function or a method, not on {target!r}. "
                    f'To name the span, write @spanscore.{self._kind}(name="...").'
                )
            own_name = name or _name_of(target)
            span_name, attributes = describe(self._kind, own_name, model)
            if provider:
                attributes[conventions.PROVIDER] = provider
            if not capture_content:
                attributes[conventions.CONTENT] = False
            return _Traced(target, self._kind, own_name, span_name, attributes).wrapper()

        return decorate if function is None else decorate(function)


agent = Decorator("agent")
llm = Decorator("llm")
tool = Decorator("tool")
retriever = Decorator("retriever")
guardrail = Decorator("guardrail")
step = Decorator("step")


def _generator_function(function: Callable[..., Any], call: Callable[..., Any]) -> Callable[..., Any]:
    """Passes for a generator function, yet runs at the call, when the arguments and the parent span are at hand."""
    import wrapt  # here, since it loads asyncio

    class GeneratorFunction(wrapt.FunctionWrapper):  # type: ignore[type-arg]
        def __reduce_ex__(self, protocol: Any) -> str:
            return str(self.__qualname__)  # pickled by name, as a function is

    return GeneratorFunction(function, call)


class _Traced:
    """One decorated function. All that can be worked out once is worked out here."""

    def __init__(
        self,
        function: Callable[..., Any],
        kind: conventions.Kind,
        name: str,
        span_name: str,
        attributes: dict[str, Any],
    ) -> None:
        self._function = function
        self._layout = LAYOUTS[kind]
        self._span_name = span_name
        self._attributes = attributes
        self._replayable: interception.Decorated | None = None
        if kind in interception.KINDS:
            self._replayable = interception.Decorated(kind, name, function, self._arguments)
            interception.decorated_names.add(name)
            path = getattr(function, "__qualname__", name)
            attributes[conventions.FUNCTION] = f"{getattr(function, '__module__', None)}:{path}"
        self._hides_content = conventions.CONTENT in attributes
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # some built-in functions have none
            parameters = []
        self._positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._receiver = next((name for name in self._positional[:1] if name in ("self", "cls")), None)
        self._required = [p.name for p in parameters[: len(self._positional)] if p.default is p.empty]
        self._may_misname_secret = hasattr(function, "__wrapped__") and any(map(is_secret_name, self._required))

    def wrapper(self) -> Callable[..., Any]:
        function = self._function
        bodies = (function, type(function).__call__)  # the second is for an object that is called
        if any(map(inspect.isasyncgenfunction, bodies)):
            return _generator_function(function, partial(self._call_generator, follow_async))
        if any(map(inspect.isgeneratorfunction, bodies)):
            return _generator_function(function, partial(self._call_generator, follow))
        wrapper = self._coroutine_wrapper() if any(map(inspect.iscoroutinefunction, bodies)) else self._plain_wrapper()
        return wraps(function, assigned=_KEPT_ATTRIBUTES)(wrapper)

    def _plain_wrapper(self) -> Callable[..., Any]:
        own, start, finish = self._function, self._start, self._finish

        def traced(*args: Any, **kwargs: Any) -> Any:
            function = own if interception.active is None else self._body()
            span = start(args, kwargs)
            if span is None:
                return function(*args, **kwargs)
            token = attach(span.context)  # `span.running()`, spelt out for speed
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                span.fail(error)
                span.end()
                raise
            finally:
                detach(token)
            if type(result) is CoroutineType:  # a coroutine function behind a plain decorator
                return self._await(span, lambda: result)
            return finish(span, result)

        return traced

    def _coroutine_wrapper(self) -> Callable[..., Any]:
        async def traced(*args: Any, **kwargs: Any) -> Any:
            function = self._function if interception.active is None else self._body()
            span = self._start(args, kwargs)
            if span is None:
                return await function(*args, **kwargs)
            return await self._await(span, partial(function, *args, **kwargs))

        return traced

    def _body(self) -> Callable[..., Any]:
        """The function, or what stands in for it in a replayed run."""
        if interception.active and self._replayable:
            return interception.active.stand_in(self._replayable)
        return self._function

    async def _await(self, span: Span, call: Callable[[], Awaitable[Any]]) -> Any:
        with span.running():
            result = await call()
        return self._finish(span, result)

    def _call_generator(
        self, follower: Callable[[Any, Progress], Any], function: Any, instance: Any, args: Any, kwargs: Any
    ) -> Any:
        if instance is not None and function is not self._function:  # it was bound here
            args = (instance, *args)
        generator = self._body()(*args, **kwargs)
        if runtime.active is None:
            return generator
        return follower(generator, Progress(self._start(args, kwargs), self._layout))

    def _start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span | None:
        span = start_span(self._span_name, self._attributes, kind=self._layout.span_kind)
        if span is None or not span.is_recording:
            return span
        if self._hides_content:
            span.captures_content = False
        try:
            self._layout.write_input(span, self._arguments(args, kwargs))
        except Exception as error:
            guard.report("capturing arguments", error)
        return span

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = self._names_past_injected(args, kwargs) if self._may_misname_secret else self._positional
        arguments = dict(zip(names, args, strict=False))
        if len(args) > len(arguments):
            arguments[self._rest] = args[len(arguments) :]
        if self._receiver:
            arguments.pop(self._receiver, None)
        arguments |= kwargs
        return arguments

    def _names_past_injected(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
        """A decorator below ours may put arguments first, and a password would then get its neighbour's name."""
        injected = sum(name not in kwargs for name in self._required[len(args) :])
        first = 1 if self._receiver else 0
        return self._positional[:first] + self._positional[first + injected :]

    def _finish(self, span: Span, result: object) -> Any:
        """Gives what the caller gets. The span ends now, unless the result is a stream that has yet to run."""
        if type(result) not in _COMPLETE and (followed := follow_result(result, span, self._layout)) is not None:
            return followed
        if span.captures_content:
            try:
                self._layout.write_output(span, result)
            except Exception as error:
                guard.report("capturing a result", error)
                span.mark_cut(self._layout.output_attributes[0])
        span.end()
        return result


def _name_of(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))
