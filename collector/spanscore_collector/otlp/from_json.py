"""Reads OTLP/JSON into protobuf messages.

Protobuf's own JSON parser will not do: it reads the hex ids as base64, refuses a whole request for one bad value or
half a surrogate pair, and is several times slower.
"""

from base64 import b64decode
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from spanscore.capture.values import well_formed
from spanscore_collector.otlp.decode import BadRequest, M
from spanscore_collector.otlp.json_text import load_record
from spanscore_collector.otlp.limits import MAX_MESSAGE_DEPTH, TOO_DEEP
from spanscore_collector.otlp.signals import RECORD_FIELDS

_ID_FIELDS = ("trace_id", "span_id", "parent_span_id")


def read_json(request_type: type[M], data: Any, rejections: Counter[str]) -> M:
    """A span or log record that cannot be read is left out and added to `rejections`."""
    request = request_type()
    try:
        _fill(request, data, 0, rejections)
    except _Unreadable as error:
        raise BadRequest(f"not OTLP/JSON: {error}") from error
    return request


class _Unreadable(Exception):
    """Names the field and never the value, which is not redacted yet."""


def _fill(message: Any, data: Any, depth: int, rejections: Counter[str]) -> None:
    if type(data) is not dict:
        raise _Unreadable(f"a {message.DESCRIPTOR.name} that is not a JSON object")
    if depth > MAX_MESSAGE_DEPTH:
        raise _Unreadable(TOO_DEEP)
    fields = _fields(message.DESCRIPTOR)
    for key, value in data.items():
        if value is None or key not in fields:
            continue
        if key == "intValue" and type(value) in (int, float) and not -(2**63) <= value < 2**63:
            key = "doubleValue"  # JavaScript's exporter calls every whole number an integer, 1e21 too
        name, repeated, convert = fields[key]
        try:
            if repeated and type(value) is not list:
                raise TypeError
            if convert and repeated:
                getattr(message, name).extend(map(convert, value))
            elif convert:
                setattr(message, name, convert(value))
            elif repeated:
                _fill_list(getattr(message, name), name, value, depth + 1, rejections)
            else:
                child = getattr(message, name)
                child.SetInParent()
                _fill(child, value, depth + 1, rejections)
        except (TypeError, ValueError, OverflowError) as error:
            raise _Unreadable(f"an invalid {key}") from error


def _fill_list(messages: Any, name: str, items: list[Any], depth: int, rejections: Counter[str]) -> None:
    add = messages.add
    if name in RECORD_FIELDS:
        for item in items:
            try:
                _fill(add(), load_record(item), depth, rejections)
            except _Unreadable as error:
                del messages[-1]
                rejections[str(error)] += 1
    elif name == "attributes":
        for item in items:
            pair = add()
            try:  # a short cut for the commonest message by far, an attribute that holds text
                pair.value.string_value, pair.key = item["value"]["stringValue"], item["key"]
            except (KeyError, TypeError, ValueError):
                _fill(pair, item, depth, rejections)
    else:
        for item in items:
            _fill(add(), item, depth, rejections)


@cache
def _fields(schema: Descriptor) -> dict[str, tuple[str, bool, Callable[[Any], Any] | None]]:
    """By JSON key: the field's name, whether it repeats, and its converter unless it is a message."""
    return {
        key: (field.name, field.is_repeated, _converter(field))
        for field in schema.fields
        for key in (field.json_name, field.name)
    }


def _converter(field: FieldDescriptor) -> Callable[[Any], Any] | None:
    match field.type:
        case FieldDescriptor.TYPE_MESSAGE:
            return None
        case FieldDescriptor.TYPE_STRING:
            return _text
        case FieldDescriptor.TYPE_BYTES:
            return _id if field.name in _ID_FIELDS else _base64
        case FieldDescriptor.TYPE_DOUBLE:
            return float
        case FieldDescriptor.TYPE_BOOL:
            return lambda value: value
        case FieldDescriptor.TYPE_ENUM if field.enum_type:
            return partial(_enum, {value.name: value.number for value in field.enum_type.values})
    return _integer


def _text(value: Any) -> str:
    if type(value) is not str:
        raise TypeError
    return well_formed(value)  # JSON can spell half of a surrogate pair, which UTF-8 cannot hold


def _id(value: Any) -> bytes:
    # Senders that use a stock protobuf printer write base64. Both sizes of id then end in "=", which hex never does.
    return _base64(value) if _text(value).endswith("=") else bytes.fromhex(value)


def _base64(value: Any) -> bytes:
    text = _text(value).rstrip("=")
    return b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)


def _enum(numbers: dict[str, int], value: Any) -> int:
    return numbers[value] if value in numbers else _integer(value)


def _integer(value: Any) -> int:
    if type(value) is bool or (type(value) is float and not value.is_integer()):
        raise ValueError
    return int(value)
