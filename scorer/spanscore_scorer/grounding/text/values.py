"""Reads the exact things in a text (numbers, ids, dates, times) into forms that compare equal however written."""

import datetime
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct, structs

from spanscore_scorer.grounding.text.typography import plainly_typed
from spanscore_scorer.grounding.text.units import UNITS, Unit

Kind = Literal["number", "id", "date", "time", "day"]

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = _MONTH_NAMES.split()
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(MONTHS, 1)}
_UNDER_TWENTY = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {word: number for number, word in enumerate(_UNDER_TWENTY.split())} | {
    word: 10 * number for number, word in enumerate(_TENS.split(), 2)
}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_SHORT_SCALES = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9, "t": 1e12, "tn": 1e12}

_OTHER_VALUE_WORDS = "noon midnight tomorrow yesterday mon tue wed thu fri sat sun www http https"
_VALUE_WORDS = frozenset(
    [*_NUMBER_WORDS, *_SCALES, *MONTHS, *_OTHER_VALUE_WORDS.split()]
    + [day + plural for day in WEEKDAYS for plural in ("", "s")]
)


class Value(Struct, frozen=True, gc=False):
    kind: Kind
    text: str
    start: int
    end: int
    readings: tuple[str, ...]
    """What it may mean: 03/04 is either of two dates."""
    implies: tuple[str, ...] = ()
    """What else it shows to be true: a date gives its year, month and weekday."""
    number: float | None = None
    """Without its sign."""
    unit: Unit | None = None
    key: str | None = None
    """Of the field that holds it."""

    def of_field(self, key: str, unit: Unit | None) -> "Value":
        return structs.replace(self, key=key, unit=self.unit or unit)

    @property
    def keys(self) -> tuple[str, ...]:
        return self.readings + self.implies

    @property
    def is_identifier(self) -> bool:
        return self.kind == "id" or (self.text.isdigit() and len(self.text) > 4)

    @property
    def is_small_count(self) -> bool:
        """Writers count things for themselves ("two reasons"), and use "one" as a pronoun."""
        return self.kind == "number" and self.text.isalpha() and not self.unit and (self.number or 0) <= 10


def number_key(number: float) -> str:
    return f"{round(abs(number), 6):.15g}"


