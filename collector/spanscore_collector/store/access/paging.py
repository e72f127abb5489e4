"""Divides work into pages of bounded size, so that memory stays flat and the database is free between them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

PAGE_BYTES = 32 * 2**20


def pages(items: Iterable[T], size: Callable[[T], int], *, most: int) -> Iterator[list[T]]:
    """A page ends with the item that takes it to PAGE_BYTES, or to `most` items."""
    page: list[T] = []
    held = 0
    for item in items:
        page.append(item)
        held += size(item)
        if held >= PAGE_BYTES or len(page) >= most:
            yield page
            page, held = [], 0
    if page:
        yield page
