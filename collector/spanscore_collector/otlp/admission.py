"""Decides what of a request may be stored. The receivers and `import` all come through here, before any disk."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from spanscore.redaction import Redactor
from spanscore_collector.otlp import sizing
from spanscore_collector.otlp.decode import LATEST_NS
from spanscore_collector.otlp.from_json import read_json
from spanscore_collector.otlp.limits import MAX_VALUE_BYTES, MIB
from spanscore_collector.otlp.masking import mask_request
from spanscore_collector.otlp.salvage import read_protobuf
from spanscore_collector.otlp.signals import TRACES, Signal

_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)


@dataclass(frozen=True)
class Admitted:
    bodies: list[bytes]
    """Valid, redacted protobuf requests for the inbox. Empty if no record was accepted."""
    accepted: int
    rejections: Counter[str]
    """How many records were left out, by reason."""
    cut: int
    """How many values were cut."""


def admit_protobuf(signal: Signal, body: bytes, redactor: Redactor) -> Admitted:
    rejections: Counter[str] = Counter()
    return _admit(signal, read_protobuf(signal, body, rejections), redactor, rejections)


def admit_json(signal: Signal, data: Any, redactor: Redactor) -> Admitted:
    rejections: Counter[str] = Counter()
    return _admit(signal, read_json(signal.request_type, data, rejections), redactor, rejections)


def describe_losses(rejections: Counter[str], cut: int) -> str:
    """Empty if nothing was lost."""
    parts = [f"{count:,} rejected for {reason}" for reason, count in rejections.most_common(5)]
    if cut:
        parts.append(f"{cut:,} cut for passing the limit of {MAX_VALUE_BYTES // MIB} MiB for a value")
    return "; ".join(parts)


def _admit(signal: Signal, request: Message, redactor: Redactor, rejections: Counter[str]) -> Admitted:
    if signal is TRACES:
        _drop_bad_spans(request, rejections)
    accepted = signal.count(request)
    if not accepted:
        return Admitted([], 0, +rejections, 0)
    # Attributes are walked in Python only when a look at the bytes shows that there may be something to do.
    body = request.SerializeToString()
    sizing.check_shared_size(signal, request, len(body))
    cut = sizing.cut_long_values(signal, request, redactor.text) if len(body) > MAX_VALUE_BYTES else 0
    if cut or redactor.might_match(body):
        mask_request(signal, request, redactor)
        body = request.SerializeToString()
    if len(body) + accepted * sizing.RECORD_BYTES <= sizing.PIECE_BYTES:
        return Admitted([body], accepted, +rejections, cut)
    del body  # the pieces are another copy
    return Admitted(list(sizing.split(signal, request)), accepted, +rejections, cut)


def _drop_bad_spans(request: Message, rejections: Counter[str]) -> None:
    for spans in TRACES.record_lists(request):
        faults = list(map(_fault, spans))
        if any(faults):
            rejections.update(filter(None, faults))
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
