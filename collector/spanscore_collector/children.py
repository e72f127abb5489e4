"""The processes that work for the server or a command: the pipes to each, and starting another when one ends.

Rebuilding traces and scoring them hold Python's interpreter lock, and run a database engine or the user's own code. In
a process of their own they can neither slow the receivers nor take them down. Such a process ends when its standard
input does, so also after kill -9 of the server.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, TypeVar

from msgspec import convert, msgpack

S = TypeVar("S")

_LENGTH_BYTES = 8
_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 300.0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Channel:
    """Messages over a pair of pipes. Any thread may send, and one receives."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        """That the other side has gone shows as the end of `messages`, not here."""
        data = msgpack.encode(message)
        with self._sending, suppress(OSError, ValueError):
            self._outgoing.write(len(data).to_bytes(_LENGTH_BYTES))
            self._outgoing.write(data)
            self._outgoing.flush()

    def messages(self) -> Iterator[Any]:
        while size := int.from_bytes(self._incoming.read(_LENGTH_BYTES)):
            if len(data := self._incoming.read(size)) < size:
                return
            yield msgpack.decode(data)


class Child(Channel):
    def __init__(self, module: str, settings: object) -> None:
        # -P keeps the current folder from shadowing our modules. In its own session it does not get the user's Ctrl-C.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        assert self.process.stdin and self.process.stdout
        super().__init__(self.process.stdout, self.process.stdin)
        self.send(settings)  # not on the command line, where others could read a webhook's secret address

    def reap(self) -> int:
        """For whoever has read all the messages. Returns the exit code."""
        with suppress(BrokenPipeError), self.process:
            pass
        return self.process.wait()


class Supervisor:
    """Starts a child at once and, after `watch`, another whenever it ends, with a pause that doubles each time.

    `follow` reads a child's messages until it ends, and returns True if the next one need not wait longer.
    """

    def __init__(
        self, name: str, *, start: Callable[[], Child], follow: Callable[[Child], bool], say: Callable[[str], None]
    ) -> None:
        self._name, self._start, self._follow, self._say = name, start, follow, say
        self.child = start()
        self.restarts = 0
        self._stopping = threading.Event()
        self._replacing = threading.Lock()
        self._thread = threading.Thread(target=self._keep_running, name=f"{name}-supervisor", daemon=True)

    def watch(self) -> None:
        self._thread.start()

    def ask_to_stop(self) -> None:
        with self._replacing:
            self._stopping.set()
            self.child.send("stop")

    def join(self, seconds: float) -> bool:
        """Waits up to so long for the child to stop. True if it has."""
        if self._thread.is_alive():
            self._thread.join(seconds)
        return not self._thread.is_alive()

    def _keep_running(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            started = time.monotonic()
            if self._follow(self.child) or time.monotonic() - started > _LONGEST_PAUSE_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            code = self.child.reap()
            if not self._stopping.is_set():
                self._say(f"The {self._name} process ended with code {code}; starting another in {pause:g} s.")
            self._stopping.wait(pause)
            with self._replacing:
                if self._stopping.is_set():
                    return
                self.child = self._start()
                self.restarts += 1
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def join_parent(settings_type: type[S], on_message: Callable[[Any], None]) -> tuple[S, Channel]:
    """The child's side. `on_message` runs on a thread of its own, and must not block."""
    parent = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    # A metric that prints, or reads its input, must not get into the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    messages = parent.messages()
    if (settings := next(messages, None)) is None:
        os._exit(1)

    def follow() -> None:
        try:
            for message in messages:
                on_message(message)
        finally:
            os._exit(1)

    threading.Thread(target=follow, name="parent", daemon=True).start()
    return convert(settings, settings_type), parent
