"""Keeps the tracer's own failures away from the application."""

import logging
from collections import Counter
from collections.abc import Callable
from functools import wraps
from types import TracebackType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

logger = logging.getLogger("spanscore")
failures: Counter[str] = Counter()
"""How often each guarded task has failed."""
_warned: set[str] = set()


def warn_once(topic: str, message: str, *args: object) -> None:
    if topic not in _warned:
        _warned.add(topic)
        logger.warning(message, *args)


def report(task: str, error: BaseException) -> None:
    failures[task] += 1
    # The error's message may quote the application's data, so only the debug log gets it.
    warn_once(task, "spanscore failed in %s (%s); the application is not affected.", task, type(error).__name__)
    logger.debug("spanscore failed in %s", task, exc_info=error)


class Guard:
    """`with Guard("reading a reply"):` counts an exception, logs the first, and carries on after the block."""

    def __init__(self, task: str) -> None:
        self._task = task

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        report(self._task, error)
        return True


def guarded(function: Callable[P, R]) -> Callable[P, R | None]:
    """The same for a whole function, which then returns None."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            report(function.__qualname__, error)
            return None

    return call
