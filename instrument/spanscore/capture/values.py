"""Turns any Python value into JSON of bounded size, without consuming or changing it.

Pydantic models, dataclasses, attrs classes and plain objects give their public fields, less those with `repr=False`. An
object with its own `__repr__` gives that. Arrays and data frames give their values, a database row its columns, a
Starlette response its body, and an httpx or requests response that has been read its status and body. Clients,
requests, files and iterators give their type's name. Past the limit, the longest texts are shortened first.
"""

import dataclasses
import datetime
import enum
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, ValuesView
from itertools import islice
from numbers import Number
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import msgspec

MAX_CHARS = 262_144
"""The longest attribute."""
MAX_ITEMS = 20_000
"""The most values in one attribute, at all depths together."""
MAX_DEPTH = 32
CUT_MARK = "…[cut]"

_SCALARS = frozenset({int, float, bool, type(None)})
_SECRET_MARGIN = 4096
_NEVER_TOO_DEEP = 200
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_encode = msgspec.json.Encoder().encode

Mask = Callable[[str], str]


def to_json(value: object, limit: int, mask: Mask, *, is_plain: bool = False) -> tuple[str, bool]:
    """Valid JSON of at most `limit` characters, and whether anything was left out.

    `mask` is applied to a text before it is cut, since half a secret would no longer be recognised.
    `is_plain` says that the value is small and holds only what JSON does, which spares a look at each item.
    """
    try:
        if is_plain and len(text := _encode(value).decode()) <= limit and _has_few_containers(text):
            return text, False
        if is_small_and_plain(value, limit):
            text = _encode(value).decode()
            if len(text) <= limit:
                return text, False
    except (ValueError, TypeError, RuntimeError):
        pass  # a lone surrogate, an odd key or deep nesting, all of which the long way handles

    items, room = MAX_ITEMS, limit
    while items:
        snapshot = Snapshot(items)
        data = snapshot.take(value)
        longest = _fair_length(snapshot.lengths, room)
        text = _encode(_shorten(data, longest, mask)).decode()
        if len(text) <= limit:
            return text, snapshot.cut or longest < max(snapshot.lengths, default=0)
        # Punctuation, numbers and escapes took more than the texts left over.
        room = int(min(room, sum(snapshot.lengths)) * limit / len(text) * 0.9)
        if room < 16 * len(snapshot.lengths) or not room:
            items, room = (items - snapshot.items_left) // 2, limit
    return "null", True


def to_text(text: str, limit: int, mask: Mask) -> tuple[str, bool]:
    """Text that UTF-8 can hold, of at most `limit` characters, and whether it was cut."""
    if len(text) <= limit:
        return well_formed(text), False
    start = mask(well_formed(text[: limit + _SECRET_MARGIN]))
    return start[: max(0, limit - len(CUT_MARK))] + CUT_MARK, True


def to_attribute(value: object, limit: int, mask: Mask) -> str:
    """Cuts an attribute that another library set. JSON held in a string stays valid, so it can still be read."""
    if isinstance(value, str):
        try:
            value = msgspec.json.decode(value, type=dict[str, Any] | list[Any])
        except (msgspec.DecodeError, RecursionError):
            return to_text(str(value), limit, mask)[0]
    return to_json(value, limit, mask)[0]


def well_formed(text: str) -> str:
    """Replaces lone surrogates, and joins the halves of a pair."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_small_and_plain(value: object, room: int) -> bool:
    """Whether the encoder can be trusted with the value as it is. A cycle runs out of items."""
    pending: list[Any] = [value]
    for item in pending:
        if type(item) is str:
            room -= len(item)
        elif (kind := type(item)) is dict or kind is list or kind is tuple:
            if len(pending) + len(item) > MAX_ITEMS:
                return False
            if kind is dict:
                try:
                    room -= len("".join(item))
                except TypeError:  # a key that is no text
                    return False
                item = item.values()
            pending += item
        elif kind not in _SCALARS:
            return False
    return room >= 0 and (len(pending) <= _NEVER_TOO_DEEP or _is_shallow(value))


def _has_few_containers(text: str) -> bool:
    return text.count("{") + text.count("[") <= _NEVER_TOO_DEEP


def _is_shallow(value: Any) -> bool:
    """The encoder's own limit depends on the Python version, and may be past what a reader can take."""
    level = [value]
    for _ in range(_NEVER_TOO_DEEP):
        inner = (item for outer in level for item in (outer.values() if type(outer) is dict else outer))
        if not (level := [item for item in inner if type(item) in (dict, list, tuple)]):
            return True
    return False


