"""Finds the attempt that a call belongs to, and answers it. In doubt, the call does not run.

So these are kept from running:
- an undecorated tool that a model asks for in the application's own loop. The attempt stops before that code sees the
  reply. If the tool only carries structured output, it should be named as safe;
- a tool's `with` block, and the shell, computer, patch and custom tools of OpenAI Agents;
- calls from a thread or task that outlives its attempt, and decorated tools in a child process or a process pool;
- calls from a worker thread that is older than the run, unless only one attempt is under way.
"""

import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from msgspec import json
from opentelemetry.context import create_key, get_value, set_value

from spanscore import ambient
from spanscore.capture import values as capture
from spanscore.redaction.redactor import Redactor
from spanscore.replay.player import Player, Recorded
from spanscore.replay.restoring import Function, error_of, result_of
from spanscore.tracing import runtime
from spanscore.tracing.interception import NoRecord, is_named

_PLAYER = create_key("spanscore-replay")
_in_live_retriever: ContextVar[bool] = ContextVar("spanscore-live-retriever", default=False)
_pid = os.getpid()

runs: list[Sequence[str]] = []
"""For each replayed run that is under way, the names that may run for real."""
open_players: list[Player] = []
replayed_threads: WeakSet[threading.Thread] = WeakSet()
"""Those that may do a replayed run's work without its context, and after its end."""


@dataclass(frozen=True)
class Answer:
    record: Recorded | None
    refusal: str = ""

    def give(self, restore: Callable[[Recorded], Any] | None = None, function: Function = None) -> Any:
        """Returns or raises what the call did. `restore` makes a library's own result of a record with no form."""
        if (record := self.record) is None:
            raise NoRecord(f"{self.refusal}, so the replayed run kept it from running")
        if error := error_of(record, function):
            raise error
        return restore(record) if restore and not record.form else result_of(record, function)


@contextmanager
def playing(player: Player) -> Iterator[None]:
    """One call of the application: the attempt's next turn."""
    player.turn += 1
    player.is_open = True
    open_players.append(player)
    try:
        with ambient.entered(set_value(_PLAYER, player)):
            yield
    finally:
        player.is_open = False
        open_players.remove(player)


def own_player() -> Player | None:
    player = get_value(_PLAYER)
    return player if isinstance(player, Player) else None


def allowed_here() -> Sequence[str] | None:
    """What may run for real; None if this work is no part of a replayed run."""
    if player := own_player():
        return player.allowed
    is_other_run = get_value(ambient.RECORDING) is not None
    if not is_other_run and (runs or threading.current_thread() in replayed_threads):
        return runs[0] if len(runs) == 1 else ()
    return None


def find_answer(kind: str, name: str, arguments: Any) -> Answer | None:
    """None if the call is to run for real."""
    if (allowed := allowed_here()) is None or (kind == "retriever" and _in_live_retriever.get()):
        return None
    player = own_player() or (open_players[0] if len(open_players) == 1 else None)
    if player is None or not player.is_open or os.getpid() != _pid:
        return None if is_named(name, allowed) else _unplaced(name, is_late=player is not None or not open_players)
    arguments = _as_traced(arguments)
    while (record := player.take(kind, name, arguments)) and record.paused:
        sys.modules["langgraph.types"].interrupt(record.paused[0])  # returns once the person has answered
    if record:
        return Answer(record)
    if is_named(name, allowed):
        player.matches["for real"] += 1
        return None
    player.diverge(why := player.lacking(kind, name, arguments))
    return Answer(None, why)


def forbid(name: str, why: str) -> None:
    """For a call that cannot be answered from a record. Returns only if it may run for real."""
    if (allowed := allowed_here()) is not None and not is_named(name, allowed):
        for player in [own] if (own := own_player()) else open_players:
            player.diverge(f"{name} {why}")
        Answer(None, f"{name} {why}").give()


def _unplaced(name: str, *, is_late: bool) -> Answer:
    if os.getpid() != _pid:
        return Answer(None, f"{name} was called in another process, which has no records")
    if is_late:
        return Answer(None, f"{name} was called after its attempt had ended")
    why = f"{name} was called in a thread that does not say for which attempt (a concurrency of 1 settles that)"
    for player in list(open_players):
        player.diverge(why)
    return Answer(None, why)


def _as_traced(arguments: Any) -> Any:
    """As a span would hold them, since the record's come from one."""
    redactor = runtime.active.redactor if runtime.active else Redactor()
    return redactor.value(json.decode(capture.to_json(arguments, capture.MAX_CHARS, redactor.text)[0]))


@contextmanager
def for_real(kind: str) -> Iterator[None]:
    """The searches inside a retriever that runs for real do so too. A tool's inner calls are still replayed."""
    token = _in_live_retriever.set(kind == "retriever" or _in_live_retriever.get())
    try:
        yield
    finally:
        _in_live_retriever.reset(token)


Respond = Callable[[Answer], Any]


def intercept(kind: str, name: str, arguments: Any, real: Callable[[], Any], respond: Respond = Answer.give) -> Any:
    if answer := find_answer(kind, name, arguments):
        return respond(answer)
    with for_real(kind):
        return real()


async def intercept_async(
    kind: str, name: str, arguments: Any, real: Callable[[], Awaitable[Any]], respond: Respond = Answer.give
) -> Any:
    if answer := find_answer(kind, name, arguments):
        response = respond(answer)
        return await response if isinstance(response, Awaitable) else response
    with for_real(kind):
        return await real()


def with_attributes(instance: Any, **attributes: Any) -> Any:
    """A copy of a library's tool with another body, so that its checks, callbacks and error handling still apply."""
    changed = copy(instance)
    vars(changed).update(attributes)
    return changed


def stubs(give: Callable[[], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """A plain and an asynchronous body that take any arguments."""

    def plain(*_: Any, **__: Any) -> Any:
        return give()

    async def asynchronous(*_: Any, **__: Any) -> Any:
        return give()

    return plain, asynchronous
