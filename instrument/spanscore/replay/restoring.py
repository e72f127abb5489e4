"""Makes the application's own objects and exceptions out of a record.

Classes are looked for only in modules that are loaded, and as little of their code is run as can be.

That covers dataclasses, Pydantic models, dates, documents, database rows, the status and body of an httpx or requests
response, and exceptions of the same class, message, code, status_code and response. An object that was captured as its
repr comes back as that text. The types are in the span's spanscore.form or, failing that, the return annotation.
"""

import builtins
import datetime
import enum
import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import msgspec

from spanscore.capture.forms import ITEMS, KEYS, TEXT, TEXTS, TYPE
from spanscore.capture.values import is_http_response, is_row
from spanscore.replay.player import Recorded

Function = Callable[..., Any] | None

_WRITTEN_AS_SCALARS = (datetime.date, datetime.time, Decimal, UUID, enum.Enum)


class _Row(tuple[Any, ...]):
    """Stands for a database's row, which only a cursor can make."""

    columns: dict[str, Any]

    def keys(self) -> list[str]:
        return list(self.columns)

    def __getitem__(self, key: Any) -> Any:
        return self.columns[key] if isinstance(key, str) else super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        columns = vars(self).get("columns", {})
        if name not in (known := {"_mapping": columns, "_asdict": columns.copy, **columns}):
            raise AttributeError(name)
        return known[name]


