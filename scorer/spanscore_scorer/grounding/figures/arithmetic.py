"""Numbers that are not in the evidence but follow from it: conversions, roundings, counts, sums and differences."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanscore_scorer.grounding.index.pieces import Piece
from spanscore_scorer.grounding.text.units import converted, is_money
from spanscore_scorer.grounding.text.values import Value

Numbers = NDArray[np.float64]

_FEW = 8
_MANY = 40
_MOST_ROWS = 200
_GRAINS = (100, 10, 5, 1)
_IMPLIED_FACTORS: dict[str, float] = {
    "year": 12,
    "annual": 12,
    "month": 12,
    "week": 7,
    "half": 2,
    "both": 2,
    "each": 2,
    "twice": 2,
    "doubl": 2,
    "pair": 2,
    "third": 3,
    "quarter": 4,
}
NAMES_A_THING = re.compile(r"(?:^|_|\b)(?:ids?|zip|code|phone|last_?(?:four|4)|number|ref|address\d?)$|[a-z]Id$")
_NAMES_MONEY = re.compile(r"price|amount|cost|total|balance|fee(?!_p)|fare", re.I)
_HEDGE = re.compile(
    r"(?:(?P<above>over|more than|above|at least)|(?P<below>under|less than|fewer than|below|nearly|almost)"
    r"|about|around|roughly|approx\w*\.?|close to|some|[~≈])\s?(?:an? )?$",
    re.I,
)
_DECADE = re.compile(r"(?:1\d|20)\d0['’]?s\b")
_SHOWN = re.compile(r"\D*(?P<digits>\d[\d,]*(?:\.(?P<decimals>\d+))?)")


def range_meant(value: Value, text: str) -> tuple[float, float]:
    """What the number may stand for: 4.5 for 4.47, 1.2 million for 1,234,000, "nearly 90" for 87. A price is exact."""
    number = value.number or 0
    if _DECADE.match(text, value.start):
        return number, number + 9
    shown = _SHOWN.match(value.text)
    digits = float(shown["digits"].replace(",", "")) if shown else 0
    step = 10 ** -len(shown["decimals"] or "") * number / digits if shown and digits else 1
    low, high = number - step / 2 - 1e-9, number + step / 2 + 1e-9
    if hedge := _HEDGE.search(text, max(value.start - 20, 0), value.start):
        return (number if hedge["above"] else min(low, 0.92 * number)), (
            number if hedge["below"] else max(high, (1.2 if hedge["above"] else 1.08) * number)
        )
    is_exact = step == 1 and (is_money(value.unit) or not value.unit)
    return (number - 0.005, number + 0.005) if is_exact else (low, high)


def restatements(value: Value, known: Iterable[Value]) -> Iterator[float]:
    """Each known quantity as the claim would give it: in its unit, as a percentage, or from cents."""
    for other in known:
        if other.number is None or (other.is_identifier and not other.key):
            continue
        if value.unit and other.unit and other.unit != value.unit:
            rated = [converted(sign * other.number, other.unit, value.unit) for sign in (1, -1)]
            yield from (abs(number) for number in rated if number is not None)
            if value.unit.family == "storage" == other.unit.family and rated[0]:
                powers = round(np.log10(other.unit.size / value.unit.size) / 3)
                yield other.number * 1024.0**powers
            continue
        yield other.number
        if value.unit and value.unit.family == "share" and other.number <= 1:
            yield other.number * 100
        elif value.unit and value.unit.family == "temperature" and not other.unit:
            yield from (other.number * 1.8 + 32, abs(other.number - 32) / 1.8)
        elif is_money(value.unit) and other.key and other.number.is_integer():
            yield other.number / 100


class _Operands(NamedTuple):
    alike: Numbers
    """Quantities of the claimed kind, in its unit: what may be added and taken away."""
    factors: Numbers
    shares: Numbers


def results(
    value: Value, text: str, stated: Sequence[Value], known: Sequence[Value], totals: Sequence[float]
) -> Iterator[Numbers]:
    """What the claim may have worked out, the likeliest ways first. Only like is added to like.

    `stated` are the answer's and the user's own figures, the latest first, and `known` those of the evidence.
    """
    sums = np.array(list(dict.fromkeys(totals))[:_MANY], dtype=float)
    yield sums
    if value.unit and value.unit.family == "share":
        yield from _percentages(stated, known, sums)
    near = _operands(value, text, stated[:_FEW])
    yield np.concatenate([_sums(near.alike, near.alike), np.cumsum(_in_unit_of(value, stated))])
    yield _products(near.alike, near)
    few, many = (_operands(value, text, [*stated[: most // 3], *known], most) for most in (_FEW + 2, _MANY))
    for some in (few, many):
        yield _sums(some.alike, some.alike)
        yield _products(some.alike, some)
    if not value.unit or not is_money(value.unit):  # a rate, or how many fit
        amounts = _distinct((each.number for each in (*stated[:4], *known)), _FEW + 2)
        yield np.concatenate([np.divide.outer(amounts, amounts).ravel(), np.multiply.outer(amounts, amounts).ravel()])
    yield np.concatenate([_sums(sums, many.alike), _products(sums, few)])
    for some in (near, few):
        yield np.array([sum(chosen) for size in (3, 4, 5) for chosen in combinations(some.alike.tolist(), size)])


def longer_results(value: Value, text: str, stated: Sequence[Value], known: Sequence[Value]) -> Iterator[Numbers]:
    """Those that take two steps."""
    for some in (_operands(value, text, stated), _operands(value, text, [*stated[:3], *known], _FEW + 2)):
        added = _sums(some.alike, some.alike)
        yield np.concatenate([_sums(added, some.alike), _products(added, some)])
        multiplied = _products(some.alike, some)
        yield np.concatenate([_sums(multiplied, some.alike), _products(multiplied, some)])
        yield np.concatenate([_sums(added, added), _sums(multiplied[:200], multiplied[:200])])


def operands_for(value: Value, values: Iterable[Value]) -> list[Value]:
    """Ids are no quantities, and calendar years only give a number of years."""
    may_be_years = not value.unit or value.unit.name == "year"
    return [
        each
        for each in values
        if each.number and not NAMES_A_THING.search(each.key or "")
        if may_be_years or each.unit or each.key or not (each.text.isdigit() and 1900 < each.number < 2100)
    ]


def is_hedged(value: Value, text: str) -> bool:
    return _HEDGE.search(text, max(value.start - 20, 0), value.start) is not None


def _in_unit_of(value: Value, others: Iterable[Value]) -> list[float]:
    """A bare number may be of any kind."""
    numbers = []
    for other in others:
        if other.number and value.unit and other.unit and other.unit.family == value.unit.family:
            numbers.append(converted(other.number, other.unit, value.unit) or other.number)
        elif other.number and is_money(value.unit) and not (other.unit or other.is_small_count):
            numbers.append(other.number / 100 if "cent" in (other.key or "").lower() else other.number)
        elif (
            other.number
            and not is_money(value.unit)
            and not (other.unit and (value.unit or other.unit.family == "share"))
        ):
            numbers.append(other.number)
    return numbers


def _operands(value: Value, text: str, given: Sequence[Value], most: int = _FEW) -> _Operands:
    implied = [number for word, number in _IMPLIED_FACTORS.items() if word in text.lower()]
    rates = [each for each in given if each.unit and each.unit.family == "share"]
    counts = [each for each in given if each not in rates and not is_money(each.unit) and each.number != 1]
    counts = [each for each in counts if not _NAMES_MONEY.search(each.key or "")]
    fractions = (each.number for each in counts if each.number and each.number < 1)
    return _Operands(
        _distinct(_in_unit_of(value, given), most),
        _distinct([*implied, *(each.number for each in counts)], most),
        _distinct([*((each.number or 0) / 100 for each in rates), *fractions], most),
    )


def _distinct(numbers: Iterable[float | None], most: int) -> Numbers:
    return np.array([number for number in dict.fromkeys(numbers) if number][:most], dtype=float)


def _sums(left: Numbers, right: Numbers) -> Numbers:
    is_other = left[:, None] != right
    return np.unique([np.add.outer(left, right)[is_other], abs(np.subtract.outer(left, right)[is_other])])


def _products(amounts: Numbers, by: _Operands) -> Numbers:
    factors = np.concatenate([by.factors, 1 / by.factors, by.shares, 1 + by.shares, 1 - by.shares])
    return np.unique(np.multiply.outer(amounts, factors))


def _percentages(stated: Sequence[Value], known: Sequence[Value], sums: Numbers) -> Iterator[Numbers]:
    """One quantity as a share of, or a change from, another of its kind."""
    given = [*stated[:_FEW], *known][:_MANY]
    yield np.array(
        [abs(100 - number) for each in given if each.unit and each.unit.family == "share" and (number := each.number)]
    )
    pairs = [
        (one, other) for one, other in permutations(given, 2) if one.unit == other.unit or not (one.unit and other.unit)
    ]
    for chosen in ([pair for pair in pairs if pair[0].key == pair[1].key], pairs):
        parts, wholes = np.array([(one.number, other.number) for one, other in chosen], dtype=float).reshape(-1, 2).T
        yield 100 * np.concatenate([parts / wholes, abs(parts - wholes) / wholes])
    yield 100 * np.concatenate([parts / (parts + wholes), np.divide.outer(parts, sums).ravel()])


def chance_of(found: Numbers, low: float, high: float) -> float | None:
    """How likely it is that one of the numbers would fall in the range by accident. None if none does."""
    if not np.any((found >= low) & (found <= high)):
        return None
    middle, width, candidates = (low + high) / 2, high - low, np.unique(found.round(2))
    if width < 0.02:  # an exact number is only met by those that end as it does: in 00, in 5, or in the same cents
        width = next(
            grain for grain in _GRAINS if grain == 1 or (middle >= 5 * grain and round(middle, 2) % grain == 0)
        )
        candidates = candidates[(100 * (candidates - middle)).round() % (100 * width) == 0]
        if len(candidates) == 1 and not round(middle, 2).is_integer():
            width = 0.1
    # Results crowd around a large operand, so the near neighbourhood counts as well as the wide one.
    wide, near = (int(np.sum(abs(candidates - middle) < reach * middle)) for reach in (0.4, 0.03))
    return float(max(wide - 0.8, 0.2, (near - 2) * 0.4 / 0.03) * width / max(0.8 * middle, 1e-9))


def table_totals(rows: Sequence[Piece]) -> Iterator[float]:
    """Counts, sums and means of the records of a list: of all, and of those that share a value."""
    records = [row for row in rows[:_MOST_ROWS] if row.fields]
    groups: defaultdict[object, list[Piece]] = defaultdict(list, {None: records})
    for row in records:
        for field in dict.fromkeys(row.fields):
            if isinstance(field[1], str | bool):
                groups[field].append(row)
    for group in groups.values():
        if len(group) < 2:
            continue
        yield len(group)
        columns: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        for row in group:
            numbers = {value.key: value.number for value in row.values if value.key and value.number is not None}
            quantity = next((numbers[key] for key in ("qty", "quantity", "count") if key in numbers), 1)
            for key, number in numbers.items():
                columns[key].append((number, quantity))
        for column in columns.values():
            total = sum(number for number, _ in column)
            yield from {total, total / len(column), sum(number * quantity for number, quantity in column)}
