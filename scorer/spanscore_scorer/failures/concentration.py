"""Finds the version or metadata value that has more than its part of a cause's cases.

It must have at least 40% of the cases and three times the odds, by Fisher's test.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import lgamma, log
from typing import Any, NamedTuple

from msgspec import json

from spanscore_collector.case import FEEDBACK
from spanscore_scorer.failures.records import Concentration

_CHANCE = 0.01
"""That any cause gets a value by luck."""
_LEAST_SHARE = 0.4
_LEAST_ODDS = 3
_LONGEST_VALUE = 80
_DEEPEST = 4

Value = tuple[str, str]


class Values(NamedTuple):
    """How many of some cases have each value."""

    cases: int
    counts: Counter[Value]

    def less(self, part: "Values") -> "Values":
        return Values(self.cases - part.cases, self.counts - part.counts)


def count_values(cases: Iterable[tuple[str | None, str | None]]) -> Values:
    """From each one's version and metadata."""
    alike, counts = Counter(cases), Counter[Value]()
    for (version, metadata), times in alike.items():
        for value in values_of(version, metadata):
            counts[value] += times
    return Values(alike.total(), counts)


@lru_cache(maxsize=4096)
def values_of(version: str | None, metadata: str | None) -> tuple[Value, ...]:
    data = json.decode(metadata or "{}")
    data.pop(FEEDBACK, None)
    return (*([("version", version)] if version else []), *_leaves("metadata", data, _DEEPEST))


def _leaves(path: str, data: Any, depth: int) -> Iterator[Value]:
    if isinstance(data, dict):
        for key, item in data.items() if depth else ():
            yield from _leaves(f"{path}.{key}", item, depth - 1)
    elif (
        data is not None
        and len(text := data if isinstance(data, str) else json.encode(data).decode()) <= _LONGEST_VALUE
    ):
        yield path, text


def concentration_of(ours: Values, others: Values, causes: int) -> Concentration | None:
    """By Fisher's exact test, allowing for the number of values and of causes that are looked at."""
    if not others.cases:
        return None
    best, bar = None, log(_CHANCE / (causes * max(1, sum(count > 1 for count in ours.counts.values()))))
    for value, inside in ours.counts.items():
        outside = others.counts[value]
        share, elsewhere = inside / ours.cases, outside / others.cases
        if share >= _LEAST_SHARE and share * (1 - elsewhere) > _LEAST_ODDS * elsewhere * (1 - share):
            chance = _log_tail(inside, ours.cases, outside, others.cases)
            if chance < bar:
                best, bar = Concentration(*value, share, elsewhere), chance
    return best


def _log_tail(inside: int, ours: int, outside: int, others: int) -> float:
    """In logarithms, since the chances of two strong candidates would both round to 0."""
    having, term, tail = inside + outside, 1.0, 1.0
    for count in range(inside, min(ours, having)):
        term *= (ours - count) * (having - count) / ((count + 1) * (others - having + count + 1))
        tail += term
    return _log_choose(ours, inside) + _log_choose(others, outside) - _log_choose(ours + others, having) + log(tail)


def _log_choose(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)
