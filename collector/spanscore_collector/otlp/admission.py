"""Decides what of a request may be stored. The receivers and `import` all come through here, before any disk."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.message import Message

from spanscore.redaction.redactor import Redactor
from spanscore_collector.otlp import sizing
from spanscore_collector.otlp.decode import LATEST_NS
from spanscore_collector.otlp.from_json import read_json
from spanscore_collector.otlp.limits import MAX_VALUE_BYTES, MIB
from spanscore_collector.otlp.masking import mask_request
from spanscore_collector.otlp.salvage import read_protobuf
from spanscore_collector.otlp.signals import TRACES, Signal

_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)


class Piece(NamedTuple):
    """A valid, redacted protobuf request of a size that suits the inbox."""

    signal: Signal
    body: bytes
    records: int


class Admission:
    """Turns requests into pieces, one piece at a time, and counts what is lost on the way.

    A request that is refused as a whole raises BadRequest before its first piece.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self.rejections: Counter[str] = Counter()
        """How many records were left out, by reason."""
        self.cut_values = 0

    def from_protobuf(self, signal: Signal, body: bytes) -> Iterator[Piece]:
        return self._pieces(signal, read_protobuf(signal, body, self.rejections), len(body))

    def from_json(self, signal: Signal, data: Any, text_bytes: int) -> Iterator[Piece]:
        """`data` is what `load_json` made of a text of that size."""
        return self._pieces(signal, read_json(signal.request_type, data, self.rejections), text_bytes)

    def losses(self) -> str:
        """Empty if nothing was lost."""
        parts = [f"{count:,} rejected for {reason}" for reason, count in self.rejections.most_common(5)]
        if self.cut_values:
            parts.append(f"{self.cut_values:,} cut for passing the limit of {MAX_VALUE_BYTES // MIB} MiB for a value")
        return "; ".join(parts)

    def _pieces(self, signal: Signal, request: Message, sent_bytes: int) -> Iterator[Piece]:
        if signal is TRACES:
            self._drop_bad_spans(request)
        sizing.check_shared_size(signal, request, sent_bytes)
        for part in sizing.split(signal, request, sent_bytes):
            # Attributes are walked in Python only when a look at the bytes shows that there may be something to do.
            body = part.SerializeToString()
            cut = sizing.cut_long_values(signal, part, self._redactor.text) if len(body) > MAX_VALUE_BYTES else 0
            self.cut_values += cut
            if cut or self._redactor.might_match(body):
                mask_request(part, self._redactor)
                body = part.SerializeToString()
            yield Piece(signal, body, signal.count(part))

    def _drop_bad_spans(self, request: Message) -> None:
        for spans in TRACES.record_lists(request):
            faults = list(map(_fault, spans))
            if any(faults):
                self.rejections.update(filter(None, faults))
                good = [spans[index] for index, fault in enumerate(faults) if not fault]
                del spans[:]
                spans.extend(good)


def _fault(span: Any) -> str | None:
    trace_id, span_id = span.trace_id, span.span_id
    if len(trace_id) != 16 or trace_id == _NO_TRACE:
        return "a trace id that is not 16 bytes or is all zeros"
    if len(span_id) != 8 or span_id == _NO_SPAN:
        return "a span id that is not 8 bytes or is all zeros"
    if len(span.parent_span_id) not in (0, 8):
        return "a parent span id that is not 8 bytes"
    if span.start_time_unix_nano > LATEST_NS or span.end_time_unix_nano > LATEST_NS:
        return "a time after the year 2262"
    return None
