"""How long each thread has been in a metric's code. The server ends a process in which that gets too long."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_started: dict[int, float] = {}


def longest_running() -> float:
    """In seconds."""
    now = time.monotonic()
    return now - min(_started.copy().values(), default=now)


@contextmanager
def on_the_clock() -> Iterator[None]:
    _started[threading.get_ident()] = time.monotonic()
    try:
        yield
    finally:
        del _started[threading.get_ident()]


@contextmanager
def off_the_clock() -> Iterator[None]:
    """For a wait that is no hang, such as a model's download. The clock then starts anew."""
    was_timed = _started.pop(threading.get_ident(), None) is not None
    try:
        yield
    finally:
        if was_timed:
            _started[threading.get_ident()] = time.monotonic()
