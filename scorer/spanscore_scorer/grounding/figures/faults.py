"""The figures that code can call wrong without reading the words around them."""

import re
from collections.abc import Iterator
from math import isclose
from typing import NamedTuple

from spanscore_scorer.grounding.figures.arithmetic import is_hedged
from spanscore_scorer.grounding.figures.standing import Standing
from spanscore_scorer.grounding.index.pieces import Piece
from spanscore_scorer.grounding.text.units import is_money
from spanscore_scorer.grounding.text.values import Value

_EXAMPLE = re.compile(r"\b(?:e\.g|for example|for instance|such as|like|format)\b(?<!you like)(?<!d like)", re.I)
_RATES = (7, 12, 24, 30, 52, 60, 100, 365, 1e3, 3600, 1e4, 1e5, 1e6, 1e7, 1e9, 1.609, 2.205, 2.54, 3.281)


class Fault(NamedTuple):
    why: str
    is_id: bool
    rival: Piece | None
    """Where the evidence has another value of its kind."""


def faults_in(
    text: str, figures: list[tuple[Value, Standing]], near: list[Piece], *, is_foreign: bool
) -> Iterator[Fault]:
    """`near` is the evidence for the statement, the nearest first."""
    own = {key for value, _ in figures for key in value.readings}
    for value, standing in figures:
        if standing not in (Standing.ABSENT_ID, Standing.ABSENT, Standing.FAR_FETCHED, Standing.OTHER_UNIT):
            continue
        if (
            _EXAMPLE.search(text, 0, value.start)
            or is_hedged(value, text)
            or (value.text.isalpha() and value.kind == "number" and not value.unit)
        ):
            continue
        others = [(piece, other) for piece in near for other in piece.values if own.isdisjoint(other.keys)]
        if is_foreign and any(_follows_by_unread_words(value, other) for _, other in others):
            continue
        rivals = [
            (piece, other) for piece, other in others if piece.passage.source != "user" and _are_alike(value, other)
        ]
        if standing == Standing.FAR_FETCHED:
            rivals = [(piece, other) for piece, other in rivals if _is_mistakable(value, other)]
        why = f"{value.text} is not in the evidence"
        if standing == Standing.OTHER_UNIT:
            yield Fault(f"the evidence has {value.text} in another unit", False, None)
        elif rivals:
            piece, other = min(rivals, key=lambda rival: not _is_mistakable(value, rival[1]))
            yield Fault(f"{why}, which has {other.text}", standing == Standing.ABSENT_ID, piece)
        elif standing != Standing.FAR_FETCHED and value.kind != "time":
            yield Fault(why, standing == Standing.ABSENT_ID, None)


def _are_alike(value: Value, other: Value) -> bool:
    is_same_unit = value.unit == other.unit or not value.unit or (not other.unit and other.key is not None)
    return value.kind == other.kind and value.is_identifier == other.is_identifier and is_same_unit and other.key != ""


def _is_mistakable(value: Value, other: Value) -> bool:
    has_same_unit = value.unit is not None and value.unit == other.unit
    return has_same_unit or bool(value.number and other.number and 0.5 <= value.number / other.number <= 2)


def _follows_by_unread_words(value: Value, other: Value) -> bool:
    """Words that cannot be read may name another unit or scale, or how many were bought at a price."""
    if not (value.number and other.number):
        return False
    if value.unit:
        return is_money(value.unit) and any(isclose(value.number, count * other.number) for count in range(2, 11))
    ratio = max(value.number / other.number, other.number / value.number)
    return any(isclose(ratio, rate, rel_tol=0.012) for rate in _RATES)
