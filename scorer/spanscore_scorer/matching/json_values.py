"""JSON data compared by meaning: key order and 1 against 1.0 do not matter, but true is not 1."""

from collections.abc import Hashable, Iterator
from typing import Any

from msgspec import DecodeError, json

_BRIEF_LENGTH = 80
_encode = json.Encoder(enc_hook=repr).encode


def canonical(value: Any) -> Hashable:
    """Equal for two values exactly when they mean the same."""
    if isinstance(value, dict):
        return frozenset([(key, item if type(item) is str else canonical(item)) for key, item in value.items()])
    if isinstance(value, list | tuple):
        return tuple([canonical(item) for item in value])
    if isinstance(value, bool):
        return bool, value
    return value if isinstance(value, Hashable) else repr(value)


def differences(expected: Any, actual: Any, *, extra_keys: bool = False, path: str = "") -> Iterator[str]:
    """Says where `actual` departs from `expected`. With `extra_keys`, its objects may hold more keys."""
    where = path or "the value"
    if isinstance(expected, dict) and isinstance(actual, dict):
        prefix = f"{path}." if path else ""
        for key, item in expected.items():
            if key in actual:
                yield from differences(item, actual[key], extra_keys=extra_keys, path=f"{prefix}{key}")
            else:
                yield f"{prefix}{key} is missing"
        if not extra_keys:
            yield from (f"{prefix}{key} is not expected" for key in actual if key not in expected)
    elif isinstance(expected, list | tuple) and isinstance(actual, list | tuple) and len(expected) == len(actual):
        for index, (item, other) in enumerate(zip(expected, actual, strict=True)):
            yield from differences(item, other, extra_keys=extra_keys, path=f"{path}[{index}]")
    elif canonical(expected) != canonical(actual):
        yield f"{where} is {brief(actual)}, expected {brief(expected)}"


def structured(value: Any) -> Any:
    """The object or array that a string holds as JSON; any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.decode(value)
        except (DecodeError, UnicodeError, RecursionError):
            pass
    return value


def as_text(value: Any) -> str:
    try:
        return _encode(value).decode()
    except (UnicodeError, TypeError):  # half an emoji, or a key that JSON cannot hold
        return ascii(value)


def brief(value: Any) -> str:
    """Short enough to quote in a reason."""
    text = as_text(value)
    return text if len(text) <= _BRIEF_LENGTH else text[: _BRIEF_LENGTH - 1] + "…"
