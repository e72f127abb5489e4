"""Finds spans in different branches that record the same piece of work, as stacked instrumentors make."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from typing import Protocol, Self, TypeVar

from spanscore_collector.dialects.step import Step

_MAX_SOURCES = 8
_MAX_CANDIDATES = 16


class Work(Protocol):
    step: Step

    def agrees_with(self, other: Self) -> bool: ...

    def absorb(self, other: Self) -> None: ...


W = TypeVar("W", bound=Work)


def scope_of(step: Step) -> Hashable:
    return step.span.scope.name


def without_duplicates(
    works: list[W], signs: Callable[[W], Iterable[Hashable]], source: Callable[[Step], Hashable] = scope_of
) -> list[W]:
    """Joins works that share a sign, overlap in time, agree in all else and have different sources.

    One source never records a call twice, so its parallel calls stay apart however alike they are. `works` is in
    order of start.
    """
    sources = [source(work.step) for work in works]
    if len(set(sources)) < 2:
        return works
    distinct = list(dict.fromkeys(sources))[:_MAX_SOURCES]
    kept = []
    waiting: dict[tuple[Hashable, Hashable], deque[tuple[W, set[Hashable]]]] = {}
    for work, origin in zip(works, sources, strict=True):
        marks = list(signs(work))
        if not any(_join(work, origin, queue) for mark in marks if (queue := waiting.get((mark, origin)))):
            kept.append(work)
            entry = (work, {origin})
            for key in [(mark, other) for mark in marks for other in distinct if other != origin]:
                waiting.setdefault(key, deque()).append(entry)
    return kept


def _join(work: W, origin: Hashable, queue: deque[tuple[W, set[Hashable]]]) -> bool:
    def is_open(earlier: W, origins: set[Hashable]) -> bool:
        return origin not in origins and earlier.step.end >= work.step.start

    while queue and not is_open(*queue[0]):
        queue.popleft()
    for earlier, origins in islice(queue, _MAX_CANDIDATES):
        if is_open(earlier, origins) and earlier.agrees_with(work):
            origins.add(origin)
            earlier.absorb(work)
            return True
    return False
