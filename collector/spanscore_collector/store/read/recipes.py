"""Ready-made queries, for `spanscore sql --recipe`, the web console and the manual."""

import tomllib
from functools import cache
from pathlib import Path

from msgspec import Struct, convert


class Recipe(Struct, frozen=True):
    title: str
    sql: str


@cache
def recipes() -> dict[str, Recipe]:
    """By name, in the order in which to show them."""
    return convert(tomllib.loads(Path(__file__).with_name("recipes.toml").read_text("utf-8")), dict[str, Recipe])
