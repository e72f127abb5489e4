"""Keeps the content of a long trace's spans out of memory, behind stand-ins that fetch it when it is asked for."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar

from zstandard import ZstdCompressionParameters, ZstdCompressor, decompress

from spanscore_collector.records import Attributes

T = TypeVar("T")

Place = tuple[int, int, int]
"""A block, and a start and an end in it."""

_BLOCK_LOG = 23
_IN_MEMORY_BYTES = 8 * 2**20
_SHORT_TEXT = 256
_NUMBERED = re.compile(r"\.\d+\.").search
_AWAY = object()


class Shelf:
    """Compresses neighbouring items together, so what they repeat takes next to no room. Its file has no name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        settings = ZstdCompressionParameters.from_level(1, window_log=_BLOCK_LOG, enable_ldm=True)
        self._compress = ZstdCompressor(compression_params=settings).compress
        self._blocks: list[tuple[int, int]] = []
        self._filling = bytearray()
        self._opened = -1, b""

    def __enter__(self) -> "Shelf":
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(self._folder))
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def put(self, item: bytes) -> Place:
        place = len(self._blocks), len(self._filling), len(self._filling) + len(item)
        self._filling += item
        if len(self._filling) >= 2**_BLOCK_LOG:
            self._blocks.append((self._file.seek(0, 2), self._file.write(self._compress(self._filling))))
            self._filling = bytearray()
        return place

    def get(self, place: Place) -> bytes | bytearray:
        block, start, end = place
        if block == len(self._blocks):
            return self._filling[start:end]
        if block != self._opened[0]:
            offset, size = self._blocks[block]
            self._file.seek(offset)
            self._opened = block, decompress(self._file.read(size))
        return self._opened[1][start:end]


class ShelvedAttributes(Mapping[str, Any]):
    """Short values stay at hand, unless they belong to a flattened list, which may have thousands."""

    __slots__ = ("_count", "_fetch", "_near")

    def __init__(self, attributes: Attributes, fetch: Callable[[], Attributes]) -> None:
        self._near = {
            name: _AWAY if _is_bulky(value) else value for name, value in attributes.items() if not _NUMBERED(name)
        }
        self._count = len(attributes)
        self._fetch = fetch

    def __getitem__(self, name: str) -> Any:
        if name in self._near:
            value = self._near[name]
            return self._fetch()[name] if value is _AWAY else value
        if self._count > len(self._near) and _NUMBERED(name):
            return self._fetch()[name]
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return name in self._near or super().__contains__(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._fetch() if self._count > len(self._near) else self._near)

    def __len__(self) -> int:
        return self._count


class ShelvedList(Sequence[T]):
    __slots__ = ("_count", "_fetch")

    def __init__(self, count: int, fetch: Callable[[], Sequence[T]]) -> None:
        self._count = count
        self._fetch = fetch

    def __getitem__(self, index: Any) -> Any:
        return self._fetch()[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self._fetch())

    def __len__(self) -> int:
        return self._count


def _is_bulky(value: object) -> bool:
    return len(value) > _SHORT_TEXT if isinstance(value, str) else isinstance(value, list | dict)
