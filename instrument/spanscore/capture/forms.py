"""What JSON loses of a result, so that a replayed run can hand the application the same objects again.

A form has `types`, a tree with the class of each value that is not plain, and for a retriever `layout`: the result
with a reference in place of each text that its documents hold already. That of a failed call has `error`: the
attributes of the exception by which an application decides what to do.
"""

from collections.abc import Sequence
from itertools import islice
from operator import is_
from typing import Any

from spanscore.capture.values import MAX_ITEMS, fields_of

TYPE, ITEMS, KEYS, TEXT = "$type", "$items", "$keys", "$text"
TEXTS = {"layout": "texts"}
"""The form of a list of bare texts."""

_PLAIN = frozenset({str, int, float, bool, type(None)})
_VECTORS = frozenset({"embedding", "embeddings", "vector", "vectors", "sparse_values"})
_LONGEST_NON_VECTOR = 128
_OF_AN_ERROR = ("code", "status", "status_code", "errno", "returncode", "reason", "detail", "retry_after", "response")
_DEPTH = 5
_WIDTH = 64


def form_of_result(result: object) -> dict[str, Any] | None:
    types = None if type(result) in _PLAIN else _types(result, _DEPTH)
    return types and {"types": types}


def form_of_error(error: BaseException) -> dict[str, Any] | None:
    held = {**vars(error), "errno": error.errno} if isinstance(error, OSError) else vars(error)
    fields = {name: held[name] for name in _OF_AN_ERROR if held.get(name) is not None}
    return {"error": fields, **(form_of_result(fields) or {})} if fields else None


def form_of_documents(result: Any, documents: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """None if the documents are the result."""
    if type(result) is list and len(result) == len(documents):
        if all(map(is_, result, documents)):
            return None
        if all(type(item) is str for item in result):
            return TEXTS
    places = {id(document.get("content")): at for at, document in enumerate(documents)}
    return {"layout": _layout(result, places, _DEPTH), **(form_of_result(result) or {})}


def _types(value: Any, depth: int) -> dict[str, Any] | None:
    """The first item of a list, or key of a mapping, stands for all. Each place of a short tuple stands for itself."""
    kind = type(value)
    found: dict[str, Any] = {} if kind is dict or kind is list else {TYPE: f"{kind.__module__}:{kind.__qualname__}"}
    if not depth:
        return found or None
    if kind is list or kind is tuple:
        items = value[: 1 if kind is list else 4]
        inner = [None if type(item) in _PLAIN else _types(item, depth - 1) for item in items]
        if any(inner):
            found[ITEMS] = inner
    elif fields := value if kind is dict else fields_of(value):
        if type(first := next(iter(fields))) is not str:
            found[KEYS] = _types(first, 0)
        for name in islice(fields, _WIDTH):
            if type(item := fields[name]) not in _PLAIN and (types := _types(item, depth - 1)):
                found[str(name)] = types
    return found or None


def _layout(value: Any, places: dict[int, int], depth: int) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return {TEXT: places[id(value)]} if kind is str and id(value) in places else value
    if not depth:
        return value
    if kind is list or kind is tuple or (kind.__name__ == "ndarray" and value.ndim):
        if len(value) > _LONGEST_NON_VECTOR and "float" in type(value[0]).__name__:
            return None
        return [_layout(item, places, depth - 1) for item in value[:MAX_ITEMS]]
    if (fields := value if kind is dict else fields_of(value)) is None:
        return value
    named = islice(fields.items(), MAX_ITEMS)
    return {name: None if name in _VECTORS else _layout(item, places, depth - 1) for name, item in named}
