"""Keeps the requests that a collector could not take yet, and sends them when it can.

They wait, already masked, in a private folder that all processes with the same endpoint share. So what one leaves
behind, the next one sends.

The folder is under $SPANSCORE_BACKLOG_DIR or the temporary folder, and is shared only where the headers agree too. A
request waits if the collector is down, hangs or answers 408, 429 or 502 to 504, and is tried at least every 30 s. Any
other refusal, or a redirect, drops it, as does a failure once it is a day old. If the disk is nearly full, up to 64 MiB
wait in memory.
"""

import math
import os
import shutil
import stat
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from spanscore import guard, inbox

KEEP_SECONDS = 24 * 3600
MAX_BYTES_IN_MEMORY = 64 << 20
"""For when the disk takes nothing."""
LONGEST_PAUSE_SECONDS = 30
HURRY_SECONDS = 3
"""How long a flush goes on trying, so that it outlasts a collector's restart or a moment of overload."""
TURN_SECONDS = 0.5
"""How long other processes' requests are sent before this one's new spans get their turn."""


class Unavailable(OSError):
    """The collector did not take a request, but may later."""


class Sender(Protocol):
    def send(self, request: bytes) -> None:
        """Raises Unavailable, or another OSError if the request was refused for good."""

    def close(self) -> None: ...


