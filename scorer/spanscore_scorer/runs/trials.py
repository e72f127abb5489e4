"""Calls the application on each golden, and records the spans that it makes.

An application that returns None has given an empty answer, whatever its model said; an empty list or dict is the answer
[] or {}. Work that it leaves running is no part of the case. If no call makes a span of its own, tool calls and
retrieval count as unknown.
"""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import spanscore
from spanscore.recording import Recording, record
from spanscore.replay.answers import playing
from spanscore.replay.player import Player
from spanscore.replay.session import Stopped
from spanscore.tracing.blocks import Block
from spanscore_collector.rebuild.plain_text import answer_in
from spanscore_scorer.goldens import REPLAYED, AnyGolden, ConversationalGolden, Golden, Turn, golden_ids
from spanscore_scorer.judging.client import JudgeClient
from spanscore_scorer.runs.apps import Answer, App
from spanscore_scorer.runs.replaying import Replay
from spanscore_scorer.simulation.callback import Reply
from spanscore_scorer.simulation.conversation import NextTurn, check_playable, converse
from spanscore_scorer.wording import counted

ROOT_NAME = "evaluation"
ROOT_SPAN_NAME = f"invoke_agent {ROOT_NAME}"

_log = logging.getLogger(__name__)


@dataclass
class Trial:
    """An attempt that has no case and no scores yet."""

    golden: AnyGolden
    golden_id: str
    repeat: int
    trace_ids: list[str] = field(default_factory=list)
    """One for each call of the application."""
    recordings: list[Recording] = field(default_factory=list)
    thread_id: str | None = None
    error: BaseException | None = None
    stop_reason: str | None = None
    player: Player | None = None
    """In a replayed run, what answers its calls."""
    divergence: str | None = None
    """Where its replay diverged, for a trial that was played on another machine."""
    unasked: dict[str, list[Any]] = field(default_factory=dict)
    """Likewise, as `Player.unasked` gives it."""


class Caller:
    """Checks at construction that every golden can be played, so that a mistake costs no model call."""

    _answer: Answer
    _reply: Reply

    def __init__(
        self,
        app: App,
        goldens: Sequence[AnyGolden],
        *,
        run_id: str,
        repeats: int,
        timeout: float | None,
        simulator: JudgeClient | NextTurn | None,
        max_user_simulations: int,
        replay: Replay | None = None,
    ) -> None:
        named = list(zip(golden_ids(goldens), goldens, strict=True))
        if replay:
            replay.check(named)
        self._replay = replay
        self.app, self._run_id, self._timeout = app, run_id, timeout
        self.trials = [
            Trial(golden, golden_id, repeat, player=replay.player(golden) if replay else None)
            for golden_id, golden in named
            for repeat in range(1, repeats + 1)
        ]
        self._simulator, self._max_user_simulations = simulator, max_user_simulations
        conversations = [golden for golden in goldens if isinstance(golden, ConversationalGolden)]
        for golden in conversations:
            check_playable(golden, simulated=simulator is not None, max_user_simulations=max_user_simulations)
        if conversations:
            self._reply = app.conversation()
        if len(conversations) < len(goldens):
            self._answer = app.single_turn()
        if not app.takes_turns and (later := sum(isinstance(one, Golden) and bool(one.turns) for one in goldens)):
            _log.warning(
                "%s has no parameter `turns`, so it will not get the history of %s.",
                app.label,
                counted(later, "golden"),
            )

    async def play(self, concurrency: int, on_progress: Callable[[int], None]) -> None:
        pending = iter(self.trials)

        async def work() -> None:
            for trial in pending:
                if isinstance(trial.golden, Golden):
                    await self._ask(trial, trial.golden)
                else:
                    await self._talk(trial, trial.golden)
                on_progress(1)

        # Recording all along keeps the libraries patched from one call to the next.
        with self._replay.guarding() if self._replay else nullcontext(), record():
            async with self.app.connected():
                workers = [asyncio.create_task(work()) for _ in range(min(concurrency, len(self.trials)))]
                try:
                    await asyncio.gather(*workers)
                finally:
                    for worker in workers:
                        worker.cancel()
                    await asyncio.gather(*workers, return_exceptions=True)

    async def _ask(self, trial: Trial, golden: Golden) -> None:
        try:
            async with self._traced(trial, golden.input) as root:
                root.set_output(_as_output(await self._answer(golden.input, golden.turns)))
        except Exception as error:
            trial.error = error

    async def _talk(self, trial: Trial, golden: ConversationalGolden) -> None:
        async def reply(message: str, turns: Sequence[Turn], thread_id: str) -> Turn:
            async with self._traced(trial, message) as root:
                turn = await self._reply(message, turns, thread_id)
                root.set_output(turn.content)
                return turn

        trial.thread_id = uuid.uuid4().hex
        conversation = await converse(
            golden,
            reply,
            simulator=self._simulator.consult() if isinstance(self._simulator, JudgeClient) else self._simulator,
            max_user_simulations=self._max_user_simulations,
            thread_id=trial.thread_id,
        )
        trial.stop_reason, trial.error = conversation.stop_reason, conversation.error

    @asynccontextmanager
    async def _traced(self, trial: Trial, message: str) -> AsyncIterator[Block]:
        """One call is one trace. Its root holds the question and the answer, however the application is decorated."""
        labels = {"run_id": self._run_id, "golden_id": trial.golden_id, **({REPLAYED: True} if trial.player else {})}
        with (
            playing(trial.player) if trial.player else nullcontext(),
            record() as recording,
            spanscore.session(trial.thread_id, metadata=labels),
            spanscore.span(ROOT_NAME, kind="agent", input=message) as root,
        ):
            trial.recordings.append(recording)
            trial.trace_ids += recording.trace_ids
            try:
                async with asyncio.timeout(self._timeout) as deadline:
                    yield root
                if deadline.expired():  # the application caught its cancellation, and answered late
                    raise TimeoutError
            except TimeoutError:
                if deadline.expired():
                    raise TimeoutError(f"no answer within {self._timeout:g} s") from None
                raise
            except (SystemExit, asyncio.CancelledError, Stopped, BaseExceptionGroup) as error:
                if isinstance(error, Exception):
                    raise
                if (task := asyncio.current_task()) and task.cancelling():
                    raise  # the run itself is being stopped
                raise RuntimeError(f"the application raised {error!r}") from error


def _as_output(answer: object) -> object:
    """With no output on the root, the model's last reply would be scored, which the user never got."""
    if isinstance(answer, list | tuple | dict) and not answer:  # "nothing found" can be the right answer
        return "{}" if isinstance(answer, dict) else "[]"
    if answer is None or (isinstance(answer, str) and answer_in(answer, None) is None):
        return ""  # such as a stream of events that holds only an error
    return answer
