"""Ready-made queries, for `spanscore sql --recipe`, the web console and the manual."""

import tomllib
from functools import cache
from pathlib import Path

from msgspec import Struct, convert

FIRST_QUERY = "SELECT start_time, name, duration_ms, input, output\nFROM traces\nORDER BY start_time DESC\nLIMIT 20"
"""What the web console opens with."""


class Recipe(Struct, frozen=True):
    title: str
    sql: str


@cache
def recipes() -> dict[str, Recipe]:
    """By name, in the order in which to show them."""
    return convert(tomllib.loads(Path(__file__).with_name("recipes.toml").read_text("utf-8")), dict[str, Recipe])
