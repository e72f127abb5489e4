"""Tells readers that someone is draining the inbox, so that they wait for that and do not repeat the work.

A reader goes ahead if, after half a second, spans still arrive at over 4 MB a second. `export`, `backup`, `prune` and
`Store.drain()` always store the whole backlog first.
"""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from spanscore.inbox import waiting

log = logging.getLogger("spanscore.store")

AT_WORK_SECONDS = 2.0
PATIENCE_SECONDS = 0.5
POURING_BYTES_PER_SECOND = 4 * 2**20


class DrainSign:
    """A file that is touched after each batch. That of a killed or blocked process goes stale."""

    def __init__(self, inbox: Path) -> None:
        self._inbox = inbox
        self._file = inbox / "draining"

    def __enter__(self) -> "DrainSign":
        self.renew()
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):
            self._file.unlink()

    def renew(self) -> None:
        with suppress(OSError):
            self._file.touch(mode=0o600)

    def leave_to_drainer(self, files: list[Path]) -> bool:
        """Waits while someone else stores `files`. False if they leave any to the caller.

        While spans pour in, any moment's count is out of date at once, so a reader waits for only a little of it.
        """
        started = time.monotonic()
        while self._is_up():
            now_waiting = waiting(self._inbox)
            left = set(files).intersection(now_waiting)
            if not left:
                return True
            waited = time.monotonic() - started
            newer = (file for file in now_waiting if file.name > files[-1].name)
            if waited > PATIENCE_SECONDS and _size(newer) > waited * POURING_BYTES_PER_SECOND:
                log.warning("Spans are pouring in; the latest %.0f MB are not stored yet.", _size(now_waiting) / 1e6)
                return True
            time.sleep(0.02)
        return False

    def _is_up(self) -> bool:
        try:
            return abs(time.time() - self._file.stat().st_mtime) < AT_WORK_SECONDS
        except OSError:
            return False


def _size(files: Iterable[Path]) -> int:
    size = 0
    for file in files:
        with suppress(FileNotFoundError):
            size += file.stat().st_size
    return size
