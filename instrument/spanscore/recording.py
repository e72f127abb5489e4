"""Gathers the spans of the traces that start inside a block, for evaluation runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry.context import set_value
from opentelemetry.trace import INVALID_SPAN, set_span_in_context

from spanscore import ambient, lifecycle
from spanscore.export.encoding import Encoded
from spanscore.export.scrubbing import masked_request
from spanscore.redaction.redactor import Redactor
from spanscore.tracing import runtime


class Recording:
    def __init__(self) -> None:
        self._trace_ids: dict[int, None] = {}
        self._spans: list[Encoded] = []
        self._redactor: Redactor | None = None
        self._open_in: int | None = os.getpid()

    @property
    def trace_ids(self) -> list[str]:
        """In lower-case hex, in the order in which the traces started."""
        return [f"{trace_id:032x}" for trace_id in list(self._trace_ids)]

    def request(self) -> bytes:
        """The spans that have ended so far, masked, as one OTLP protobuf request. Empty if there are none."""
        return masked_request(list(self._spans), self._redactor) if self._redactor else b""

    def claim(self, trace_id: int) -> None:
        if self._open_in == os.getpid():  # a forked child's copy would never be read
            self._trace_ids[trace_id] = None
            runtime.recorded.setdefault(trace_id, self)

    def add(self, span: Encoded, redactor: Redactor) -> None:
        self._redactor = redactor
        self._spans.append(span)

    def close(self) -> None:
        lifecycle.end_left_streams(self._trace_ids)
        self._open_in = None
        for trace_id in list(self._trace_ids):
            runtime.recorded.pop(trace_id, None)


@contextmanager
def record() -> Iterator[Recording]:
    """Keeps the spans of a `with` block in memory, whatever the sample rate, and with or without `init()`.

    The spans go to the recording instead of the destination that `init()` set; those that end after the block go to
    that destination. The block has no current span, so what it calls starts new traces.
    """
    recording = Recording()
    context = set_value(ambient.RECORDING, recording, set_span_in_context(INVALID_SPAN))
    with lifecycle.borrowed(), ambient.entered(context):
        try:
            yield recording
        finally:
            recording.close()
