"""Dates and times that follow from others, and the time between two of them."""

import datetime
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations

from spanscore_scorer.grounding.text.values import WEEKDAYS, Value

_MANY = 12
_DAY = 86_400
_DAYS_IN = {"year": 365.25, "month": 30.44}  # on a calendar; as units they are 360 and 30
_LEAP_YEAR = 2024  # for a date without a year, where the evidence gives none


def dates_in(values: Sequence[Value]) -> list[datetime.date]:
    parts = [value.readings[0].split("-") for value in values if value.kind == "date"]
    usual_year = next((year for year, _, _ in parts if year), _LEAP_YEAR)
    dates = []
    for year, month, day in parts:
        with suppress(ValueError):
            dates.append(datetime.date(int(year or usual_year), int(month), int(day or 1)))
    return list(dict.fromkeys(dates))[:_MANY]


def _minutes_in(values: Sequence[Value]) -> list[int]:
    clocks = [value.readings[0].split(":") for value in values if value.kind == "time"]
    return list(dict.fromkeys(60 * int(hour) + int(minute) for hour, minute in clocks))[:_MANY]


def _durations_in(values: Sequence[Value]) -> list[tuple[float, str, float]]:
    timed = ((value.number, value.unit) for value in values)
    found = [
        (number, unit.name, number * unit.size)
        for number, unit in timed
        if number and unit and unit.family == "duration"
    ]
    return list(dict.fromkeys(found))[:_MANY]


def spans_between(value: Value, known: Sequence[Value]) -> Iterator[float]:
    """The time between any two known dates or times, in the value's unit. "2 h 15 min" gives 2 and 15."""
    days = [abs((later - earlier).days) for earlier, later in combinations(dates_in(known), 2)]
    if not (value.unit and value.unit.family == "duration"):
        yield from days  # nights
        return
    if days_in_one := _DAYS_IN.get(value.unit.name):
        yield from (whole for day in days for whole in (day / days_in_one, day // days_in_one))
        seconds = []
    else:
        gaps = [abs(later - earlier) for earlier, later in combinations(_minutes_in(known), 2)]
        seconds = [*(day * _DAY for day in days), *(60 * each for gap in gaps for each in (gap, 1440 - gap))]
    for total in (*seconds, *(total for _, _, total in _durations_in(known))):
        yield from (total / value.unit.size, total // value.unit.size)
        if value.unit.name in ("minute", "second"):
            yield total / value.unit.size % 60


def moments_reached(known: Sequence[Value]) -> Iterator[str]:
    """The keys of the dates and times that lie a known duration before or after a known one."""
    durations = _durations_in(known)
    for sign in (1, -1):
        for start in _minutes_in(known):
            moved = (start + sign * round(total / 60) for _, _, total in durations if total < _DAY)
            yield from (f"{minutes // 60 % 24}:{minutes % 60:02}" for minutes in moved)
        for date in dates_in(known):
            for number, unit, total in durations:
                with suppress(ValueError, OverflowError):
                    for day in _moved(date, sign * int(number), unit, sign * total):
                        yield from (f"{day.year}-{day.month}-{day.day}", f"-{day.month}-{day.day}", f"-{day.month}-")
                        yield from (f"{day.year}-{day.month}-", f"{day.day}th", WEEKDAYS[day.weekday()])


def _moved(date: datetime.date, number: int, unit: str, seconds: float) -> Iterator[datetime.date]:
    if unit in ("month", "year"):
        year, month = divmod(12 * date.year + date.month - 1 + number * (12 if unit == "year" else 1), 12)
        reached = date.replace(year, month + 1)
    else:
        reached = date + datetime.timedelta(days=int(seconds / _DAY))
    yield reached
    yield reached - datetime.timedelta(days=1 if number > 0 else -1)  # the first day may count
