"""Keeps replies short, since each character of one is paid for out of the reader's context."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any

from msgspec import json
from pydantic import Field

MOST_CHARS = 8000
Offset = Annotated[int, Field(ge=0, le=1_000_000, description="The next_offset of the reply before.")]
Limit = Annotated[int, Field(ge=1, le=50)]

_encode = json.Encoder(enc_hook=str).encode


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _encode(value).decode()


def cut(value: Any, most: int) -> str | None:
    if value is None:
        return None
    text = as_text(value)
    return text if len(text) <= most else f"{text[:most]}… [{len(text) - most:,} more characters]"


def brief(fields: Mapping[str, Any], most: int = 400) -> dict[str, Any]:
    """Without what is empty, and with short text, figures and times."""

    def short(value: Any) -> Any:
        if isinstance(value, datetime):
            return value.isoformat(timespec="seconds")
        if isinstance(value, float):
            return float(f"{value:.4g}")
        return cut(value, most) if isinstance(value, str) else value

    return {name: short(value) for name, value in fields.items() if value not in (None, "", [], ())}


def page(name: str, items: Iterable[Any], offset: int, limit: int, **about: Any) -> str:
    """`items` start at the offset, and go on past the limit if there are more. Fewer are given if they are long."""
    shown: list[Any] = []
    room = MOST_CHARS - len(as_text(about))
    for item in items:
        room -= len(as_text(item)) + 1
        if shown and (len(shown) == limit or room < 0):
            return as_text({**about, name: shown, "next_offset": offset + len(shown)})
        shown.append(item)
    return as_text({**about, name: shown})


def text_page(text: str, offset: int) -> str:
    end = offset + MOST_CHARS
    return text[offset:end] + (
        f"\n[{len(text) - end:,} more characters; next_offset: {end}]" if len(text) > end else ""
    )
