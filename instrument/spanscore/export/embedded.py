"""The destination when there is no server: the store's inbox, which a short-lived process drains now and then.

That process is started when the inbox holds 32 MiB or its oldest file is a minute old. A frozen application
(PyInstaller and the like) cannot start it, and leaves the inbox to the next query.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

from spanscore import guard, inbox
from spanscore.paths import inbox_path
from spanscore.room import why_no_room
from spanscore.settings import SETTINGS_VARIABLE

DRAIN_BYTES = 32 << 20
DRAIN_SECONDS = 60
_WAIT_AT_CAP_SECONDS = 20


class InboxDestination:
    waiting = 0
    is_failing = False

    def __init__(self, database: Path, cap: int) -> None:
        self._database = database
        self._inbox = inbox_path(database)
        self._cap = cap
        self._backlog = 0
        self._next_look = self._next_drain = 0.0
        self._is_overdue = False
        self._drain: subprocess.Popen[bytes] | None = None
        self._turn = ExitStack()
        self._can_drain = find_spec("spanscore_collector") is not None
        """With spanscore-tracing alone, that is left to another process."""

    def send(self, request: bytes, spans: int) -> None:
        self.tend()
        if self._backlog + len(request) > self._cap:
            self._make_room()
        self.is_failing = True
        self.set_aside(request, spans)
        self.is_failing = False

    def set_aside(self, request: bytes, spans: int) -> None:
        if self._backlog + len(request) > self._cap:
            raise OSError(
                f"the inbox {self._inbox} is at its cap of {self._cap:,} bytes; any spanscore query drains it"
            )
        if reason := why_no_room(self._database, self._backlog):
            raise OSError(reason)
        inbox.write_request(self._inbox, request)
        self._backlog += len(request)

    def tend(self, *, hurry: bool = False) -> None:
        if self._drain and self._drain.poll() is not None:
            self._finish_drain(self._drain.returncode)
        if time.monotonic() >= self._next_look:
            self._look()
        if self._is_overdue or self._backlog >= min(DRAIN_BYTES, self._cap // 4):
            self._start_drain()

    def is_catching_up(self, patience: float) -> bool:
        return False

    def set_aside_in_flight(self) -> int:
        return 0

    def abandon(self) -> None:
        pass

    def close(self) -> None:
        if self._drain:
            self._finish_drain(self._drain.wait())

    def _look(self) -> None:
        """Other processes fill and drain the inbox too. The longer the listing takes, the less often it is made."""
        started = time.thread_time()
        self._backlog = inbox.backlog_bytes(self._inbox)
        oldest = inbox.waiting(self._inbox)[:1]
        self._is_overdue = bool(oldest) and time.time() - inbox.written_ns(oldest[0]) / 1e9 >= DRAIN_SECONDS
        self._next_look = time.monotonic() + max(1, 200 * (time.thread_time() - started))

    def _make_room(self) -> None:
        """Waits while some process is draining. Only the export thread waits; the queue takes up the slack."""
        deadline = time.monotonic() + _WAIT_AT_CAP_SECONDS
        self._look()
        before = self._backlog
        while (
            self._can_drain and before and self._backlog >= before and self._next_drain <= time.monotonic() < deadline
        ):
            self._start_drain()
            time.sleep(0.1)
            self._next_look = 0
            self.tend()

    def _start_drain(self) -> None:
        if not self._can_drain or self._drain or time.monotonic() < self._next_drain:
            return
        if getattr(sys, "frozen", False):  # sys.executable would start the application again
            self._finish_drain(OSError("a frozen application has no Python to run"))
            return
        from filelock import FileLock, Timeout

        try:
            with suppress(Timeout):  # another writer has started one
                self._turn.enter_context(FileLock(self._inbox / "background-drain.lock", blocking=False, mode=0o600))
                self._drain = subprocess.Popen(
                    [sys.executable, "-P", "-m", "spanscore_collector.store", self._database],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env={name: value for name, value in os.environ.items() if name != SETTINGS_VARIABLE},
                    start_new_session=True,  # out of reach of the application's Ctrl-C
                )
        except OSError as error:
            self._finish_drain(error)

    def _finish_drain(self, failure: int | OSError) -> None:
        self._drain = None
        self._turn.close()
        self._next_look = 0
        if failure:
            self._next_drain = time.monotonic() + DRAIN_SECONDS
            guard.warn_once(
                "drain",
                "spanscore could not move its inbox into %s (%s) and will try again. Any spanscore query shows why.",
                self._database,
                failure if isinstance(failure, OSError) else f"exit code {failure}",
            )
