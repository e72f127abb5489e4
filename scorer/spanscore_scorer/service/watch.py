"""Keeps a case on which a free metric hangs, or takes its process down, from holding up all the others.

A hang is turned into the end of the process. In continuous scoring, the next process tells the supervisor of each
measurement before it starts. So a second death has a culprit, which the third process records as an error.
"""

import faulthandler
import threading
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import cast

from spanscore_collector.case import Case
from spanscore_scorer.engine import Plan
from spanscore_scorer.metric import LocalMetric
from spanscore_scorer.result import Result, errored

LONGEST_SECONDS = 60.0
_CHECK_SECONDS = 0.5


class Watch:
    def __init__(self, fatal: Collection[str] = (), announce: Callable[[str | None], None] | None = None) -> None:
        self.announce = announce
        self._fatal = frozenset(fatal)
        self._started: dict[int, float] = {}
        """By thread, when its measurement began."""

    def start(self) -> None:
        """From now on the process can be ended, with each thread's stack in the log."""
        faulthandler.enable()
        threading.Thread(target=self._keep_time, name="watch", daemon=True).start()

    def over(self, plans: Iterable[Plan]) -> list[Plan]:
        return [plan if plan.judged else replace(plan, metric=self._watched(plan)) for plan in plans]

    def _watched(self, plan: Plan) -> LocalMetric:
        metric, measure = cast(LocalMetric, plan.metric), self._measure

        class Watched(LocalMetric):
            conversational = metric.conversational
            reusable = metric.reusable

            def measure(self, case: Case) -> Result:
                return measure(metric, case)

        return Watched(name=metric.name)

    def _measure(self, metric: LocalMetric, case: Case) -> Result:
        if (name := f"{metric.name} on case {case.id!r}") in self._fatal:
            return errored(
                f"the metric crashed its process, or ran for over {LONGEST_SECONDS:g} s; see the server's log"
            )
        if self.announce:
            self.announce(name)
        self._started[threading.get_ident()] = time.monotonic()
        try:
            return metric.measure(case)
        finally:
            del self._started[threading.get_ident()]
            if self.announce:
                self.announce(None)

    def _keep_time(self) -> None:
        """This timer needs no interpreter lock, which a runaway regular expression never lets go."""
        while True:
            now = time.monotonic()
            left = min(self._started.copy().values(), default=now) + LONGEST_SECONDS - now
            faulthandler.dump_traceback_later(max(left, 0.001), exit=True)
            time.sleep(_CHECK_SECONDS)
