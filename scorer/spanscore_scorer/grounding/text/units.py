"""Units of measure and currencies, and the ways of writing each."""

from msgspec import Struct


class Unit(Struct, frozen=True):
    name: str
    family: str
    size: float
    """In the family's base unit. It is 0 where there is no fixed rate."""


# By family, each unit's spellings and size. The first spelling is its name.
_FAMILIES: dict[str, dict[str, float]] = {
    "money": dict.fromkeys(
        ["usd $ dollar dollars", "eur € euro euros", "gbp £", "jpy ¥ yen", "inr ₹ rupees", "chf francs"], 0
    ),
    "share": {"percent % pct": 1},
    "duration": {
        "millisecond milliseconds ms": 0.001,
        "second seconds sec secs": 1,
        "minute minutes min mins": 60,
        "hour hours hr hrs h": 3600,
        "day days": 86_400,
        "week weeks": 7 * 86_400,
        "month months": 30 * 86_400,
        "year years yr yrs": 360 * 86_400,
    },
    "weight": {
        "microgram micrograms mcg": 1e-6,
        "milligram milligrams mg": 0.001,
        "gram grams g": 1,
        "kilogram kilograms kg kilo kilos": 1000,
        "tonne tonnes": 1e6,
        "lb lbs": 453.6,
        "ounce ounces oz": 28.35,
    },
    "volume": {
        "millilitre millilitres milliliter milliliters ml": 1,
        "litre litres liter liters l": 1000,
        "gallon gallons gal": 3785,
    },
    "length": {
        "millimetre millimetres millimeters mm": 0.001,
        "centimetre centimetres centimeters cm": 0.01,
        "metre metres meter meters": 1,
        "kilometre kilometres kilometer kilometers km": 1000,
        "inch inches": 0.0254,
        "foot feet ft": 0.3048,
        "mile miles mi": 1609.3,
    },
    "speed": {"km/h kmh kph": 1, "mph": 1.6093},
    "storage": {
        "byte bytes": 1e-6,
        "kilobyte kilobytes kb kib": 0.001,
        "megabyte megabytes mb mib": 1,
        "gigabyte gigabytes gb gib gi": 1000,
        "tb tib": 1e6,
    },
    "temperature": {"celsius °c c": 0, "fahrenheit °f f": 0},
}
UNITS = {
    spelling: Unit(spellings.split()[0], family, size)
    for family, sizes in _FAMILIES.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
_KEY_ENDINGS = {"c": UNITS["°c"], "f": UNITS["°f"], "s": UNITS["second"], "m": UNITS["metre"], "min": UNITS["minute"]}


def is_money(unit: Unit | None) -> bool:
    return unit is not None and unit.family == "money"


def converted(number: float, given: Unit, wanted: Unit) -> float | None:
    """None if there is no fixed rate between the two."""
    if given.family != wanted.family or given == wanted:
        return None
    if given.family == "temperature":
        return number * 1.8 + 32 if given.name == "celsius" else (number - 32) / 1.8
    return number * given.size / wanted.size if wanted.size else None


def unit_in_key(words: tuple[str, ...]) -> Unit | None:
    """The unit that the words of a key give: `weight_kg`, `returnDays`, `high_c`."""
    if "per" in words:  # `price_per_day` is not a number of days
        words = words[: words.index("per")]
    if len(words) > 1 and words[-1] in _KEY_ENDINGS:
        return _KEY_ENDINGS[words[-1]]
    # Elsewhere in a key, a duration says when and not how much: `week_total`.
    named = (UNITS[word] for word in reversed(words) if word in UNITS and len(word) > 1)
    return next(
        (
            unit
            for unit in named
            if unit.family != "duration" or (UNITS.get(words[-1]) == unit and words[-1] != unit.name)
        ),
        None,
    )
