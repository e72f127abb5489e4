"""Reads what other tracing tools export, by its shape. A new format is one module and one line in `_READERS`."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from spanscore_collector.importing.exports import jaeger, langfuse, phoenix, tempo
from spanscore_collector.importing.exports.fields import Record, Unreadable
from spanscore_collector.otlp.admission import Admission, Piece
from spanscore_collector.otlp.encode import encode_spans
from spanscore_collector.otlp.json_text import signals_in
from spanscore_collector.otlp.signals import TRACES
from spanscore_collector.records import Span

_READERS: tuple[tuple[Callable[[Record], bool], Callable[[Record, Admission], Iterator[Span]]], ...] = (
    (jaeger.is_trace, jaeger.read_trace),
    (jaeger.is_span, jaeger.read_span),
    (langfuse.is_trace, langfuse.read_trace),
    (langfuse.is_observation, langfuse.read_observation),
    (phoenix.is_span, phoenix.read_span),
)
_WRAPPERS = ("data", "result", "trace", "traces", "spans", "observations")
_MAX_WRAPPING = 5
_SPANS_A_REQUEST = 1000


class Export:
    """The documents of one file."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self.is_known = False
        """Whether any document so far was in a known format."""

    def pieces(self, data: Any, text_bytes: int) -> Iterator[Piece]:
        for record in _records(data, _MAX_WRAPPING):
            if (request := tempo.as_request(record)) is not None:
                self.is_known = True
                for signal in dict.fromkeys(signals_in(request)):
                    yield from self._admission.from_json(signal, request, text_bytes)
            else:
                spans = self._spans(record)
                while some := list(islice(spans, _SPANS_A_REQUEST)):
                    yield from self._admission.from_protobuf(TRACES, encode_spans(some))

    def _spans(self, record: Record) -> Iterator[Span]:
        self.is_known = True
        read = next(read for matches, read in _READERS if matches(record))
        try:
            yield from read(record, self._admission)
        except Unreadable as error:
            self._admission.rejections[str(error)] += 1


def _records(data: Any, depth: int) -> Iterator[Record]:
    """The objects of a known format, in whatever lists and API replies they are wrapped."""
    if isinstance(data, dict):
        data = phoenix.frame_rows(data) or data
    if isinstance(data, dict) and (tempo.is_otlp(data) or any(matches(data) for matches, _ in _READERS)):
        yield data
    elif depth and isinstance(data, list | dict):
        for inner in data if isinstance(data, list) else (data[key] for key in _WRAPPERS if key in data):
            yield from _records(inner, depth - 1)
