"""Wording shared by the metrics' reasons."""

from collections.abc import Sequence

_MOST_LISTED = 5


def listed(items: Sequence[str], separator: str = ", ") -> str:
    more = len(items) - _MOST_LISTED
    return separator.join(items[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count:,} {noun}s"
