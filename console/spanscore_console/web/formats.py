"""How numbers, times and data read on a page. What is unknown is a dash, never a zero."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from typing import Any

from msgspec import json

from spanscore_console import formats
from spanscore_console.rows import cell_text
from spanscore_scorer import wording
from spanscore_scorer.results import Rate, stage_name
from spanscore_scorer.statistics import Estimate
from spanscore_scorer.wording import counted

LONGEST_TEXT = 20_000
UNKNOWN = "–"


def _or_dash(show: Callable[[Any], str]) -> Callable[[Any], str]:
    return wraps(show)(lambda value: UNKNOWN if value is None else show(value))


@_or_dash
def count(value: float) -> str:
    return f"{value:,.0f}"


@_or_dash
def compact(value: float) -> str:
    size, suffix = next((pair for pair in [(1e9, "B"), (1e6, "M"), (1e3, "k")] if value >= pair[0] * 0.9995), (1, ""))
    return f"{value / size:.3g}{suffix}"


@_or_dash
def percent(share: float) -> str:
    return f"{share:.0%}" if share in (0, 1) else wording.percent(share)


@_or_dash
def points(difference: float) -> str:
    return f"{difference * 100:+.1f}".replace("-", "−") if difference else "0.0"


duration = _or_dash(formats.duration)


@_or_dash
def money(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${dollars:.{4 if dollars >= 0.001 else 6}f}"


def round_money(dollars: float) -> str:
    """For an axis."""
    return "$" + (compact(dollars) if dollars >= 0.001 else f"{dollars:.7f}".rstrip("0").removeprefix("0"))


@_or_dash
def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def bounds(rate: Estimate | Rate) -> str:
    return f"{percent(rate.low)} – {percent(rate.high)}"


def words(name: str) -> str:
    return name.replace("_", " ")


def sentence(message: str) -> str:
    return message[:1].upper() + message[1:] + "." * (not message.endswith((".", "?")))


def clipped(text: str) -> str:
    extra = len(text) - LONGEST_TEXT
    return text if extra <= 0 else f"{text[:LONGEST_TEXT]}\n… {extra:,} more characters"


def data(value: object) -> str:
    """Text as it is, anything else as indented JSON."""
    text = cell_text(value)
    is_small = len(text) <= LONGEST_TEXT  # indenting deep nesting multiplies its size
    return clipped(json.format(text, indent=2) if is_small and isinstance(value, dict | list | tuple) else text)


FILTERS: dict[str, Callable[..., str]] = {
    show.__name__: show
    for show in (count, compact, percent, bounds, points, duration, money, moment, counted, words, clipped, data)
} | {"stage": stage_name, "sentence": sentence}
