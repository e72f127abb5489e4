"""Keeps a case on which a metric hangs, or takes its process down, from holding up all the others.

Code that never returns cannot be interrupted, so it is turned into the end of the process. In continuous scoring, the
next process tells the server of each measurement before it starts. So a second death has a culprit, which the third
process records as an error.
"""

import asyncio
import faulthandler
import threading
import time
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from spanscore_collector.case import Case
from spanscore_scorer.calling.stopwatch import longest_running, on_the_clock
from spanscore_scorer.engine import Plan
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.metric import JudgedMetric, LocalMetric
from spanscore_scorer.result import Result, errored

T = TypeVar("T")

LONGEST_SECONDS = 60.0
_CHECK_SECONDS = 0.5

_asking: ContextVar[str | None] = ContextVar("asking", default=None)
"""The measurement that a task, or the task that started it, works for."""


class Watch:
    def __init__(self, fatal: Collection[str] = (), announce: Callable[[str | None], None] | None = None) -> None:
        self.announce = announce
        self._fatal = frozenset(fatal)
        self._announced = threading.Lock()

    def start(self) -> None:
        """From now on the process can be ended, with each thread's stack in the log."""
        faulthandler.enable()
        threading.Thread(target=self._keep_time, name="watch", daemon=True).start()

    def over(self, plans: Iterable[Plan]) -> list[Plan]:
        """The same plans, watched. The judged ones must be scored under `run`."""
        return [replace(plan, metric=self._watched(plan)) for plan in plans]

    def run(self, scoring: Coroutine[Any, Any, T]) -> T:
        with asyncio.Runner(loop_factory=partial(_WatchedLoop, self)) as runner:
            return runner.run(scoring)

    def call(self, measurement: str, function: Callable[..., T], *args: Any) -> T:
        with self._announcing(measurement), on_the_clock():
            return function(*args)

    def _watched(self, plan: Plan) -> LocalMetric:
        metric, watch = plan.metric, self

        class Watched(LocalMetric, JudgedMetric):
            conversational = metric.conversational

            def measure(self, case: Case) -> Result:
                name = f"{metric.name} on case {case.id!r}"
                return watch._given_up(name) or watch.call(name, cast(LocalMetric, metric).measure, case)

            async def ask(self, case: Case, judge: Consultation) -> Result:
                name = f"{metric.name} on case {case.id!r}"
                return watch._given_up(name) or await _ask(name, cast(JudgedMetric, metric), case, judge)

        return Watched(name=metric.name)

    def _given_up(self, measurement: str) -> Result | None:
        if measurement not in self._fatal:
            return None
        return errored(f"the metric crashed its process, or ran for over {LONGEST_SECONDS:g} s; see the server's log")

    @contextmanager
    def _announcing(self, measurement: str) -> Iterator[None]:
        if (announce := self.announce) is None:
            yield
            return
        with self._announced:  # one at a time, or the blame could fall on another thread's measurement
            announce(measurement)
            try:
                yield
            finally:
                announce(None)

    def _keep_time(self) -> None:
        """This timer needs no interpreter lock, which a runaway regular expression never lets go."""
        while True:
            faulthandler.dump_traceback_later(max(LONGEST_SECONDS - longest_running(), 0.001), exit=True)
            time.sleep(_CHECK_SECONDS)


class _WatchedLoop(asyncio.SelectorEventLoop):
    """Many judged cases are under way at once. Each stretch of their code, from one await to the next, starts here."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        super().__init__()

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        if context is not None and (measurement := context.get(_asking)):
            callback = partial(self._watch.call, measurement, callback)
        return super().call_soon(callback, *args, context=context)


async def _ask(measurement: str, metric: JudgedMetric, case: Case, judge: Consultation) -> Result:
    """A metric that awaits something for ever, other than the judge, can simply be cancelled."""
    token = _asking.set(measurement)
    try:
        await asyncio.sleep(0)  # so that its first stretch is watched too
        async with asyncio.timeout(LONGEST_SECONDS) as clock:
            return await metric.ask(case, cast(Consultation, _OffTheClock(judge, clock)))
    except TimeoutError:
        if not clock.expired():
            raise
        return errored(f"the metric waited for over {LONGEST_SECONDS:g} s, and not for the judge")
    finally:
        _asking.reset(token)


class _OffTheClock:
    """Stands in for the judge, whose time is not the metric's: it has a queue, retries and a timeout of its own."""

    def __init__(self, judge: Consultation, clock: asyncio.Timeout) -> None:
        self._judge, self._clock = judge, clock
        self._questions = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._judge, name)

    async def ask(self, *args: Any, **options: Any) -> Any:
        self._count(1)
        try:
            return await self._judge.ask(*args, **options)
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._questions += change
        with suppress(RuntimeError):  # a question can outlive the metric that asked it
            self._clock.reschedule(None if self._questions else asyncio.get_running_loop().time() + LONGEST_SECONDS)
