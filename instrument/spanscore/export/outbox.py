"""A bounded queue of encoded spans, and the thread that sends them.

The SDK's batch processor bounds the number of spans but not their size, and its flush neither keeps its timeout nor
reports a failure.

The queue holds 64 MiB. In a burst that fills it, the application's thread writes the oldest spans to disk itself.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Protocol

from opentelemetry.context import Context, attach

from spanscore import ambient, guard, settings
from spanscore.export.encoding import Encoded
from spanscore.export.scrubbing import masked_request
from spanscore.redaction.redactor import Redactor

MAX_QUEUED_BYTES = 64 << 20
BATCH_BYTES = 1 << 20
STALL_SECONDS = 5
CATCH_UP_SECONDS = 30
"""How long an exit waits for what other processes left, or a job that runs for a moment would never catch up."""
THREAD_NAME = "spanscore-export"
_UNTRACED = Context({ambient.SUPPRESSED: True})
_OVERHEAD = 128  # the Python objects around a queued span


class Destination(Protocol):
    waiting: int
    """The spans that it has taken and not yet delivered."""

    @property
    def is_failing(self) -> bool: ...

    def is_catching_up(self, patience: float) -> bool:
        """Whether more waits on disk, and the collector has taken a request within so many seconds."""

    def send(self, request: bytes, spans: int) -> None:
        """Delivers the request or keeps it. Raises OSError if it does neither."""

    def set_aside(self, request: bytes, spans: int) -> None:
        """The same on any thread, waiting for nothing but the disk."""

    def tend(self, *, hurry: bool) -> None:
        """Called after each round of sending, even when there was nothing to send. `hurry` is for a flush."""

    def set_aside_in_flight(self) -> int:
        """Keeps what the export thread is sending, for the process may not live to hear the answer. Gives its spans."""

    def abandon(self) -> None:
        """Called at shutdown, on the thread that shuts down. Stops sending, and says what is left."""

    def close(self) -> None: ...


Connect = Callable[[Callable[[int, object], None]], Destination]
"""Its argument is what the destination calls when it loses spans that it had kept, with their number and the cause."""


@dataclass(frozen=True)
class Stats:
    """Counts of this process's spans since `init()`."""

    exported: int = 0
    queued: int = 0
    dropped: int = 0