class Snapshot:
    """Copies values into plain JSON data until its items are spent. Texts are shared with the original, not cut."""

    def __init__(self, items: int = MAX_ITEMS) -> None:
        self.items_left = items
        self.cut = False
        self.lengths: list[int] = []
        self._ancestors: set[int] = set()

    def take(self, value: Any) -> Any:
        self.items_left -= 1
        kind = type(value)
        if kind is str:
            self.lengths.append(len(value))
            return value
        if kind in _SCALARS:
            return self._omit("<int>") if kind is int and value.bit_length() > 4096 else value
        if id(value) in self._ancestors:
            return "<cycle>"  # what it points to is already there
        if len(self._ancestors) >= MAX_DEPTH:
            return self._omit(CUT_MARK)
        self._ancestors.add(id(value))
        try:
            return self._take_object(value)
        except Exception:  # the application's own __repr__, properties and containers may raise anything
            return self._omit(f"<{kind.__name__}>")
        finally:
            self._ancestors.discard(id(value))

    def _take_object(self, value: Any) -> Any:
        if type(value) is list:
            return self._take_all(value, len(value))
        if type(value) is dict:
            return self._take_fields(value)
        if isinstance(value, enum.Enum):
            return self.take(value.value)
        if isinstance(value, str):
            return self.take(str.__str__(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return self._take_bytes(value)
        if type(value).__module__.startswith(("starlette.", "fastapi.")) and (web := _web_content(value)) is not None:
            return self.take(web)
        if (fields := fields_of(value)) is not None:
            return self._take_fields(fields)
        if isinstance(value, Set):
            return sorted(self._take_all(value, len(value)), key=str)  # equal sets give equal text
        if isinstance(value, Sequence | ValuesView):
            return self._take_all(value, len(value))
        if hasattr(type(value), "__array__") and hasattr(type(value), "shape"):
            return self._take_array(value)
        return self._take_opaque(value)

    def _take_opaque(self, value: Any) -> Any:
        name = type(value).__name__
        if hasattr(type(value), "__enter__") or hasattr(type(value), "__aenter__"):
            return self._omit(f"<{name}>") if isinstance(value, Iterable) else f"<{name}>"  # a file, or a client
        if any(hasattr(type(value), method) for method in ("__iter__", "__aiter__", "__await__")):
            return self._omit(f"<{name}>")  # reading it, or even its repr, could consume it or run a query
        return self.take(_stand_in(value))

    def _take_fields(self, fields: Mapping[Any, Any]) -> dict[str, Any]:
        keys = [key if type(key) is str else str(self.take(key)) for key in islice(fields, self._most())]
        items = self._take_all(fields.values(), len(fields))
        del keys[len(items) :]
        if items and items[-1] is CUT_MARK:
            keys[len(items) - 1 :] = [CUT_MARK]
        self.lengths += map(len, keys)
        return dict(zip(keys, items, strict=False))

    def _take_all(self, values: Iterable[Any], count: int) -> list[Any]:
        taken = []
        for value in islice(values, count):
            if self.items_left <= 0:
                taken.append(self._omit(CUT_MARK))
                break
            # Held back for the later values, so that one huge argument does not crowd out the others.
            reserve = min(self.items_left // 2, 100 * (count - len(taken) - 1))
            self.items_left -= reserve
            taken.append(self.take(value))
            self.items_left += reserve
        return taken

    def _take_array(self, array: Any) -> Any:
        if hasattr(array, "iloc"):  # pandas
            is_table = array.ndim == 2
            head = array.head(self._most() // max(1, array.shape[1] if is_table else 1) + 1)
            self.cut |= len(head) < len(array)
            return self.take(head.to_dict("records") if is_table else head.to_dict())
        if hasattr(array, "tolist") and 0 < math.prod(array.shape) < self.items_left:
            return self.take(array.tolist())
        return self._take_all(array, array.shape[0]) if array.shape else self.take(array.item())

    def _take_bytes(self, data: bytes | bytearray | memoryview) -> Any:
        if len(data) <= MAX_CHARS:
            text = bytes(data).decode(errors="replace")
            if "\ufffd" not in text and "\0" not in text:
                return self.take(text)
        return self._omit(f"<{len(data)} bytes>")

    def _most(self) -> int:
        return max(self.items_left, 0) + 1

    def _omit(self, note: str) -> str:
        self.cut = True
        return note


def _web_content(value: Any) -> object:
    """A response is its body. A request passes for a mapping, but of headers and the server's own objects."""
    if hasattr(value, "scope"):
        return f"<{type(value).__name__}>"
    body = getattr(value, "body", None)
    is_json = isinstance(body, bytes) and len(body) <= MAX_CHARS and value.media_type == "application/json"
    return msgspec.json.decode(value.body) if is_json else body


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """A mapping, or a record's fields, less those that its author keeps out of its repr."""
    if isinstance(value, Mapping):
        return value
    kind = type(value)
    if hasattr(kind, "__pydantic_fields__") and hasattr(kind, "model_fields"):
        shown = [name for name, field in kind.__pydantic_fields__.items() if field.repr and not field.exclude]
        return {name: vars(value)[name] for name in shown if name in vars(value)} | (value.model_extra or {})
    if hasattr(kind, "__fields_set__") and hasattr(kind, "__repr_args__"):  # pydantic 1
        return dict(value.__repr_args__())
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind) if field.repr}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name, None) for field in kind.__attrs_attrs__ if field.repr}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value, strict=True))
    if is_row(kind):
        return dict(zip(value._fields if hasattr(kind, "_fields") else value.keys(), value, strict=True))
    if is_http_response(kind) and isinstance(body := vars(value).get("_content"), bytes):  # else it is yet to be read
        return {"status_code": value.status_code, "body": _parsed(body)}
    return vars(value) if isinstance(value, SimpleNamespace) else None