class Backlog:
    """The destination for an endpoint. Only the export thread calls `send` and `tend`."""

    def __init__(
        self, connect: Callable[[], Sender], folder: Path, cap: int, lose: Callable[[int, object], None]
    ) -> None:
        self._sender = connect()
        self._folder = folder
        self._cap = cap
        self._lose = lose
        self._lock = threading.RLock()
        self._own_files: dict[Path, int] = {}
        """How many spans each of this process's requests holds."""
        self._in_memory: deque[tuple[bytes, int]] = deque()
        self._in_flight: tuple[bytes, int] | None = None
        self._disk_bytes = self._memory_bytes = self.waiting = 0
        self._pause = self._next_try = 0.0
        self._is_abandoned = False
        self._has_more = True  # until the folder has been seen
        self._taken_at = -math.inf

    @property
    def is_failing(self) -> bool:
        return self._pause > 0

    def is_catching_up(self, patience: float) -> bool:
        return self._has_more and time.monotonic() - self._taken_at < patience

    def send(self, request: bytes, spans: int) -> None:
        if self.waiting:  # behind the others, so that a trace's root still arrives last
            self.set_aside(request, spans)
            return
        self._in_flight = (request, spans)
        try:
            self._deliver(request)
        except Unavailable as error:
            self._back_off(error)
            self._keep_in_flight()
        finally:
            self._in_flight = None

    def set_aside(self, request: bytes, spans: int) -> None:
        with self._lock:
            try:
                self._own_files[self._write(request)] = spans
            except OSError as error:
                if self._memory_bytes + len(request) > MAX_BYTES_IN_MEMORY:
                    raise OSError(f"no more can wait for the collector ({error})") from error
                self._in_memory.append((request, spans))
                self._memory_bytes += len(request)
            self.waiting += spans

    def tend(self, *, hurry: bool) -> None:
        deadline = time.monotonic() + HURRY_SECONDS
        while (hurry and self.waiting) or time.monotonic() >= self._next_try:
            has_more = False
            try:
                has_more = self._send_files()
                self._send_memory()
            except Unavailable as error:
                self._back_off(error)
            else:
                self._pause = 0
            finally:
                self._has_more = has_more
            if not (hurry and self.waiting and time.monotonic() < deadline) or self._is_abandoned:
                return
            time.sleep(HURRY_SECONDS / 6)

    def set_aside_in_flight(self) -> int:
        try:
            return self._keep_in_flight()
        except OSError:
            return 0

    def abandon(self) -> None:
        self._is_abandoned = True
        if in_memory := sum(spans for _, spans in list(self._in_memory)):
            self._lose(in_memory, f"{in_memory} were still unsent at shutdown, and could not be kept on disk")
        if self._own_files:
            message = "spanscore left %d unsent spans in %s. The next process that traces to this endpoint sends them."
            guard.logger.warning(message, self.waiting - in_memory, self._folder)

    def close(self) -> None:
        self._sender.close()

    def _deliver(self, request: bytes) -> None:
        self._sender.send(request)
        self._taken_at = time.monotonic()

    def _keep_in_flight(self) -> int:
        with self._lock:  # two threads may come to this, and only one must keep it
            in_flight, self._in_flight = self._in_flight, None
            if in_flight:
                self.set_aside(*in_flight)
        return in_flight[1] if in_flight else 0

    def _back_off(self, error: Unavailable) -> None:
        if not self._is_abandoned:
            guard.warn_once("outage", "spanscore is keeping spans until the collector takes them (%s).", error)
        self._has_more = False
        self._pause = min(2 * self._pause or 1, LONGEST_PAUSE_SECONDS)
        self._next_try = time.monotonic() + self._pause

    def _write(self, request: bytes) -> Path:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._is_private():
            raise OSError(f"{self._folder} is open to other users")
        if self._disk_bytes + len(request) > self._cap:
            raise OSError(f"{self._folder} is at its cap of {self._cap:,} bytes")
        disk = shutil.disk_usage(self._folder)
        if disk.free - len(request) < min(disk.total // 10, self._cap):  # the application needs room too
            raise OSError(f"the disk of {self._folder} is nearly full")
        written = inbox.write_request(self._folder, request)
        self._disk_bytes += len(request)
        return written

    def _is_private(self) -> bool:
        """In a shared /tmp, anyone could have made the folder."""
        try:
            found = self._folder.lstat()
        except OSError:
            return False
        is_ours = os.name == "nt" or (found.st_uid == os.geteuid() and not found.st_mode & 0o077)
        return is_ours and stat.S_ISDIR(found.st_mode)

    def _send_files(self) -> bool:
        """Whether some are left for the next turn."""
        with self._lock:
            files = inbox.waiting(self._folder) if self._is_private() else []
            self._disk_bytes = inbox.backlog_bytes(self._folder) if files else 0
            for sent_by_another in self._own_files.keys() - files:
                self.waiting -= self._own_files.pop(sent_by_another)
        if not files:
            return False
        from filelock import FileLock, Timeout

        with suppress(Timeout), FileLock(self._folder / "sending.lock", timeout=0, mode=0o600):
            self._has_more, turn_ends = True, time.monotonic() + TURN_SECONDS
            for at, file in enumerate(files):
                if self._is_abandoned:
                    break
                if at and not self.waiting and time.monotonic() > turn_ends:
                    return True
                try:
                    with suppress(FileNotFoundError):  # sent between the listing and the lock
                        self._remove(file, self._refusal_of(file.read_bytes()))
                except Unavailable:
                    # A collector that takes other requests may only be busy, or choke on this one.
                    is_down = time.monotonic() - self._taken_at > KEEP_SECONDS
                    self._expire(files[at:] if is_down else [file])
                    raise
        return False

    def _expire(self, files: list[Path]) -> None:
        for file in files:
            if time.time() - inbox.written_ns(file) / 1e9 > KEEP_SECONDS:
                self._remove(file, "the collector did not take them within a day")

    def _remove(self, file: Path, refusal: str | None) -> None:
        with self._lock:
            with suppress(FileNotFoundError):
                self._disk_bytes -= file.stat().st_size
                file.unlink()
            self._settle(self._own_files.pop(file, 0), refusal)

    def _send_memory(self) -> None:
        for _ in range(len(self._in_memory)):
            request, spans = self._in_memory[0]
            refusal = self._refusal_of(request)
            with self._lock:
                self._in_memory.popleft()
                self._memory_bytes -= len(request)
                self._settle(spans, refusal)

    def _refusal_of(self, request: bytes) -> str | None:
        try:
            self._deliver(request)
        except Unavailable:
            raise
        except Exception as error:
            return str(error)
        return None

    def _settle(self, spans: int, refusal: str | None) -> None:
        self.waiting -= spans
        if refusal and spans:
            self._lose(spans, refusal)
        elif refusal:
            guard.warn_once("leftovers", "spanscore dropped spans that another process had left: %s.", refusal)