class Outbox:
    def __init__(self, connect: Connect, redactor: Redactor, batch_bytes: int) -> None:
        self._batch_bytes = min(batch_bytes, BATCH_BYTES)
        self._connect = connect
        self._redactor = redactor
        self._interval = max(settings.number("OTEL_BSP_SCHEDULE_DELAY", 1000) / 1000, 0.01)
        self._max_spans = settings.number("OTEL_BSP_MAX_QUEUE_SIZE", 0) or MAX_QUEUED_BYTES
        self._batch_spans = settings.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 0) or BATCH_BYTES
        self.reset()
        self._destination: Destination | None = connect(self._lose)  # now, so that bad settings fail in init()

    def reset(self) -> None:
        """Starts empty. A forked child does this, since what was queued is its parent's to send."""
        self._destination = None
        self._spans: deque[Encoded] = deque()
        self._bytes = self._queued = self._taken = self._dropped = self._dropped_at_flush = 0
        # Both are reentrant: the garbage collector or a signal can end a span in the middle of any line here.
        self._lock = threading.RLock()
        self._calls: SimpleQueue[SimpleQueue[bool] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._called = self._closed = self._has_no_thread = False
        self._setting_aside: set[int] = set()

    def put(self, span: Encoded) -> None:
        size = len(span[1]) + _OVERHEAD
        with self._lock:
            self._bytes += size
            self._queued += 1
            self._spans.append(span)
        while (self._bytes > MAX_QUEUED_BYTES or self._queued > self._max_spans) and self._set_aside(1):
            pass
        if self._thread is None:
            self._start()
        elif not self._called and (self._bytes >= self._batch_bytes or self._queued >= self._batch_spans):
            self._called = True
            self._calls.put(None)

    def drop(self, count: int, reason: object) -> None:
        with self._lock:
            is_first = not self._dropped
            self._dropped += count
        if is_first:
            cause = self._redactor.secrets_only.text(str(reason))  # it may quote the endpoint's URL
            guard.logger.warning("spanscore is dropping spans: %s. spanscore.stats() counts them.", cause)

    def flush(self, timeout: float) -> bool:
        """Whether every span that ended since the last flush was delivered in time."""
        dropped_before = self._dropped_at_flush
        if not self._wait(timeout):
            return False
        self._dropped_at_flush = self._dropped
        return self._dropped == dropped_before

    def secure(self, timeout: float) -> None:
        """For a process that may be killed next: what is not sent in time goes to disk."""
        if (self._destination and self._destination.is_failing) or not self._wait(timeout):
            self._set_aside(len(self._spans))
            if self._destination:
                self._destination.set_aside_in_flight()

    def close(self, timeout: float | None) -> bool:
        if timeout is None:
            exported, stats = -1, self.stats()
            while exported < (now := self.stats().exported) < stats.exported + stats.queued:
                exported = now
                self._wait(STALL_SECONDS)
            deadline = time.monotonic() + CATCH_UP_SECONDS
            while self._is_catching_up() and time.monotonic() < deadline:
                time.sleep(0.01)
        delivered = self.flush(timeout or 0)
        self._closed = True
        self._calls.put(None)
        self._set_aside(len(self._spans))
        if self._destination:
            kept = self._destination.set_aside_in_flight()
            if (unsent := self._queued - kept) > 0:
                self.drop(unsent, f"{unsent} were still unsent at shutdown")
            self._destination.abandon()
        return delivered

    def stats(self) -> Stats:
        with self._lock:
            waiting = self._destination.waiting if self._destination else 0
            return Stats(max(self._taken - waiting, 0), self._queued + waiting, self._dropped)

    def _wait(self, timeout: float) -> bool:
        """Whether all that is queued now was sent or dropped in time."""
        if self._has_no_thread:  # newer Pythons start no thread during exit
            self._send_due()
        elif self.stats().queued:
            done: SimpleQueue[bool] = SimpleQueue()
            self._calls.put(done)
            try:
                return done.get(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX))
            except Empty:
                return False
        return not self.stats().queued

    def _is_catching_up(self) -> bool:
        destination = None if self._has_no_thread else self._destination
        return destination is not None and destination.is_catching_up(STALL_SECONDS)

    def _lose(self, count: int, reason: object) -> None:
        with self._lock:
            self._taken -= count
        self.drop(count, reason)

    def _start(self) -> None:
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
                try:
                    self._thread.start()
                except RuntimeError:
                    self._has_no_thread = True

    def _run(self) -> None:
        attach(_UNTRACED)  # or an HTTP instrumentor would trace the export
        while not self._closed:
            done = None
            with suppress(Empty):
                done = self._calls.get(timeout=0 if self._is_catching_up() else self._interval)
            self._called = False
            self._send_due()
            is_delivered = True
            if destination := self._destination:
                with guard.Guard("looking after the spans on disk"):
                    destination.tend(hurry=done is not None)
                is_delivered = not destination.waiting
            if done:
                done.put(is_delivered)
        with guard.Guard("closing the exporter"):
            if self._destination:
                self._destination.close()

    def _send_due(self) -> None:
        due = len(self._spans)  # no more, so that a busy application cannot keep a flush waiting
        while due > 0 and self._spans and not self._closed:
            due -= self._pass_on(aside=False) or due

    def _set_aside(self, due: int) -> int:
        """The application's thread masks and writes the oldest spans itself, which also slows a burst to that pace."""
        thread = threading.get_ident()
        if thread in self._setting_aside:  # a signal, the garbage collector or a user's rule ended a span meanwhile
            return 0
        self._setting_aside.add(thread)
        count = 0
        try:
            with ambient.entered(_UNTRACED):
                while count < due and (passed := self._pass_on(aside=True)):
                    count += passed
        finally:
            self._setting_aside.discard(thread)
        return count

    def _pass_on(self, *, aside: bool) -> int:
        """Gives the oldest batch to the destination, and returns the number of its spans."""
        batch, size = self._take_batch()
        if not batch:
            return 0
        taken = 0
        try:
            destination = self._destination or self._reconnect()
            (destination.set_aside if aside else destination.send)(masked_request(batch, self._redactor), len(batch))
            taken = len(batch)
        except Exception as error:
            self.drop(len(batch), error)
        finally:
            with self._lock:
                self._taken += taken
                self._bytes -= size
                self._queued -= len(batch)
        return len(batch)

    def _take_batch(self) -> tuple[list[Encoded], int]:
        batch: list[Encoded] = []
        size = 0
        with self._lock, suppress(IndexError):
            while len(batch) < self._batch_spans and (not batch or size + len(self._spans[0][1]) <= self._batch_bytes):
                batch.append(self._spans.popleft())
                size += len(batch[-1][1]) + _OVERHEAD
        return batch, size

    def _reconnect(self) -> Destination:
        destination = self._connect(self._lose)
        with self._lock:  # another thread may have been quicker
            self._destination = self._destination or destination
            return self._destination
