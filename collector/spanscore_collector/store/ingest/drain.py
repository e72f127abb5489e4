"""Moves requests from the inbox into the database, a batch at a time: insert, commit, and only then delete.

A batch is decoded and derived before the file is asked for, and while DuckDB compresses the batch before it.

Outside `serve`, a backlog of over about 50,000 spans is rebuilt by up to three workers. After a crash, a full disk or a
broken spanscore.toml, the requests stay in the inbox, and commands report the cause and exit with code 2. A log record
is a resend if every field is equal.
"""

import logging
import struct
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from spanscore.inbox import waiting, written_ns
from spanscore_collector.otlp.decode import BadRequest, decode_logs, decode_spans
from spanscore_collector.store.access.database import RECORDS_PER_TURN, REJECTED
from spanscore_collector.store.ingest.counts import DrainCounts
from spanscore_collector.store.ingest.derived import Deriver
from spanscore_collector.store.ingest.merge import Merge, Request
from spanscore_collector.store.ingest.postponed import ring

log = logging.getLogger("spanscore.store")

# A batch ends with the request that takes it past either limit. The first kilobyte of each record is not counted:
# it is long text that takes memory, because the case and the derived tables copy it.
BATCH_RECORDS = RECORDS_PER_TURN
BATCH_BYTES = 8 * 2**20
FREE_BYTES_A_RECORD = 1024

# Only what a request's content can cause. After any other error, such as a full disk, the request stays in the inbox.
_CONTENT_ERRORS = (
    duckdb.DataError,
    duckdb.InvalidInputException,
    TypeError,
    ValueError,
    OverflowError,
    RecursionError,
    struct.error,
)


class Batch:
    """Takes requests from `files` until it is full. Those that another process has stored are passed over."""

    def __init__(self, config: Path, files: Iterable[Path]) -> None:
        self._config = config
        self._files: list[Path] = []
        self._drained = DrainCounts()
        self.records = self.size = 0
        requests = self._read(files)
        self._merge: Merge | Exception
        try:
            self._merge = Merge(Deriver(config), requests)
        except _CONTENT_ERRORS as error:
            self._merge = error
            deque(requests, maxlen=0)  # takes the rest of its files all the same

    def is_full(self) -> bool:
        return self.records >= BATCH_RECORDS or self.size - self.records * FREE_BYTES_A_RECORD >= BATCH_BYTES

    def is_empty(self) -> bool:
        return not self._files and not self._drained.rejected

    def store(self, con: DuckDBPyConnection) -> DrainCounts:
        # What someone else has stored since it was read may since have been erased too, and must not come back.
        if not all(file.exists() for file in self._files):
            self._store_anew(con, self._files)
        elif error := self._write(con):
            if half := len(self._files) // 2:
                self._store_anew(con, self._files[:half])
                self._store_anew(con, self._files[half:])
            else:
                self._set_aside(self._files[0], error)
        return self._drained

    def _read(self, files: Iterable[Path]) -> Iterator[Request]:
        for file in files:
            try:
                body = file.read_bytes()
                spans, logs = ([], decode_logs(body)) if file.name.endswith(".logs.pb") else (decode_spans(body), [])
            except FileNotFoundError:
                continue
            except (BadRequest, PermissionError, IsADirectoryError, *_CONTENT_ERRORS) as error:
                self._set_aside(file, error)
                continue
            self._files.append(file)
            self.records += len(spans) + len(logs)
            self.size += len(body)
            yield Request(spans, logs, ".imported." in file.name, written_ns(file))
            if self.is_full():
                return

    def _write(self, con: DuckDBPyConnection) -> Exception | None:
        """Returns what was wrong with the content, if anything."""
        if isinstance(self._merge, Exception):
            return self._merge
        try:
            spans, logs = self._merge.write(con)
        except _CONTENT_ERRORS as error:
            return error
        if self._merge.has_postponed:
            ring(self._files[0].parent)
        for file in self._files:
            file.unlink(missing_ok=True)
        self._drained.add(DrainCounts(spans=spans, logs=logs, duplicates=self.records - spans - logs))
        return None

    def _store_anew(self, con: DuckDBPyConnection, files: list[Path]) -> None:
        self._drained.add(Batch(self._config, files).store(con))

    def _set_aside(self, file: Path, error: Exception) -> None:
        folder = file.with_name(REJECTED)
        folder.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileNotFoundError):  # someone else was first
            self._drained.rejected.append(file.replace(folder / file.name))
            log.warning("A request could not be stored, and was set aside as %s: %s", folder / file.name, error)


def batches(config: Path, files: Iterable[Path], first: Batch | None = None) -> Generator[Batch, None, None]:
    """While the caller stores one, a thread makes the next."""
    files = iter(files)
    batch = first or Batch(config, files)
    if batch.is_full():
        with ThreadPoolExecutor(1, thread_name_prefix="spanscore-drain") as helper:
            while batch.is_full():
                following = helper.submit(Batch, config, files)
                yield batch
                batch = following.result()
    if not batch.is_empty():
        yield batch


def arriving(inbox: Path, seconds: float) -> Iterator[Path]:
    """What waits now and, for up to `seconds`, whatever has come by the time that the rest has been taken."""
    deadline, taken, listed = time.monotonic() + seconds, set[Path](), waiting(inbox)
    while new := [file for file in listed if file not in taken]:
        yield from new
        taken, listed = set(listed), waiting(inbox) if time.monotonic() < deadline else []
