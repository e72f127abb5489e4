"""Chooses the recorded call that answers each call of one attempt.

Among those of the same name, the current turn's first: one with the same arguments that has not answered yet; else the
last that answered these arguments, so that a retry meets the same world; else one that has not answered, that with the
most arguments in common and then the first.
"""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Literal

from msgspec import Struct, json

from spanscore.tracing.interception import is_named

Match = Literal["by arguments", "in order", "for real"]

_SHOWN_CHARS = 200


class Recorded(Struct, frozen=True, kw_only=True):
    """The fields of a golden's recorded call."""

    name: str
    kind: str = "tool"
    arguments: Any = None
    result: Any = None
    error: str | None = None
    error_type: str | None = None
    paused: Any = None
    turn: int | None = None
    requested_as: str | None = None
    form: Any = None
    incomplete: bool = False
    grounds: list[Any] | None = None


class Player:
    def __init__(self, records: Iterable[Recorded], *, safe: Sequence[str] = (), live: Sequence[str] = ()) -> None:
        """The names in `safe` run for real where they have no record, and those in `live` always."""
        self.allowed, self._live = [*safe, *live], live
        self.turn = 0
        self.is_open = False
        self.matches: Counter[Match] = Counter()
        self.divergence: str | None = None
        """The first call that could not be answered."""
        self.names: set[str] = set()
        """Those by which a model asked for the recorded calls."""
        self._unused: dict[tuple[str, str], list[Recorded]] = {}
        self._used: dict[tuple[str, str], list[Recorded]] = {}
        self._lock = threading.Lock()
        for record in records:
            self.names.add(record.requested_as or record.name)
            if not record.incomplete:
                self._unused.setdefault((record.kind, record.name), []).append(record)

    def take(self, kind: str, name: str, arguments: Any) -> Recorded | None:
        """A call with the same arguments, even if it has answered before; else the nearest that has not."""
        if is_named(name, self._live):
            return None
        with self._lock:
            unused, used = self._unused.get((kind, name), []), self._used.setdefault((kind, name), [])
            same = [record for record in unused if _has_arguments(record, arguments)]
            again = (record for record in reversed(used) if _has_arguments(record, arguments) and not record.paused)
            if not same and (repeated := next(again, None)):
                self.matches["by arguments"] += 1
                return repeated
            if not (candidates := same or [record for record in unused if _may_stand_for(record, arguments)]):
                return None
            chosen = max(candidates, key=lambda record: (record.turn == self.turn, _in_common(record, arguments)))
            unused.remove(chosen)
            used.append(chosen)
            self.matches["by arguments" if same else "in order"] += 1
            return chosen

    def unasked(self) -> dict[str, list[Any]]:
        """The tools whose sub-agents were answered for, with what those had to go on."""
        found: dict[str, list[Any]] = {}
        with self._lock:
            for record in chain.from_iterable(self._used.values()):
                if record.grounds is not None:
                    found.setdefault(record.requested_as or record.name, []).extend(record.grounds)
        return found

    def lacking(self, kind: str, name: str, arguments: Any) -> str:
        """Why `take` had nothing."""
        shown = json.encode(arguments).decode()
        call = f"{name}({shown if len(shown) <= _SHOWN_CHARS else shown[:_SHOWN_CHARS] + '…'})"
        if used := len(self._used.get((kind, name), ())):
            return f"{call} has no record (all {used} of that {kind} had answered other calls)"
        return f"{call} has no record"

    def diverge(self, why: str) -> None:
        turn = f" in turn {self.turn}" if self.turn > 1 else ""
        self.divergence = self.divergence or f"replay diverged{turn}: {why}"


def _has_arguments(record: Recorded, arguments: Any) -> bool:
    """A retriever's span may hold no more than its query, and not even that if it is a vector."""
    if record.kind == "retriever":
        return bool(record.arguments) and _in_common(record, arguments) == len(record.arguments)
    return bool(record.arguments == arguments)


def _in_common(record: Recorded, arguments: Any) -> int:
    if not (isinstance(record.arguments, dict) and isinstance(arguments, dict)):
        return 0
    return sum(name in arguments and arguments[name] == value for name, value in record.arguments.items())


def _may_stand_for(record: Recorded, arguments: Any) -> bool:
    """Not if its own arguments were at fault, or if it is a dispatcher's call of another tool."""
    if (record.error_type or "").endswith("ValidationError"):
        return False
    if record.requested_as and isinstance(record.arguments, dict) and record.requested_as in record.arguments.values():
        return record.requested_as in arguments.values()
    return True
