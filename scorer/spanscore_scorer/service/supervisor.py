"""Keeps the continuous scorer's process running beside the receivers."""

import threading
import time
from collections.abc import Callable
from typing import Any

from msgspec import Struct, convert, structs

from spanscore.errors import SpanscoreError
from spanscore_scorer.service.children import Child
from spanscore_scorer.service.settings import ServiceSettings

LONGEST_PAUSE_SECONDS = 300.0
GRACE_SECONDS = 10.0
"""For the judge's calls in flight at shutdown."""


class Report(Struct):
    health: dict[str, Any] = {}
    notes: list[str] = []
    """For the server's log."""
    refusal: str | None = None
    """Why it cannot work with these settings."""


class Supervisor:
    """The process checks the settings, so the server need not load a metric. With nothing to score, it then ends."""

    def __init__(self, settings: ServiceSettings, say: Callable[[str], None]) -> None:
        self._settings, self._say = settings, say
        self._health: dict[str, Any] = {}
        self._restarts = 0
        self._stopping = threading.Event()
        self._child = self._start()
        self._thread = threading.Thread(target=self._supervise, name="scoring-supervisor", daemon=True)

    def wait_until_ready(self) -> None:
        """Raises if the collection, the judge or the webhook cannot be used."""
        first = next(self._child.messages(), None)
        report = Report(refusal="the scoring process ended as it started") if first is None else convert(first, Report)
        if report.refusal:
            raise SpanscoreError(report.refusal)
        self._health = report.health
        self._thread.start()

    def health(self) -> dict[str, Any]:
        settings = self._settings
        fixed = {"collection": settings.collection, "sample": settings.sample, "daily_budget": settings.daily_budget}
        return {**self._health, **fixed, "restarts": self._restarts}

    def ask_to_stop(self) -> None:
        self._stopping.set()
        self._child.send("stop")

    def stop(self) -> None:
        self.ask_to_stop()
        if self._thread.is_alive():
            self._thread.join(GRACE_SECONDS)
        self._child.process.kill()

    def _start(self) -> Child:
        return Child("spanscore_scorer.service.continuous", self._settings)

    def _follow(self) -> str | None:
        """Until the process ends. Returns the measurement that it had announced and not finished, if any."""
        measuring = None
        for message in self._child.messages():
            if not isinstance(message, dict):
                measuring = message
                continue
            report = convert(message, Report)
            self._health = report.health
            for note in filter(None, [*report.notes, report.refusal]):
                self._say(note)
        return measuring

    def _supervise(self) -> None:
        pause = 1.0
        while True:
            started = time.monotonic()
            culprit = self._follow()
            code = self._child.reap()
            if self._stopping.is_set() or not self._settings.is_continuous:
                return
            fatal = self._settings.fatal
            if culprit:
                fatal += (culprit,)
                self._say(f"Scoring gives up {culprit}, and records an error: it hangs, or crashes the process.")
            self._settings = structs.replace(self._settings, after_crash=True, fatal=fatal)
            if culprit or time.monotonic() - started > LONGEST_PAUSE_SECONDS:
                pause = 1.0
            self._health = {"state": "restarting"}
            self._say(f"The scoring process ended with code {code}; starting another in {pause:g} s.")
            if self._stopping.wait(pause):
                return
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            self._child = self._start()
            self._restarts += 1
