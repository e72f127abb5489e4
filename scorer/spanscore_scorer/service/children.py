"""A process that works for the server, and the pipes between the two.

Metrics hold Python's interpreter lock and may run the user's own code. In a process of their own they can neither
slow the receivers nor take them down. It ends when its standard input does, so also after kill -9 of the server.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from msgspec import convert, msgpack

from spanscore_scorer.service.settings import ServiceSettings

_LENGTH_BYTES = 8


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
    def __init__(self, module: str, settings: ServiceSettings) -> None:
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


def join_parent(on_message: Callable[[Any], None]) -> tuple[ServiceSettings, Channel]:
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
    return convert(settings, ServiceSettings), parent
