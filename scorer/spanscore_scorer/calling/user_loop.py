"""An event loop that lasts as long as the process, for the user's async code.

An async client keeps connections that belong to the loop which opened them. With a new loop for each evaluation, or
for each case that a metric measures, they would fail with "Event loop is closed".
"""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from spanscore_scorer.calling.blocking import run_blocking, run_on

T = TypeVar("T")


class UserLoop:
    def __init__(self) -> None:
        self._runner: asyncio.Runner | None = None
        self._in_use = threading.Lock()
        atexit.register(self._close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._disown)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        if not self._in_use.acquire(blocking=False):  # by another thread, or by the work that made this call
            return run_blocking(work)
        try:
            self._runner = self._runner or asyncio.Runner(loop_factory=asyncio.new_event_loop)
            with ThreadPoolExecutor() as threads:  # so that none outlives the call
                self._runner.get_loop().set_default_executor(threads)
                return run_on(self._runner, work)
        finally:
            self._in_use.release()

    def _close(self) -> None:
        """Not `Runner.close`, which starts a thread: some versions of Python refuse that at exit."""
        if self._runner and not self._in_use.locked():
            loop, self._runner = self._runner.get_loop(), None
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=1))
            loop.close()

    def _disown(self) -> None:
        """A forked child shares the loop's selector with its parent, which would hang if the child closed it."""
        if self._runner:
            vars(self._runner.get_loop())["close"] = lambda: None
        self._runner, self._in_use = None, threading.Lock()
