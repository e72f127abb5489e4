"""Keeps a query's result on disk, so that the database can be closed while someone reads it at their own pace."""

import pickle
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile

from spanscore_collector.store.tables import Row

IN_MEMORY_BYTES = 8 * 2**20


class Spool:
    """The file has no name and ends with the process, so nobody else can read it or write a pickle into it."""

    def __enter__(self) -> "Spool":
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)
        self._pieces = 0
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def extend(self, pieces: Iterable[list[Row]]) -> None:
        for rows in pieces:
            pickle.dump(rows, self._file, pickle.HIGHEST_PROTOCOL)
            self._pieces += 1

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        for _ in range(self._pieces):
            yield from pickle.load(self._file)
