"""The application under test: a function in this process, or an HTTP service."""

import asyncio
import contextvars
import inspect
import threading
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Protocol

from spanscore.errors import SpanscoreError
from spanscore_scorer.simulation.callback import Reply, adapt_callback

Answer = Callable[[str], Awaitable[object]]


class App(Protocol):
    label: str
    is_remote: bool
    """Its spans come by way of a collector, some time after its answer."""

    def connected(self) -> AbstractAsyncContextManager[object]: ...

    def single_turn(self) -> Answer:
        """Like `conversation`, it raises at once if the application cannot be called in that way."""

    def conversation(self) -> Reply: ...


class _DaemonThreads(Executor):
    """A thread cannot be stopped, so one that has timed out must hold up neither later calls nor the exit."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except (SystemExit, StopIteration) as error:  # the one would end the event loop, the other hang it
                future.set_exception(RuntimeError(f"the application raised {error!r}"))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return future


class FunctionApp:
    is_remote = False

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise SpanscoreError(
                f"the application should be a function or an http(s) address, not a {type(function).__name__}; "
                "wrap an agent object in one (lambda question: agent.invoke(...)), or give ready-made cases as cases="
            )
        self._function = function
        self._threads = _DaemonThreads()
        named = function if hasattr(function, "__qualname__") else type(function)
        self.label = f"{getattr(named, '__module__', 'builtins')}:{named.__qualname__}"

    def connected(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    def conversation(self) -> Reply:
        return adapt_callback(self._function, executor=self._threads)

    def single_turn(self) -> Answer:
        try:
            inspect.signature(self._function).bind("")
        except ValueError:  # some built-in callables do not tell their parameters
            pass
        except TypeError as error:
            if "input" not in inspect.signature(self._function).parameters:
                raise SpanscoreError(f"{self.label} must take the golden's input as its argument: {error}") from error
            return _opening(self.conversation())
        return self._answer

    async def _answer(self, question: str) -> object:
        """A streamed answer is read to its end, as the user's client would."""
        if inspect.iscoroutinefunction(self._function):
            answer = self._function(question)
        else:
            answer = await self._in_thread(self._function, question)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, AsyncIterator):
            return _joined([piece async for piece in answer])
        return _joined(await self._in_thread(list, answer)) if isinstance(answer, Iterator) else answer

    def _in_thread(self, function: Callable[[Any], Any], argument: object) -> Awaitable[Any]:
        return asyncio.wrap_future(self._threads.submit(contextvars.copy_context().run, function, argument))


def _opening(reply: Reply) -> Answer:
    async def answer(question: str) -> str:
        return (await reply(question, (), uuid.uuid4().hex)).content

    return answer


def _joined(pieces: list[object]) -> object:
    return "".join(map(str, pieces)) if all(isinstance(piece, str) for piece in pieces) else pieces
