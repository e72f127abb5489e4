"""Keeps a drain process running beside the receivers.

A process and not a thread: rebuilding traces holds Python's interpreter lock, for which every read from a socket would
then have to queue. It also means that the receivers outlive a crash of the database engine.
"""

import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from spanscore.inbox import waiting
from spanscore.paths import inbox_path

log = logging.getLogger("spanscore.serve")

_RESTART_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0


class Drainer:
    def __init__(self, database: Path, *, retention_seconds: float | None = None) -> None:
        self._inbox = inbox_path(database)
        # -P keeps modules in the current folder from shadowing ours.
        self._command = [sys.executable, "-P", "-m", "spanscore_collector.receivers.drain_loop", str(database)]
        if retention_seconds is not None:
            self._command.append(str(retention_seconds))
        # Or glibc keeps what each thread has freed for that thread alone.
        self._environment = {"MALLOC_ARENA_MAX": "1", **os.environ}
        self._finishing = threading.Event()
        self._abandoned = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, name="drain-supervisor", daemon=True)

    def start(self) -> None:
        self._supervisor.start()

    def finish(self) -> None:
        """Stores what waits and ends the process. Gives up when nothing is being stored: the inbox keeps the rest."""
        self._finishing.set()
        self._supervisor.join()

    def abandon(self) -> None:
        """Makes `finish` return without waiting for the backlog."""
        self._abandoned.set()

    def _supervise(self) -> None:
        while True:
            # The process ends with its standard input, so it never outlives this one, even after kill -9.
            with subprocess.Popen(self._command, stdin=subprocess.PIPE, bufsize=0, env=self._environment) as process:
                while process.poll() is None:
                    if self._finishing.wait(0.2):
                        self._wind_down(process)
                        return
            log.warning("The drain process ended with code %s; starting another.", process.returncode)
            self._finishing.wait(_RESTART_SECONDS)

    def _wind_down(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(b"\n")
        left, deadline = len(waiting(self._inbox)), time.monotonic() + _PATIENCE_SECONDS
        while process.poll() is None and not self._abandoned.wait(0.02):
            if time.monotonic() > deadline:
                before, left = left, len(waiting(self._inbox))
                if left >= before:
                    break
                deadline = time.monotonic() + _PATIENCE_SECONDS
        process.kill()