def is_row(kind: type) -> bool:
    """Of sqlite3, SQLAlchemy and the like: a sequence whose items have names."""
    return issubclass(kind, Sequence) and (hasattr(kind, "keys") or hasattr(kind, "_fields"))


def is_http_response(kind: type) -> bool:
    return kind.__name__ == "Response" and kind.__module__.startswith(("httpx", "requests."))


def _parsed(body: bytes) -> object:
    try:
        return msgspec.json.decode(body, type=dict[str, Any] | list[Any]) if len(body) <= MAX_CHARS else body
    except (ValueError, RecursionError):
        return body


def _stand_in(value: Any) -> object:
    """Something simpler that describes an object. It holds no address, so that equal calls look equal."""
    kind: Any = type(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, Number | UUID | PurePath | datetime.timedelta):
        return str(value)
    if kind.__repr__ is not object.__repr__:
        return _ADDRESS.sub("", repr(value))
    if kind.__str__ is not object.__str__:
        return str(value)
    attributes = {} if callable(value) or hasattr(kind, "close") else getattr(value, "__dict__", {})
    return {name: item for name, item in attributes.items() if not name.startswith("_")} or f"<{kind.__name__}>"


def _fair_length(lengths: list[int], room: int) -> int:
    """The length to which the longest texts must be cut so that all fit. Short ones stay whole."""
    for done, length in enumerate(sorted(lengths)):
        share = room // (len(lengths) - done)
        if length > share:
            return share
        room -= length
    return sys.maxsize


def _shorten(data: Any, longest: int, mask: Mask) -> Any:
    if type(data) is str:
        return to_text(data, max(longest, len(CUT_MARK)), mask)[0]
    if type(data) is dict:
        # A key keeps enough of itself to be recognised as the name of a secret.
        return {_shorten(key, max(longest, 256), mask): _shorten(item, longest, mask) for key, item in data.items()}
    if type(data) is list:
        return [_shorten(item, longest, mask) for item in data]
    return data
