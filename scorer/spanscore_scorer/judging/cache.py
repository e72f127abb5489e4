"""Replies that passed their checks, kept in SQLite so that several processes can share them."""

import logging
import sqlite3
from pathlib import Path

from spanscore.errors import SpanscoreError

_log = logging.getLogger(__name__)


class VerdictCache:
    """With no path, nothing is kept."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None
        if path is None:
            return
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # replies quote the traces
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None)
            # Without a sync for each reply, a killed process still loses nothing. Only a power cut can.
            self._db.execute("PRAGMA synchronous = OFF")
            self._db.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply BLOB NOT NULL)")
        except (OSError, sqlite3.Error) as error:
            self.close()
            raise SpanscoreError(f"cannot use the verdict cache {path}: {error}; deleting it loses no score") from error

    def get(self, key: str) -> str | None:
        rows = self._run("SELECT reply FROM replies WHERE key = ?", key)
        return rows[0][0].decode() if rows else None

    def put(self, key: str, reply: str) -> None:
        self._run("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, reply.encode())

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _run(self, sql: str, *parameters: str | bytes) -> list[tuple[bytes]]:
        try:
            return self._db.execute(sql, parameters).fetchall() if self._db else []
        except sqlite3.Error as error:  # a full disk must not cost a verdict that has been paid for
            _log.warning("going on without the verdict cache %s: %s", self._path, error)
            self.close()
            return []
