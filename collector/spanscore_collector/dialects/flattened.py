"""Reads lists that were flattened into numbered attributes, as in `llm.input_messages.0.message.role`."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

Shape = dict[str, Any]
"""Like the data, with the name of an attribute in place of each value."""


def unflatten(shape: Any, attributes: dict[str, Any]) -> Any:
    """Fills a shape with the attributes' values."""
    if isinstance(shape, list):
        return [unflatten(item, attributes) for item in shape]
    return {
        field: attributes[inner] if isinstance(inner, str) else unflatten(inner, attributes)
        for field, inner in shape.items()
    }


def list_shape(names: Iterable[str], prefix: str, filler: frozenset[str]) -> list[Shape]:
    """The shape of the list under `prefix`, in order and without gaps. `filler` names levels that add nothing."""
    entries = [(_path(name[len(prefix) :], filler), name) for name in names if name.startswith(prefix)]
    return _nest([(path, name) for path, name in entries if len(path) > 1 and isinstance(path[0], int)])


_Path = tuple[int | str, ...]
_MAX_LEVELS = 6


@lru_cache(maxsize=4096)
def _path(name: str, filler: frozenset[str]) -> _Path:
    parts = [part for part in name.split(".", 2 * _MAX_LEVELS) if part not in filler]
    return tuple(int(part) if part.isdecimal() and len(part) < 9 else part for part in parts)


def _nest(entries: list[tuple[_Path, str]]) -> list[Shape]:
    items: dict[int | str, list[tuple[_Path, str]]] = {}
    for path, name in entries:
        items.setdefault(path[0], []).append((path[1:], name))
    return [_item(items[index]) for index in sorted(items)]


def _item(entries: list[tuple[_Path, str]]) -> Shape:
    shape: Shape = {}
    lists: dict[str, list[tuple[_Path, str]]] = {}
    for path, name in entries:
        if len(path) == 1:
            shape[str(path[0])] = name
        elif len(path) > 2 and isinstance(path[1], int):
            lists.setdefault(str(path[0]), []).append((path[1:], name))
    return shape | {field: _nest(inner) for field, inner in lists.items()}
