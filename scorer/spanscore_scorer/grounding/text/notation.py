"""Rewrites the numbers, dates and times of other languages as English writes them, so that one reader serves all."""

import re
import unicodedata
from functools import cache

from spanscore_scorer.grounding.text.values import MONTHS

_LANGUAGES = (
    "ar bg bn ca cs da de el es et fa fi fr he hi hr hu id it lt lv ms nb nl pl pt ro ru sk sl sr sv sw th tr uk vi"
)
_DIGIT = re.compile(r"(?![0-9])\d")
_SCALES = {"千": 1e3, "천": 1e3, "万": 1e4, "萬": 1e4, "만": 1e4, "億": 1e8, "亿": 1e8, "억": 1e8}
_SCALED = re.compile(rf"(?:\d+(?:\.\d+)?[{''.join(_SCALES)}] ?)+(?:\d{{3,4}}(?!\d))?")
_SCALED_PART = re.compile(r"([\d.]+)(\D?)")
_GROUPED = re.compile(r"(?<![\d.,])(?:[1-9]\d{0,2}(?:([. '’])\d{3})(?:\1\d{3})*|\d{1,2}(?:,\d\d)+,\d{3})(?!\d|\.\d{3})")
_DECIMAL_COMMA = re.compile(r"(?<![\d.,])(\d+),(\d\d?|\d{4,})(?!\d|,\d)|(?<![\d.,])(0|\d{4,}),(\d+)")
_CLOCK = re.compile(
    r"(?<![\d.:])([01]?\d|2[0-3])(?: ?(?:[h時时点시]|\.(?=\d\d ?Uhr)) ?([0-5]\d)[分분]?(?!\d)|[時时点시](半))"
)
_EASTERN_DATE = re.compile(r"(?:(\d{4}) ?[年년] ?)?(1[0-2]|0?[1-9]) ?[月월] ?(?:(\d\d?) ?[日号일])?")
_WORDED_DATE = re.compile(
    r"(?<![\d.,])(\d\d?)(?:\.|er|º|°)? (?:de |di )?([^\W\d_]{3,})\.?(?:,? (?:de |del )?(\d{4})(?!\d))?"
)
_DAY_AND_MONTH = re.compile(r"(?<![\d.])(\d\d?)\.(1[0-2]|0?[1-9])\.(\d{4}|\d\d)?(?!\d)")


def in_english_notation(text: str) -> str:
    text = _DIGIT.sub(lambda digit: str(int(digit[0])), unicodedata.normalize("NFKC", text))
    text = text.replace("٫", ".").replace("٬", ",")
    text = _EASTERN_DATE.sub(lambda found: _date(found[1], int(found[2]), found[3]), text)
    text = _DAY_AND_MONTH.sub(
        lambda found: _date(found[3], int(found[2]), found[1]) if found[3] or len(found[0]) == 6 else found[0], text
    )
    text = _WORDED_DATE.sub(_worded_date, text)
    text = _CLOCK.sub(lambda found: f" {found[1]}:{found[2] or 30} ", text)
    text = _GROUPED.sub(_ungrouped, text)
    return _SCALED.sub(_unscaled, with_decimal_points(text))


def with_decimal_points(text: str) -> str:
    """Or 2,5 would be read as a two and a five."""
    return _DECIMAL_COMMA.sub(lambda found: ".".join(filter(None, found.groups())), text)


def _date(year: str | None, month: int, day: str | None) -> str:
    whole_year = f"20{year}" if year and len(year) == 2 else year
    return f" {' '.join(filter(None, (day, MONTHS[month - 1].title(), whole_year)))} "


def _worded_date(found: re.Match[str]) -> str:
    month = _month_names().get(found[2].casefold())
    return _date(found[3], month, found[1]) if month else found[0]


def _ungrouped(found: re.Match[str]) -> str:
    """A lone 1.234 becomes 1,234, which is read both ways."""
    digits = re.sub(r"\D", "", found[0])
    is_lone = found[1] == "." and len(digits) <= 6 and not re.match(r",\d", found.string[found.end() : found.end() + 2])
    return f"{int(digits):,}" if is_lone else digits


def _unscaled(found: re.Match[str]) -> str:
    total = group = 0.0
    for number, scale in _SCALED_PART.findall(found[0].replace(" ", "")):
        size = _SCALES.get(scale, 1)
        total, group = (
            (total + (group + float(number)) * size, 0) if size > 1e3 else (total, group + float(number) * size)
        )
    return f"{total + group:.0f} "


@cache
def _month_names() -> dict[str, int]:
    """Whole names, in each grammatical form. One that means different months in two languages is left out."""
    from babel.dates import get_month_names

    months: dict[str, set[int]] = {}
    for language in _LANGUAGES.split():
        for names in (get_month_names("wide", "format", language), get_month_names("wide", "stand-alone", language)):
            for number, name in names.items():
                months.setdefault(name.casefold().removeprefix("de "), set()).add(number)
    return {name: numbers.pop() for name, numbers in months.items() if len(numbers) == 1}
