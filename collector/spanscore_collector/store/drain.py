"""Moves one batch of requests from the inbox into the database: insert, commit, and only then delete."""

import logging
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from spanscore.inbox import written_ns
from spanscore_collector.otlp.decode import BadRequest, decode_logs, decode_spans
from spanscore_collector.store.database import RECORDS_PER_TURN, REJECTED, transaction
from spanscore_collector.store.derived import Deriver
from spanscore_collector.store.drained import Drained
from spanscore_collector.store.merge import Request, merge

log = logging.getLogger("spanscore.store")

# A batch ends with the request that takes it past either limit.
BATCH_RECORDS = RECORDS_PER_TURN
BATCH_BYTES = 24 * 2**20

# Only what a request's content can cause. After any other error, such as a full disk, the request stays in the inbox.
_CONTENT_ERRORS = (duckdb.DataError, duckdb.InvalidInputException, ValueError, OverflowError, RecursionError)


def drain_batch(con: DuckDBPyConnection, config: Path, files: deque[Path]) -> Drained:
    """Takes requests off the front of `files`. Those that another process has stored meanwhile are passed over."""
    drained = Drained()
    batch = dict(_read_batch(files, drained))
    if batch:
        _store(con, config, batch, drained)
    return drained


def _read_batch(files: deque[Path], drained: Drained) -> Iterator[tuple[Path, Request]]:
    records = size = 0
    while files and records < BATCH_RECORDS and size < BATCH_BYTES:
        file = files.popleft()
        try:
            body = file.read_bytes()
            spans, logs = ([], decode_logs(body)) if file.name.endswith(".logs.pb") else (decode_spans(body), [])
        except FileNotFoundError:
            continue
        except (BadRequest, PermissionError, IsADirectoryError, *_CONTENT_ERRORS) as error:
            _set_aside(file, error, drained)
            continue
        records += len(spans) + len(logs)
        size += len(body)
        yield file, Request(spans, logs, ".imported." in file.name, written_ns(file))


def _store(con: DuckDBPyConnection, config: Path, batch: dict[Path, Request], drained: Drained) -> None:
    deriver = Deriver(config)
    try:
        with transaction(con):
            spans, logs = merge(con, deriver, batch.values())
    except _CONTENT_ERRORS as error:
        files = list(batch)
        if len(files) == 1:
            _set_aside(files[0], error, drained)
        else:
            for half in files[: len(files) // 2], files[len(files) // 2 :]:
                _store(con, config, {file: batch[file] for file in half}, drained)
        return
    for file in batch:
        file.unlink(missing_ok=True)
    received = sum(len(request.spans) + len(request.logs) for request in batch.values())
    drained.add(Drained(spans=spans, logs=logs, duplicates=received - spans - logs))


def _set_aside(file: Path, error: Exception, drained: Drained) -> None:
    folder = file.with_name(REJECTED)
    folder.mkdir(mode=0o700, exist_ok=True)
    drained.rejected.append(file.replace(folder / file.name))
    log.warning("A request could not be stored, and was set aside as %s: %s", folder / file.name, error)
