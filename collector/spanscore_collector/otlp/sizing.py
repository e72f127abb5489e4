"""Keeps values and inbox files to a size that the store can take in flat memory."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from spanscore import conventions
from spanscore.capture import values as capture
from spanscore.export.encoding import fill_attributes
from spanscore_collector.otlp.decode import BadRequest, read_attributes, read_value
from spanscore_collector.otlp.limits import MAX_VALUE_BYTES, MIB
from spanscore_collector.otlp.signals import LOGS, Signal

PIECE_BYTES = 4 * MIB
_RECORD_BYTES = 256
"""Added for each record when filling a piece, since even an empty one takes memory to store."""


def check_shared_size(signal: Signal, request: Message, request_bytes: int) -> None:
    """A resource and a scope are sent once and stored with each record, so a small request could fill a disk."""
    repeated = 0
    for by_resource in signal.resources(request):
        resource_bytes = by_resource.resource.ByteSize() + len(by_resource.schema_url)
        for by_scope in signal.scopes(by_resource):
            scope_bytes = by_scope.scope.ByteSize() + len(by_scope.schema_url)
            repeated += (resource_bytes + scope_bytes) * len(signal.records(by_scope))
    if repeated > max(256 * MIB, 16 * request_bytes):
        raise BadRequest(f"the resources and scopes, counted once for each record, come to {repeated // MIB:,} MiB")


def cut_long_values(signal: Signal, request: Message, mask: capture.Mask) -> int:
    """Cuts the values that are past the limit and names them in their record's attributes. Returns how many."""
    count = 0
    for records in signal.record_lists(request):
        for record in records:
            if record.ByteSize() <= MAX_VALUE_BYTES:
                continue
            owners = [record] if signal is LOGS else [record, *record.events, *record.links]
            names = [pair.key for owner in owners for pair in owner.attributes if _cut(pair.value, mask)]
            if signal is LOGS and _cut(record.body, mask):
                names.append("body")
            if names:
                _mark(record, names)
                count += len(names)
    return count


def fills_a_piece(size: int, records: int) -> bool:
    return size + records * _RECORD_BYTES >= PIECE_BYTES


def split(signal: Signal, request: Message, request_bytes: int) -> Iterator[Message]:
    """The same records as requests of up to about PIECE_BYTES, none of them empty."""
    if (records := signal.count(request)) and not fills_a_piece(request_bytes, records):
        yield request
        return
    piece, size = signal.request_type(), 0
    for by_resource in signal.resources(request):
        for by_scope in signal.scopes(by_resource):
            copies = None
            for record in signal.records(by_scope):
                if copies is None:
                    group = signal.resources(piece).add(
                        resource=by_resource.resource, schema_url=by_resource.schema_url
                    )
                    copies = signal.records(
                        signal.scopes(group).add(scope=by_scope.scope, schema_url=by_scope.schema_url)
                    )
                    size += group.ByteSize()
                copies.append(record)
                size += record.ByteSize() + _RECORD_BYTES
                if size >= PIECE_BYTES:
                    yield piece
                    piece, size, copies = signal.request_type(), 0, None
    if size:
        yield piece


def _cut(value: AnyValue, mask: capture.Mask) -> bool:
    if value.ByteSize() <= MAX_VALUE_BYTES:
        return False
    value.string_value = capture.to_attribute(read_value(value), MAX_VALUE_BYTES // 4, mask)  # 4 bytes to a character
    return True


def _mark(record: Any, names: list[str]) -> None:
    earlier = read_attributes(record.attributes).get(conventions.CUT)
    fill_attributes(record.attributes, {conventions.CUT: [*earlier, *names] if isinstance(earlier, list) else names})