class _Described(str):
    """Stands for an object of which only the repr was recorded."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"replay has only the text {self[:80]!r} of this result, and so no `{name}`")


def result_of(record: Recorded, function: Function = None) -> Any:
    """By the record's form; without one, by the function's return annotation."""
    value, form = deepcopy(record.result), record.form if isinstance(record.form, dict) else {}
    if record.kind == "retriever":
        value = documents_of(record)
        if form == TEXTS:
            return texts_of(record)
        if "layout" in form:
            value = _filled(form["layout"], value)
    if form or function is None:
        return _typed(value, form.get("types"), function)
    return _as_annotated(value, record, function)


def documents_of(record: Recorded) -> list[dict[str, Any]]:
    found = deepcopy(record.result)
    listed = found if isinstance(found, list) else [] if found is None else [found]
    return [document if isinstance(document, dict) else {"content": document} for document in listed]


def texts_of(record: Recorded) -> list[str]:
    return [as_text(document.get("content", "")) for document in documents_of(record)]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def error_of(record: Recorded, function: Function = None) -> Exception | None:
    """Of the recorded class, so that the same `except` catches it, and with the recorded message."""
    if record.error is None and record.error_type is None:
        return None
    error, form = _bare_error(record, function), record.form if isinstance(record.form, dict) else {}
    for name, value in _typed(deepcopy(form.get("error", {})), form.get("types"), function).items():
        with suppress(AttributeError):
            setattr(error, name, value)
    return error


def _bare_error(record: Recorded, function: Function) -> Exception:
    module, _, name = (record.error_type or "RuntimeError").rpartition(".")
    if name == "CancelledError":  # the application gave up waiting for it
        return TimeoutError()
    message, kind = record.error or "", _exception_class(record.error_type or name, function)
    with suppress(Exception):
        if str(error := kind(message)) == message and kind.__name__ == name:
            return error
    fields = {"__module__": module or "builtins", "__str__": lambda _: message}
    try:
        lookalike: Any = type(name, (kind,), fields)
        return typing.cast(Exception, lookalike.__new__(lookalike, message))
    except TypeError:  # a class that cannot be extended
        return typing.cast(Exception, type(name, (Exception,), fields)(message))


def _exception_class(path: str, function: Function) -> type[Exception]:
    parts = path.split(".")
    splits = ((".".join(parts[:at]) or "__main__", ".".join(parts[at:])) for at in reversed(range(len(parts))))
    for kind in (getattr(builtins, path, None), *(_find_class(module, name, function) for module, name in splits)):
        if isinstance(kind, type) and issubclass(kind, Exception):
            return kind
    return Exception


def _find_class(module: str, name: str, function: Function) -> Any:
    """What was `__main__` in production is now imported by its name."""
    if module == "__main__" and function is not None:
        module = getattr(function, "__module__", module)
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, type) else None


def _filled(layout: Any, documents: list[dict[str, Any]]) -> Any:
    if isinstance(layout, list):
        return [_filled(item, documents) for item in layout]
    if not isinstance(layout, dict):
        return layout
    if isinstance(at := layout.get(TEXT), int):
        return documents[at].get("content") if at < len(documents) else ""
    return {name: _filled(item, documents) for name, item in layout.items()}


def _typed(value: Any, types: Any, function: Function) -> Any:
    if not isinstance(types, dict) or value is None:
        return value
    if isinstance(value, list) and (inner := types.get(ITEMS)):
        value = [_typed(item, inner[min(at, len(inner) - 1)], function) for at, item in enumerate(value)]
    elif isinstance(value, dict):
        value = {name: _typed(item, types.get(name), function) for name, item in value.items()}
        if isinstance(key_types := types.get(KEYS), dict):
            value = {_key(name, key_types, function): item for name, item in value.items()}
    if TYPE not in types:
        return value
    module, _, name = str(types[TYPE]).partition(":")
    with suppress(Exception):  # the class has changed, or only its repr was recorded
        return _instance(_find_class(module, name, function) or SimpleNamespace, value)
    return _Described(value) if isinstance(value, str) else value


def _key(name: str, types: dict[str, Any], function: Function) -> Any:
    with suppress(ValueError):
        return int(name) if types.get(TYPE) == "builtins:int" else _typed(name, types, function)
    return name


def _instance(kind: Any, value: Any) -> Any:
    if issubclass(kind, _WRITTEN_AS_SCALARS):
        return msgspec.convert(value, kind)
    if kind is bytes:
        return value.encode()
    if hasattr(kind, "model_construct"):
        return kind.model_construct(**value)
    if is_http_response(kind):
        return _response(kind, value["status_code"], value["body"])
    if is_row(kind) and not hasattr(kind, "_make"):
        row = _Row(value.values())
        row.columns = value
        return row
    if kind is SimpleNamespace or hasattr(kind, "_fields") or issubclass(kind, msgspec.Struct):
        return kind(**value)
    if issubclass(kind, tuple | set | frozenset | list | dict | PurePath) or hasattr(kind, "iloc"):
        return kind(value)
    if kind.__name__ == "ndarray":
        return sys.modules["numpy"].array(value)
    if issubclass(kind, Mapping):
        return value
    made = object.__new__(kind)
    for name, item in value.items():
        object.__setattr__(made, name, item)
    return made


def _response(kind: Any, status: int, body: Any) -> Any:
    content = body if isinstance(body, bytes) else as_text(body).encode()
    if kind.__module__.startswith("httpx"):  # whose raise_for_status needs a request
        return kind(status, content=content, request=sys.modules[kind.__module__].Request("GET", "replayed:"))
    made = kind()
    made.status_code, made._content, made.encoding = status, content, "utf-8"
    return made


def _as_annotated(value: Any, record: Recorded, function: Callable[..., Any]) -> Any:
    with suppress(Exception):  # an annotation can be anything, and need not be true
        wanted = typing.get_type_hints(inspect.unwrap(function))["return"]
        if record.kind == "retriever" and wanted in (str, list[str]):
            return "\n\n".join(texts_of(record)) if wanted is str else texts_of(record)
        if wanted is str and value is not None:  # another tracer's JSON text is stored parsed
            return as_text(value)
        restored = msgspec.convert(value, wanted, dec_hook=lambda kind, item: kind.model_validate(item))
        is_plain = isinstance(restored[0] if isinstance(restored, list) else restored, dict | int | float)
        return value if is_plain else restored  # a TypedDict would lose its other keys
    return value
