"""Where a replayed run steps between the application and its decorated tools. Until one does, `active` is None."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

KINDS = ("tool", "retriever")
VARIABLE = "SPANSCORE_REPLAYING"
"""Set for the processes that a replayed application starts: the JSON list of the names that may run for real."""


class NoRecord(Exception):
    """In a replayed run, what a call raises in place of running for real."""


class Decorated(NamedTuple):
    kind: str
    name: str
    function: Callable[..., Any]
    arguments_of: Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]


class Interceptor:
    """That of a process which has no records, and so refuses every call. The run's own process has a subclass."""

    def __init__(self, allowed: Sequence[str] = ()) -> None:
        self._allowed = allowed

    def allowed(self) -> Sequence[str] | None:
        """What may run for real here; None if this work is no part of a replayed run."""
        return self._allowed

    def stand_in(self, decorated: Decorated) -> Callable[..., Any]:
        """What to call in place of the function."""

        def checked(*args: Any, **kwargs: Any) -> Any:
            self.forbid(decorated.name, "was called in another process, which has no records")
            return decorated.function(*args, **kwargs)

        return checked

    def forbid(self, name: str, why: str) -> None:
        """For a call that cannot be answered from a record. Returns only if it may run for real."""
        if not is_named(name, self._allowed):
            raise NoRecord(f"{name} {why}, so the replayed run kept it from running")

    def check_reply(self, messages: Iterable[Mapping[str, Any]]) -> None:
        """Sees what a model asks for before the application does."""


def is_named(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def for_other_process(job: Callable[..., Any], allowed: Sequence[str], /, *args: Any, **kwargs: Any) -> Any:
    """A pool's worker may be older than the run, and outlive it."""
    global active
    before, active = active, Interceptor(allowed)
    try:
        return job(*args, **kwargs)
    finally:
        active = before


active: Interceptor | None = Interceptor(json.loads(os.environ[VARIABLE])) if os.environ.get(VARIABLE) else None
decorated_names: set[str] = set()
"""Of every tool and retriever so far."""
