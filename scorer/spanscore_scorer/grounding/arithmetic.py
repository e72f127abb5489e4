"""Numbers that are not in the evidence but follow from it: conversions, roundings, counts, sums and differences."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from math import isclose

from spanscore_scorer.grounding.index import Occurrence
from spanscore_scorer.grounding.inquiry import Inquiry
from spanscore_scorer.grounding.reading import key_words
from spanscore_scorer.grounding.values import UNIT_FAMILIES, UNIT_SIZES, UNITS, Value, number_key

# With more operands than these, nearly any number is some sum or difference.
_FEW = 10
_LATEST_AMOUNTS = 12
_LATEST_NUMBERS = 400
_COMPUTING = re.compile(
    r"total|differen|sav(?:e|ing)|remain|\bleft|leav|refund|\bmore\b|\bless\b|together|combined|\bowe|extra"
    r"|additional|balance"
    r"|\bafter\b|comes? to|\bsum\b|cheaper|lower|higher|includ|\bplus\b|minus|\beach\b|\bback\b|\bnet\b|\bdue\b|\bpay"
    r"|in all|=|\bboth\b"
    r"|charge|\d (?:out )?of (?:the )?\d|\bcost|\bfor (?:the )?(?:\d|two|three|four)",
    re.I,
)
_ABOUT = re.compile(r"(?:about|around|roughly|approximately|nearly|almost|close to|some|~)\s?$", re.I)
_ABOVE = re.compile(r"(?:over|more than|above|at least|exceed\w*)\s$", re.I)
_BELOW = re.compile(r"(?:under|less than|fewer than|below)\s$", re.I)


def unit_of(occurrence: Occurrence) -> str | None:
    """As written, or as the key gives it: `weight_kg`, `returnDays`."""
    if occurrence.value and occurrence.value.unit:
        return occurrence.value.unit
    words = key_words(occurrence.field.key) if occurrence.field else ()
    return next((UNITS[word] for word in reversed(words) if word in UNITS and word != "min"), None)


def follows(value: Value, inquiry: Inquiry) -> bool:
    if not value.number:
        return False
    known = inquiry.evidence.numbers[-_LATEST_NUMBERS:]
    if any(_restates(value, found, inquiry) for found in known):
        return True
    if not _COMPUTING.search(inquiry.claim.text):
        return False
    return any(abs(abs(result) - value.number) < 0.0051 for result in _results(value, known, inquiry))


def _restates(value: Value, found: Occurrence, inquiry: Inquiry) -> bool:
    assert value.number and found.value and found.value.number is not None
    claimed, actual = value.number, found.value.number
    if value.unit == "percent" and actual < 1 and isclose(actual * 100, claimed):
        return True
    unit = unit_of(found) if value.unit else None
    if value.unit and unit and unit != value.unit:
        convertible = unit in UNIT_SIZES and UNIT_FAMILIES[unit] == UNIT_FAMILIES[value.unit]
        return convertible and isclose(actual * UNIT_SIZES[unit], claimed * UNIT_SIZES[value.unit], rel_tol=0.015)
    if actual == claimed:
        return False
    if not 0.75 < actual / claimed < 1.34:
        in_cents = found.field is not None and found.field.key == "amount" and isinstance(found.field.value, int)
        return (
            in_cents
            and "." in value.text
            and UNIT_FAMILIES.get(value.unit or "") == "money"
            and isclose(actual, claimed * 100)
        )
    return _rounds(value, actual, inquiry.claim.text[: value.start][-16:])


def _rounds(value: Value, actual: float, before: str) -> bool:
    assert value.number
    if _ABOUT.search(before):
        return isclose(actual, value.number, rel_tol=0.1)
    if _ABOVE.search(before):
        return actual > value.number
    if _BELOW.search(before):
        return actual < value.number
    # 4.47 may be given as 4.5 and 1,234,000 as 1.2 million, but a price is exact.
    shown = re.fullmatch(r"\D*(\d+(?:\.(\d+))?)(\s?[a-z]+)?", value.text, re.I)
    if (
        not shown
        or not float(shown[1])
        or not (shown[2] or shown[3] or value.unit in ("percent", "celsius", "fahrenheit"))
    ):
        return False
    step = 10 ** -len(shown[2] or "") * value.number / float(shown[1])
    return bool(abs(actual - value.number) <= step / 2)


def _results(value: Value, known: list[Occurrence], inquiry: Inquiry) -> Iterator[float]:
    assert value.number
    stated = [other.number for other in inquiry.claim.values if other.number and other is not value]
    operands = [*inquiry.sources.amounts[-_LATEST_AMOUNTS:], *stated[:_FEW]]
    quantities = [found for found in known if not (found.field and found.field.is_length)]
    if len(quantities) <= _FEW:
        operands += [found.value.number for found in quantities if found.value and found.value.number]
    operands = list(dict.fromkeys(operands))
    if "total" in inquiry.claim.text.lower():
        lengths = {found.field.value for found in known if found.field and found.field.is_length}
        yield from (number * length for number in stated[:_FEW] for length in lengths if length > 1 and number > 1)
    # A small whole number is too easily reached: 5 is 4 + 1.
    is_small = value.number < 10 and value.number.is_integer() and UNIT_FAMILIES.get(value.unit or "") != "money"
    if is_small and (len(operands) > 3 or not re.search(r"total|left|remain|together|in all", inquiry.claim.text)):
        return
    yield from _combinations(operands)
    for run in range(3, min(len(inquiry.sources.amounts), _LATEST_AMOUNTS) + 1):
        yield sum(inquiry.sources.amounts[-run:])
    yield from _column_results(quantities, operands)


def _combinations(operands: list[float]) -> Iterator[float]:
    for first, second in combinations(operands, 2):
        yield from (first + second, first - second)
        small, large = sorted((first, second))
        if small.is_integer() and 1 < small <= 30:
            yield from (small * large, large / small)
        for rate, base in ((first, second), (second, first)):
            if len(operands) <= 4 and rate < 100:
                part = base * (rate if rate < 1 else rate / 100)
                yield from (part, base - part, base + part)
    if len(operands) <= 5:
        for first, second, third in combinations(operands, 3):
            total = first + second + third
            yield from (total, total - 2 * first, total - 2 * second, total - 2 * third)


def _column_results(quantities: list[Occurrence], operands: list[float]) -> Iterator[float]:
    """The total of one field over a list, plain or weighted by quantity, and that total against a stated amount."""
    columns: defaultdict[tuple[str, tuple[int, ...]], list[tuple[float, float]]] = defaultdict(list)
    for found in quantities:
        if found.field and found.value and found.value.number is not None:
            beside = (found.unit.fields or [])[:30]
            times = next((other.value for other in beside if other.key.lower() in ("qty", "quantity", "count")), 1)
            weight = times if isinstance(times, int) and times < 1e6 else 1
            columns[found.field.key, found.field.records[:-1]].append((found.value.number, weight))
    for column in columns.values():
        totals = {sum(number for number, _ in column), sum(number * weight for number, weight in column)}
        yield from totals - {column[0][0]}
        if len(column) > 1 and len(operands) <= _FEW:
            yield from (total + sign * operand for total in totals for operand in operands for sign in (1, -1))
        if 1 < len(column) <= 4:
            yield from _combinations([number for number, _ in column]) if len(columns) <= 3 else ()


def remember(value: Value, inquiry: Inquiry) -> None:
    if value.number and number_key(value.number) in value.readings and value.number < 1e7:
        inquiry.sources.amounts.append(value.number)