_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?\b"
_AND = r"(?:\s?[-–]\s?| to | and | or )"
_YEAR = r"(?:1[5-9]|20)\d\d\b"
_MERIDIEM = r"\s?[ap]\.?m\b"
_NUMBER_WORD = "(?:" + "|".join([*_NUMBER_WORDS, *_SCALES]) + r")\b"
_CITED = ("passage", "document", "source", "step", "option", "chunk")
_FORMS = {
    # Citations, a stated length or confidence and the top of a rating scale say nothing about the world.
    "aside": rf"(?:{'|'.join(_CITED)})s?\s#?\d\d?\b(?:(?:,|,? and| &|-) ?\d\b)*"
    r"|\[\d\d?(?:, ?\d\d?)*\]|confidence(?:[ _]score)?\"?: ?[\d.]+"
    r"|\d+[ -]words?\b|out of (?:5(?:\.0)?|five)\b|(?:(?<=\.\d/)|(?<=\.\d\d/)|(?<=\.\d )out of )(?:5|100?)\b",
    "masked": r"\[[a-z]+:[0-9a-f]{2,12}\]",  # what redaction leaves: the same secret always gets the same digits
    "address": r"(?:https?://|www\.)[^\s<>\"')\]]*[\w/]|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    "iso_date": r"\d{4}[-/]\d\d?[-/]\d\d?(?:T(?=\d)|\b)(?:(?<=T)\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?",
    "iso_month": r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])\b",
    "short_date": r"\d\d?/\d\d?/(?:\d{4}|\d\d)\b|\d\d?[.-]\d\d?[.-]\d{4}\b",
    "coded_date": rf"\d\d?[-/]{_MONTH}[-/](?:{_YEAR}|\d\d\b)"
    rf"|\d\d(?-i:{'|'.join(_MONTH_NUMBERS).upper()})(?:\d\d){{0,2}}\b",
    "named_date": rf"{_MONTH}\.? (?:the )?{_DAY}(?![:.]\d)(?:{_AND}{_DAY}(?![:.]\d| [a-z]+s\b))?(?: ?,? {_YEAR})?"
    rf"|{_DAY}(?:{_AND}{_DAY})? (?:of )?{_MONTH}(?:,? {_YEAR})?|{_MONTH},? (?:of )?{_YEAR}"
    r"|(?-i:January|February|March|April|June|July|August|September|October|November|December|(?<=in )May|^May$"
    r"|Jan|Feb|Apr|Jul|Aug|Sept?|Oct|Nov|Dec|^Mar$|^Jun$)\b",
    "time": rf"\d\d?:\d\d?(?::\d\d)?(?!\d)(?:{_MERIDIEM})?|\d\d?(?:\.\d\d)?{_MERIDIEM}|(?:12 )?(?:noon|midnight)\b"
    rf"|\d\d?(?=\s?(?:-|–|to|and|or)\s?\d\d?(?::\d\d)?{_MERIDIEM})|\d\d? o'clock",
    "day": r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?\b|tomorrow\b|yesterday\b"
    r"|(?-i:Mon|Tues?|Wed|Thu(?:rs)?|Fri|Sat|Sun)\b(?! [A-Z][a-z])",
    "phone": r"(?:\+?\d{1,2}[ -])?\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}\b|\+\d[\d -]{7,16}\d",
    "id": r"(?!(?:usd|eur|gbp|chf|mid-|late-|early-|pre-|post-|top-|under-|over-)\d)"
    r"[a-z]+(?:_[a-z]+)*[-_]?\d[a-z\d]*(?:[-_][a-z]*\d[a-z\d]*|_[a-z]+)*"
    r"|(?!\d+[xh]\d)\d+[a-z]+\d[a-z\d]*(?:-[a-z\d]+)*|\d+(?-i:[ABDEH-JLN-Z])\b|\d(?-i:[CF])\b|\d+(?:\.\d+){2,}(?<!\.\d{3})\b",
    "digits": r"(?:[$€£¥₹]\s?|(?:usd|eur|gbp|chf|inr|jpy)\s?)?"
    r"(?:\d{1,3}(?:\.\d{3})+,\d\d\b|\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+,\d\d(?=\s?(?:€|eur))|(?<=€)\d+,\d\d\b"
    r"|(?:\d )?\d/\d\b|\d+(?:\.\d+)?|(?<![.,)])\.\d+)(?:st\b|nd\b|rd\b|th\b|(?:k|mn?|bn?|tn|(?-i:T))\b"
    r"|[ -]?(?:thousand|[mb]illion|trillion)\b)?",
    "words": rf"(?:half a )?{_NUMBER_WORD}(?:(?:[ -]|(?<=hundred) and ){_NUMBER_WORD})*(?: and a half)?",
}
# Most words start no value. One look at each is cheaper than trying every form on it.
_OPENINGS = {
    word[:3] for word in (*_VALUE_WORDS, *_CITED, "confidence", "out", "half", "usd", "eur", "gbp", "chf", "inr", "jpy")
}
_VALUE = re.compile(
    rf"(?:(?<![a-z\dà-ÿ])|(?<=\d[xh]))(?=[^a-z\s]|[a-z]+[\d_.+@-]|{'|'.join(sorted(_OPENINGS))})(?:"
    + "|".join(f"(?P<{name}>{form})" for name, form in _FORMS.items())
    + ")",
    re.I,
)
_UNIT_AFTER = re.compile(
    r"(?:\s?(?:-|–|to|or)\s?\d[\d.,]*)?[ -]?(?:(?:business|working|calendar|full|more|degrees) )?"
    r"(°\s?[cf]\b|(?<=\d)(?-i:[CF])\b|[%€$£]|km/h|[a-z]+)",
    re.I,
)
_STATED_SCALE = re.compile(r"\b(thousand|[mb]illion)s\b|(?:[$€£¥]|\b(?:usd|eur|gbp)) ?(k|mn?|bn?)\b", re.I | re.A)
_ONE_GROUP = re.compile(r"\d+,\d(?!00)\d\d")
_DIGITS = re.compile(r"\d+")
_LETTERS = re.compile(r"[a-z]+")
_AMOUNT = re.compile(r"([^\d.]*?)\s?([\d.][\d.,/ ]*?)[ -]?([a-z]*)")


