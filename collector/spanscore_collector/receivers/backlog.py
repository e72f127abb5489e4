"""Adds to the inbox, watches how much waits there, and slows or refuses senders when the store falls behind."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from google.protobuf.message import DecodeError

from spanscore.inbox import backlog_bytes, waiting, write_request, written_ns
from spanscore.room import why_no_room
from spanscore_collector.otlp.admission import Piece
from spanscore_collector.otlp.limits import MIB
from spanscore_collector.otlp.signals import LOGS, TRACES, Signal
from spanscore_collector.receivers.refusal import Refusal

DEFAULT_MAX_BYTES = 1024 * MIB

# Receiving is much faster than storing, and every reader stores the backlog before it answers. So while the store is
# making progress, a reply is held back a little to keep the backlog near PACE_BYTES. A stalled store is not waited for.
PACE_BYTES = 48 * MIB  # three batches: one being stored, one being prepared and one ready
_LONGEST_HOLD_SECONDS = 1.0
_STALLED_AFTER_SECONDS = 3.0
_BEHIND_AFTER_NS = 30 * 10**9
_SAY_EVERY_SECONDS = 600.0


class Backlog:
    def __init__(
        self, inbox: Path, *, max_bytes: int = DEFAULT_MAX_BYTES, say: Callable[[str], None] = lambda line: None
    ) -> None:
        self._say, self._say_at = say, 0.0
        self._inbox = inbox
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._bytes = 0
        self._rescan_at = 0.0
        self._progress_at = time.monotonic()
        self._record_counts: dict[Path, int] = {}
        self._forget_at_size = 1000

    def size(self) -> int:
        with self._lock:
            now = time.monotonic()
            if now >= self._rescan_at:
                found = backlog_bytes(self._inbox)
                if found < max(self._bytes, PACE_BYTES // 2):
                    self._progress_at = now
                self._bytes = found
                # Listing a long backlog is slow, so it gets a tenth of the time at most.
                self._rescan_at = now + max(0.02, 10 * (time.monotonic() - now))
            return self._bytes

    def wait_for_room(self, *, arrived_at: float) -> None:
        """Raises a 503 when the backlog is at its cap or the disk is nearly full."""
        while (
            self.size() >= PACE_BYTES
            and time.monotonic() - arrived_at < _LONGEST_HOLD_SECONDS
            and time.monotonic() - self._progress_at < _STALLED_AFTER_SECONDS
        ):
            time.sleep(0.02)
        if reason := self._why_full():
            raise Refusal(503, f"{reason}; send this again shortly")

    def _why_full(self) -> str | None:
        if self.size() >= self._max_bytes:
            return "the backlog of unstored requests is at its cap"
        reason = why_no_room(self._inbox.with_suffix(""), self.size())
        with self._lock:
            if reason and time.monotonic() >= self._say_at:
                self._say_at = time.monotonic() + _SAY_EVERY_SECONDS
                self._say(f"Senders are turned away, because {reason}.")
        return reason and "the disk is full"

    def state(self) -> Literal["ok", "behind", "full"]:
        if self._why_full():
            return "full"
        requests = waiting(self._inbox)
        return "behind" if requests and time.time_ns() - written_ns(requests[0]) > _BEHIND_AFTER_NS else "ok"

    def write(self, piece: Piece) -> None:
        """Returns once it would survive a power cut."""
        request = write_request(self._inbox, piece.body, signal=piece.signal.name, durable=True)
        with self._lock:
            self._bytes += len(piece.body)
        self._remember(request, piece.records)

    def waiting_records(self) -> dict[Signal, int]:
        """Counts the files of other writers, and of earlier runs, too."""
        totals = {TRACES: 0, LOGS: 0}
        for request in waiting(self._inbox):
            signal = LOGS if request.name.endswith(".logs.pb") else TRACES
            count = self._record_counts.get(request)
            if count is None:
                count = 0
                with suppress(OSError, DecodeError):  # just stored, or about to be set aside
                    count = signal.count(signal.request_type.FromString(request.read_bytes()))
                self._remember(request, count)
            totals[signal] += count
        return totals

    def _remember(self, request: Path, records: int) -> None:
        with self._lock:
            self._record_counts[request] = records
            if len(self._record_counts) > self._forget_at_size:
                self._record_counts = {path: count for path, count in self._record_counts.items() if path.exists()}
                self._forget_at_size = 1000 + 2 * len(self._record_counts)
