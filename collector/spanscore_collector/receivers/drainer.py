"""Keeps a drain process running beside the receivers.

At the end it stores the backlog. If nothing can be stored for 5 s, or on a second signal, the server exits and leaves
the backlog to the next command that opens the database.
"""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from spanscore.errors import SpanscoreError
from spanscore.inbox import waiting
from spanscore.paths import inbox_path
from spanscore_collector.children import Child, Supervisor
from spanscore_collector.receivers import drain_loop
from spanscore_collector.receivers.upkeep import Retention

_PATIENCE_SECONDS = 5.0


class Drainer:
    def __init__(self, database: Path, say: Callable[[str], None], retention: Retention) -> None:
        self._inbox, self._say = inbox_path(database), say
        self._abandoned = threading.Event()
        settings = drain_loop.Settings(str(database), retention)
        self._supervisor = Supervisor(
            "drain", start=lambda: Child(drain_loop.__name__, settings), follow=self._follow, say=say
        )
        # The process checks the database, since opening it once would cost the server 35 MB for good.
        if refusal := next(self._supervisor.child.messages(), "the drain process ended as it started"):
            self._supervisor.child.reap()
            raise SpanscoreError(refusal)
        self._supervisor.watch()

    def finish(self) -> None:
        """Stores what waits and ends the process. Gives up when nothing is being stored: the inbox keeps the rest."""
        self._supervisor.ask_to_stop()
        left, deadline = len(waiting(self._inbox)), time.monotonic() + _PATIENCE_SECONDS
        while not (self._supervisor.join(0.02) or self._abandoned.is_set()):
            if time.monotonic() > deadline:
                before, left = left, len(waiting(self._inbox))
                if left >= before:
                    break
                deadline = time.monotonic() + _PATIENCE_SECONDS
        self._supervisor.child.process.kill()
        self._supervisor.join(_PATIENCE_SECONDS)

    def abandon(self) -> None:
        """Makes `finish` return without waiting for the backlog."""
        self._abandoned.set()

    def _follow(self, child: Child) -> bool:
        for note in filter(None, child.messages()):
            self._say(note)
        return True  # spans wait meanwhile, so the pause never grows
