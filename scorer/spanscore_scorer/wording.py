"""Counts, lists and shares in words, for reasons and reports."""

from collections.abc import Sequence

_MOST_LISTED = 5


def listed(items: Sequence[str], separator: str = ", ") -> str:
    more = len(items) - _MOST_LISTED
    return separator.join(items[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float) -> str:
    """Only none reads as 0% and only all as 100%."""
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"
