"""The application under test: a function in this process, or an HTTP service."""

import inspect
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any, Protocol, runtime_checkable

from spanscore.errors import SpanscoreError
from spanscore_scorer.goldens import Turn
from spanscore_scorer.simulation.callback import Reply, adapt_callback
from spanscore_scorer.simulation.calling import answer_from

Answer = Callable[[str, Sequence[Turn]], Awaitable[object]]
"""Takes the question and the turns before it."""


@runtime_checkable
class App(Protocol):
    label: str
    is_remote: bool
    """Its spans come by way of a collector, some time after its answer."""
    takes_turns: bool

    def connected(self) -> AbstractAsyncContextManager[object]: ...

    def single_turn(self) -> Answer:
        """Like `conversation`, it raises at once if the application cannot be called in that way."""

    def conversation(self) -> Reply: ...


class FunctionApp:
    is_remote = False

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise SpanscoreError(
                f"the application should be a function or an http(s) address, not a {type(function).__name__}; "
                "wrap an agent object in one (lambda question: agent.invoke(...)), or give ready-made cases as cases="
            )
        self._function = function
        named = function if hasattr(function, "__qualname__") else type(function)
        self.label = f"{getattr(named, '__module__', 'builtins')}:{named.__qualname__}"
        self.takes_turns = False
        with suppress(ValueError):  # some built-in callables do not tell their parameters
            self.takes_turns = "turns" in inspect.signature(function).parameters

    def connected(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    def conversation(self) -> Reply:
        return adapt_callback(self._function)

    def single_turn(self) -> Answer:
        try:
            inspect.signature(self._function).bind("", **self._given(()))
        except ValueError:
            pass
        except TypeError as error:
            if "input" not in inspect.signature(self._function).parameters:
                raise SpanscoreError(f"{self.label} must take the golden's input as its argument: {error}") from error
            return _opening(self.conversation())
        return lambda question, turns: answer_from(self._function, question, **self._given(turns))

    def _given(self, turns: Sequence[Turn]) -> dict[str, object]:
        return {"turns": list(turns)} if self.takes_turns else {}


def _opening(reply: Reply) -> Answer:
    """A conversation's callback answers a single question as the first message of a new thread."""

    async def answer(question: str, turns: Sequence[Turn]) -> str:
        return (await reply(question, turns, uuid.uuid4().hex)).content

    return answer
