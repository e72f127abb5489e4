"""A bounded queue of encoded spans, and the thread that sends them.

The SDK's batch processor bounds the number of spans but not their size, and its flush neither keeps its timeout nor
reports a failure.
"""

import threading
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
THREAD_NAME = "spanscore-export"
_OVERHEAD = 128  # the Python objects around a queued span


class Destination(Protocol):
    def send(self, request: bytes) -> None:
        """Raises OSError if the request was not delivered."""

    def tend(self) -> None:
        """Called after each round of sending, even when there was nothing to send."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Stats:
    """Counts of this process's spans since `init()`."""

    exported: int = 0
    queued: int = 0
    dropped: int = 0


class Outbox:
    def __init__(self, connect: Callable[[], Destination], redactor: Redactor, batch_bytes: int) -> None:
        self._batch_bytes = min(batch_bytes, BATCH_BYTES)
        self._connect = connect
        self._redactor = redactor
        self._interval = max(settings.number("OTEL_BSP_SCHEDULE_DELAY", 1000) / 1000, 0.01)
        self._max_spans = settings.number("OTEL_BSP_MAX_QUEUE_SIZE", 0) or MAX_QUEUED_BYTES
        self._batch_spans = settings.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 0) or BATCH_BYTES
        self.reset()
        self._destination: Destination | None = connect()  # now, so that bad settings fail in init()

    def reset(self) -> None:
        """Starts empty. A forked child does this, since what was queued is its parent's to send."""
        self._destination = None
        self._spans: deque[Encoded] = deque()
        self._bytes = self._queued = self._exported = self._dropped = self._dropped_at_flush = 0
        # Both are reentrant: the garbage collector or a signal can end a span in the middle of any line here.
        self._lock = threading.RLock()
        self._calls: SimpleQueue[SimpleQueue[None] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._called = self._closed = self._has_no_thread = self.is_failing = False

    def put(self, span: Encoded) -> None:
        size = len(span.span) + _OVERHEAD
        with self._lock:
            has_room = self._bytes + size <= MAX_QUEUED_BYTES and self._queued < self._max_spans
            if has_room:
                self._bytes += size
                self._queued += 1
                self._spans.append(span)
        if not has_room:
            self.drop(1, "the queue is full")
        elif self._thread is None:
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

    def wait(self, timeout: float) -> bool:
        """Whether all that is queued now was sent or dropped in time."""
        if self._has_no_thread:  # newer Pythons start no thread during exit
            self._send_due()
        if self._queued:
            done: SimpleQueue[None] = SimpleQueue()
            self._calls.put(done)
            try:
                done.get(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX))
            except Empty:
                return False
        return True

    def flush(self, timeout: float) -> bool:
        """Whether every span that ended since the last flush was delivered in time."""
        dropped_before = self._dropped_at_flush
        if not self.wait(timeout):
            return False
        self._dropped_at_flush = self._dropped
        return self._dropped == dropped_before

    def close(self, timeout: float | None) -> bool:
        if timeout is None:
            exported, due = -1, self._exported + self._queued
            while exported < self._exported < due:
                exported = self._exported
                self.wait(STALL_SECONDS)
        delivered = self.flush(timeout or 0)
        self._closed = True
        self._calls.put(None)
        if self._queued:
            self.drop(self._queued, f"{self._queued} were still unsent at shutdown")
        return delivered

    def stats(self) -> Stats:
        with self._lock:
            return Stats(self._exported, self._queued, self._dropped)

    def _start(self) -> None:
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
                try:
                    self._thread.start()
                except RuntimeError:
                    self._has_no_thread = True

    def _run(self) -> None:
        attach(Context({ambient.SUPPRESSED: True}))  # or an HTTP instrumentor would trace the export
        while not self._closed:
            done = None
            with suppress(Empty):
                done = self._calls.get(timeout=self._interval)
            self._called = False
            self._send_due()
            with guard.Guard("looking after the inbox"):
                if self._destination:
                    self._destination.tend()
            if done:
                done.put(None)
        with guard.Guard("closing the exporter"):
            if self._destination:
                self._destination.close()

    def _send_due(self) -> None:
        due = len(self._spans)  # no more, so that a busy application cannot keep a flush waiting
        while due > 0 and self._spans and not self._closed:
            due -= self._send_batch()

    def _send_batch(self) -> int:
        batch: list[Encoded] = []
        size = 0
        while self._spans and len(batch) < self._batch_spans:
            if batch and size + len(self._spans[0].span) > self._batch_bytes:
                break
            batch.append(self._spans.popleft())
            size += len(batch[-1].span) + _OVERHEAD
        try:
            self._destination = self._destination or self._connect()
            self._destination.send(masked_request(batch, self._redactor))
        except Exception as error:
            self.is_failing = True
            self.drop(len(batch), error)
        else:
            self.is_failing = False
            self._exported += len(batch)
        with self._lock:
            self._bytes -= size
            self._queued -= len(batch)
        return len(batch)
