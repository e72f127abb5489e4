"""Applies the redaction rules to a request, whoever made it."""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from spanscore.export.encoding import fill_value, read_value
from spanscore.redaction.redactor import Redactor
from spanscore_collector.otlp.signals import RECORD_FIELDS


def mask_request(request: Message, redactor: Redactor) -> None:
    request.DiscardUnknownFields()  # what cannot be read cannot be masked
    _mask(request, redactor, {})


def _mask(message: Message, redactor: Redactor, done: dict[bytes, KeyValue | None]) -> None:
    """Follows the schema instead of naming fields, so that no text is overlooked."""
    for field, value in message.ListFields():
        if field.type == FieldDescriptor.TYPE_STRING:
            if field.is_repeated:
                value[:] = map(redactor.text, value[:])
            else:
                setattr(message, field.name, redactor.text(value))
        elif field.message_type:
            for child in value[:] if field.is_repeated else [value]:
                if isinstance(child, KeyValue):
                    _mask_attribute(child, redactor, done)
                elif isinstance(child, AnyValue):
                    plain = read_value(child)
                    _replace(child, plain, redactor.value(plain))
                elif field.name not in RECORD_FIELDS or redactor.might_match(child.SerializeToString()):
                    _mask(child, redactor, done)


def _mask_attribute(pair: KeyValue, redactor: Redactor, done: dict[bytes, KeyValue | None]) -> None:
    """Most attributes recur in a request, so `done` keeps what each became, or None if it needed no masking."""
    sent = pair.SerializeToString()
    if sent in done:
        if earlier := done[sent]:
            pair.CopyFrom(earlier)
    elif redactor.might_match(sent):
        plain = read_value(pair.value)
        [(pair.key, masked)] = redactor.value({pair.key: plain}).items()
        _replace(pair.value, plain, masked)
        done[sent] = pair
    else:
        done[sent] = None


def _replace(value: AnyValue, plain: Any, masked: Any) -> None:
    # A map is always written again: of two values under one key only the later was read, and so only it was masked.
    if masked != plain or isinstance(plain, dict | list):
        value.Clear()
        fill_value(value, masked)
