"""The options by which `prune` and `serve` erase traces. A slip here cannot be undone, so nothing is guessed."""

import re

import click

from spanscore.errors import SpanscoreError

_SMALLEST_BYTES = 5 * 10**6


def check_age(context: click.Context, option: click.Parameter, age: str | None) -> str | None:
    if age and (bare := re.fullmatch(r"\s*([\d.]+)\s*m\s*", age, re.IGNORECASE)):
        raise SpanscoreError(
            f"{option.opts[0]} {age} could mean minutes or months: write {bare[1]}min or {bare[1]}mo (of 30 days)"
        )
    return age


def _read_size(context: click.Context, option: click.Parameter, size: str | None) -> int | None:
    if size is None:
        return None
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        # pydantic reads only the start of the text, and would take 1,500MB for one byte.
        count = TypeAdapter(ByteSize).validate_python(size) if re.fullmatch(r"[\d.]+ ?[a-zA-Z]+", size) else 0
    except ValidationError:
        count = 0
    if count < _SMALLEST_BYTES:
        raise SpanscoreError(f"--max-size takes a size of 5MB or more, such as 500MB or 20GB, not {size!r}")
    return int(count)


max_size_option = click.option(
    "--max-size",
    "max_bytes",
    metavar="SIZE",
    callback=_read_size,
    help="Erase the oldest traces when the database is larger than this, such as 20GB.",
)
include_kept_option = click.option(
    "--include-kept", is_flag=True, help="By age or size, erase labelled traces and those of named runs too."
)
