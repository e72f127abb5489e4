"""Chooses traces by their metadata, written as `plan=pro; flags.rerank=true`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import json

from spanscore_collector.case import FEEDBACK
from spanscore_scorer.browse.conditions import Condition, all_of
from spanscore_scorer.sampling.dimensions import METADATA, dimension_sql

_BETWEEN_PAIRS = re.compile(r";(?=[^;=]+=)")
_DEEPEST = 4


def has_metadata(pairs: str | None) -> Condition:
    """A key alone asks for any value. A list, such as one of tags, has each of its items."""
    conditions = []
    for pair in _BETWEEN_PAIRS.split(pairs) if pairs and pairs.strip() else ():
        key, sign, wanted = map(str.strip, pair.partition("="))
        value = dimension_sql(METADATA + key)
        items = f"CASE WHEN starts_with({value}, '[') THEN TRY_CAST({value} AS JSON)->>'$[*]' END"
        has_it = Condition(f"{value} = ? OR list_contains({items}, ?)", [wanted, wanted])
        conditions.append(has_it if sign else Condition(f"{value} IS NOT NULL", []))
    return all_of(*conditions)


def metadata_pairs(metadata: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each value with its path, as the filter takes them. Feedback has a filter of its own."""
    return [pair for key, value in metadata.items() if key.partition(".")[0] != FEEDBACK for pair in _under(key, value)]


def _under(path: str, value: Any, depth: int = 1) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and depth < _DEEPEST:
        for key, item in value.items():
            yield from _under(f"{path}.{key}", item, depth + 1)
    elif value is not None:
        for item in value if isinstance(value, list | tuple) else [value]:
            yield path, item if isinstance(item, str) else json.encode(item).decode()
