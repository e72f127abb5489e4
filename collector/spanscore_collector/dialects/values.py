"""Attribute values as data: JSON held in text, Python reprs, and values that were cut short."""

import ast
import re
import warnings
from typing import Any

from msgspec import DecodeError, json

from spanscore.redaction.redactor import WITHHELD
from spanscore_collector.dialects.reprs import MAX_REPR_CHARS

MAX_DEPTH = 64
OWN_CUT_MARK = "…[cut]"
_MAX_COUNT = 2**40

_CONTAINERS = frozenset({dict, list})
_HIDDEN = frozenset({"__REDACTED__", "<elided>", "<redacted>", "<REDACTED>", "[REDACTED]", WITHHELD})
_LONGEST_HIDDEN = max(map(len, _HIDDEN))  # looking up a longer text would only hash all of it
PLACEHOLDER_STARTS = "[_<"
"""Text that starts with none of these is neither a placeholder nor a list."""
_LONE_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.I)
_JSON_START = re.compile(r'\[*\s*(\{\s*)?"')
_CUT_MARK = re.compile(r"[\[<(][^\[<(]{0,30}truncated[^\]>)]{0,40}[\]>)]\W{0,4}$|(\.\.\.|…) ?truncated\W{0,4}$", re.I)

_decode = json.Decoder().decode


def is_hidden(value: Any) -> bool:
    """Whether an instrumentor wrote a placeholder because content capture is off."""
    if not isinstance(value, str):
        return False
    return (len(value) <= _LONGEST_HIDDEN and value in _HIDDEN) or value.startswith("[Scrubbed due to")


def is_prose(text: str) -> bool:
    """Words rather than an id or a label. Not every script puts spaces between them."""
    return " " in text or not text.isascii()


def has_cut_mark(text: str) -> bool:
    """Whether the text ends with a note such as "...[truncated]"."""
    tail = text[-80:]
    if "runcated" in tail or "RUNCATED" in tail:
        return _CUT_MARK.search(tail) is not None
    return tail.endswith(OWN_CUT_MARK)


def read(value: Any, *, scalars: bool = False) -> tuple[Any, bool]:
    """The data that a value spells, and whether part of it was cut or withheld. Other text stays text.

    `scalars` is for attributes that are always JSON, where 42 is a number and quotes are not part of the text.
    """
    if not isinstance(value, str):
        return value, False
    if not scalars and not value.startswith(("{", "[")):
        return value, has_cut_mark(value)
    try:
        data = _decode(value)
    except (DecodeError, RecursionError, UnicodeError):
        return _read_damaged(value)
    return data, WITHHELD in value or (isinstance(data, str) and has_cut_mark(data))


def parse(value: Any, *, scalars: bool = False) -> Any:
    if isinstance(value, str) and (scalars or value.startswith(("{", "["))):
        return read(value, scalars=scalars)[0]
    return value


def _read_damaged(text: str) -> tuple[Any, bool]:
    try:
        return _decode(_LONE_SURROGATE.sub(lambda match: match[1] or "\ufffd", text)), False
    except DecodeError as error:
        cut = has_cut_mark(text) or "truncated" in str(error)
    except (RecursionError, UnicodeError):
        return text, False
    if cut and _JSON_START.match(text):
        from pydantic_core import from_json

        try:
            return from_json(text, allow_partial="trailing-strings", allow_inf_nan=False), True
        except ValueError:
            return text, True
    return _from_repr(text), has_cut_mark(text)


def _from_repr(text: str) -> Any:
    if len(text) > MAX_REPR_CHARS or not text.startswith(("{'", "[{'", "['")):
        return text
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes in the text
            return _decode(json.encode(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.encode(shallow(value)).decode()


def as_name(value: Any) -> str | None:
    """An id or a name, which some producers send as a number."""
    if isinstance(value, str):
        return value or None
    return str(value) if type(value) is int else None


def as_count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value < _MAX_COUNT else None
    if type(value) is float:
        return int(value) if 0 <= value < _MAX_COUNT else None
    digits = value.removesuffix(".0") if isinstance(value, str) else ""  # as pandas writes a column with gaps
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 13 else None


def as_number(value: Any) -> float | None:
    if isinstance(value, str):
        value = parse(value, scalars=True)
    return float(value) if type(value) in (int, float) and abs(value) < 1e300 else None


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def first_of(data: dict[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    for key in keys:
        if (value := data.get(key)) is not None:
            return value
    return None


def shallow(value: Any, depth: int = MAX_DEPTH) -> Any:
    """The value without what lies deeper than any encoder or reader of a case should have to go."""
    if isinstance(value, dict):
        if depth and _CONTAINERS.isdisjoint(map(type, value.values())):
            return value
        return {key: shallow(item, depth - 1) for key, item in value.items()} if depth else "…"
    if isinstance(value, list):
        return [shallow(item, depth - 1) for item in value] if depth else "…"
    return value