def find_values(text: str) -> Iterator[Value]:
    for match in _VALUE.finditer(plainly_typed(text)):
        if match.lastgroup != "aside":
            yield from _READERS[match.lastgroup or ""](match)


def stated_scales(text: str) -> set[float]:
    """What a table's heading multiplies its figures by: "in millions", "($m)"."""
    return {(_SCALES | _SHORT_SCALES)[(long or short).lower()] for long, short in _STATED_SCALE.findall(text)}


def _value(match: re.Match[str], kind: Kind, *readings: str, implies: tuple[str, ...] = ()) -> Value:
    return Value(kind, match[0], match.start(), match.end(), readings, implies)


def _read_address(match: re.Match[str]) -> Iterator[Value]:
    address = re.sub(r"^(?:https?://)?(?:www\.)?", "", match[0].lower())
    address = re.sub(r"#[\w-]*$", "", address).rstrip("/")  # a place within the same page
    yield _value(match, "id", address, implies=(address.partition("/")[0], address.partition("?")[0].rstrip("/")))


def _read_id(match: re.Match[str]) -> Iterator[Value]:
    # People shorten an id to its number, or to the last four digits.
    runs = _DIGITS.findall(match[0])
    parts = tuple(part.lstrip("0") for run in runs for part in (run, run[-4:]))
    yield _value(match, "id", re.sub(r"[-_]", "", match[0].lower()), implies=parts)


def _read_phone(match: re.Match[str]) -> Iterator[Value]:
    digits = "".join(_DIGITS.findall(match[0]))
    yield _value(match, "id", digits[-10:], digits, implies=(digits[-4:],))


def _date_keys(year: int | None, month: int, day: int | None) -> tuple[str, ...]:
    """The date's own key, then those of everything that it implies."""
    keys = [f"{year or ''}-{month}-{day or ''}", f"-{month}-"]
    if day:
        keys += [f"-{month}-{day}", f"{day}th", f"{month}/{day}", f"{day}/{month}"]
    if year:
        keys += [f"{year}-{month}-", str(year)]
    if year and day:
        with suppress(ValueError):  # 31 February
            keys.append(WEEKDAYS[datetime.date(year, month, day).weekday()])
    return tuple(keys)


def _date(match: re.Match[str], *dates: tuple[int | None, int, int | None]) -> Value:
    keys = [_date_keys(*date) for date in dates]
    return _value(match, "date", *(own for own, *_ in keys), implies=tuple(key for _, *rest in keys for key in rest))


def _read_iso_date(match: re.Match[str]) -> Iterator[Value]:
    year, month, day, *clock = map(int, _DIGITS.findall(match[0])[:5])
    yield _date(match, (year, month, day))
    if clock:
        yield _value(match, "time", f"{clock[0] % 24}:{clock[1]:02}")


def _read_iso_month(match: re.Match[str]) -> Iterator[Value]:
    yield _date(match, (int(match[0][:4]), int(match[0][5:]), None))


def _read_short_date(match: re.Match[str]) -> Iterator[Value]:
    first, second, year = map(int, _DIGITS.findall(match[0]))
    year += 2000 if year < 100 else 0
    orders = [(year, month, day) for month, day in ((first, second), (second, first)) if month <= 12]
    yield _date(match, *(orders or [(year, first, second)]))


def _month_in(text: str) -> int:
    words = _LETTERS.findall(text.casefold().replace("ı", "i"))
    return next(_MONTH_NUMBERS[word[:3]] for word in words if word[:3] in _MONTH_NUMBERS)


def _read_named_date(match: re.Match[str]) -> Iterator[Value]:
    month = _month_in(match[0])
    numbers = [int(digits) for digits in _DIGITS.findall(match[0])]
    year = numbers.pop() if numbers and numbers[-1] > 31 else None
    for day in numbers or (None,):
        yield _date(match, (year, month, day))


def _read_coded_date(match: re.Match[str]) -> Iterator[Value]:
    """03-Jan-2027, as databases print it, or an airline's 14MAR27."""
    day, *years = map(int, _DIGITS.findall(match[0]))
    year = years[0] + 2000 * (years[0] < 100) if years else None
    yield _date(match, (year, _month_in(match[0]), day))


def _read_time(match: re.Match[str]) -> Iterator[Value]:
    text = match[0].lower()
    hour, minute, *_ = [*map(int, _DIGITS.findall(text)), 0, 0]
    if "noon" in text or "night" in text:
        hours = [12 if "noon" in text else 0]
    elif text.endswith("m"):
        hours = [hour % 12 + (12 if "p" in text else 0)]
    elif 0 < hour < 12 and not text.startswith("0"):
        hours = [hour, hour + 12]
    else:
        hours = [hour % 24]
    on_the_hour = () if minute else (str(hours[0]), str(hours[0] % 12))
    yield _value(match, "time", *(f"{hour}:{minute:02}" for hour in hours), implies=on_the_hour)


def _read_day(match: re.Match[str]) -> Iterator[Value]:
    text = match[0].lower()
    yield _value(match, "day", next((day for day in WEEKDAYS if day[:3] == text[:3]), text))


def _number(match: re.Match[str], number: float, unit: Unit | None, *also: str) -> Value:
    if unit is None and (after := _UNIT_AFTER.match(match.string, match.end())):
        unit = UNITS.get(after[1].lower().replace(" ", ""))
    digits = number_key(number)
    last_four = (digits[-4:].lstrip("0"),) if len(digits) > 8 and digits.isdigit() else ()
    return Value("number", match[0], *match.span(), (digits, *also), last_four, number, unit)


def _read_digits(match: re.Match[str]) -> Iterator[Value]:
    parts = _AMOUNT.fullmatch(match[0].lower())
    if parts is None:
        return
    symbol, digits, suffix = parts.groups()
    unit = UNITS.get(symbol)
    if "/" in digits:
        *whole, above, below = map(int, _DIGITS.findall(digits))
        yield _number(match, sum(whole) + above / (below or 1), unit, digits, *([str(above)] if below == 5 else []))
        return
    if len(digits) > 15 and digits.isdigit():  # too long for a float to tell from its neighbours
        yield _value(match, "id", digits, implies=(digits[-4:].lstrip("0"),))
        return
    decimal_comma = digits[-3:-2] == ","
    number = float(digits.replace(".", "").replace(",", ".") if decimal_comma else digits.replace(",", ""))
    if suffix in _SCALES:
        yield _number(match, number * _SCALES[suffix], unit)
    elif suffix in _SHORT_SCALES:  # 5m may as well be five metres
        yield _number(match, number * _SHORT_SCALES[suffix], unit, *([] if unit else [number_key(number)]))
    else:
        as_decimal = (
            [number_key(number / 1000)] if _ONE_GROUP.fullmatch(digits) else []
        )  # as much of the world reads it
        yield _number(match, number, unit, *([f"{digits}th"] if suffix else as_decimal))


def _read_words(match: re.Match[str]) -> Iterator[Value]:
    total = group = 0.0
    for word in _LETTERS.findall(match[0].lower()):
        if word in _SCALES and _SCALES[word] > 100:
            total, group = total + (group or 1) * _SCALES[word], 0
        elif word in _SCALES:
            group = (group or 1) * _SCALES[word]
        elif word == "half":
            group += 0.5
        elif word in _NUMBER_WORDS and group % 10 == 0:
            group += _NUMBER_WORDS[word]
    yield _number(match, total + group, None)


_READERS: dict[str, Callable[[re.Match[str]], Iterator[Value]]] = {
    "masked": _read_address,
    "address": _read_address,
    "iso_date": _read_iso_date,
    "iso_month": _read_iso_month,
    "short_date": _read_short_date,
    "coded_date": _read_coded_date,
    "named_date": _read_named_date,
    "time": _read_time,
    "day": _read_day,
    "phone": _read_phone,
    "id": _read_id,
    "digits": _read_digits,
    "words": _read_words,
}
