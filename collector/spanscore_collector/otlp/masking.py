"""Applies the redaction rules to a request, whoever made it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from msgspec import Struct
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from spanscore.errors import SpanscoreError
from spanscore.export.encoding import fill_value
from spanscore.redaction import Redactor
from spanscore.sensitive import PERSONAL
from spanscore_collector.config import read_section
from spanscore_collector.otlp.decode import read_value
from spanscore_collector.otlp.signals import Signal

_FIXED_START = re.compile(r"(?:\\b|\^)?([A-Za-z0-9_-]+)(?![?*{])")
_ESCAPED = re.compile(rb"\\u00(?:2[dD]|[3-7])")  # how JSON may spell one of those characters


class RedactSection(Struct, forbid_unknown_fields=True):
    rules: list[str] = []
    patterns: list[str] = []


def read_redactor(config: Path, *, rules: Iterable[str] = ()) -> Redactor:
    """Secrets, what [redact] in `config` names, and `rules`."""
    section = read_section(config, "redact", RedactSection)
    if unknown := set(section.rules) - PERSONAL.keys():
        raise SpanscoreError(
            f"{config}: in [redact]: unknown rule {min(unknown)!r}; the rules are {', '.join(PERSONAL)}, "
            "and a regular expression goes in `patterns`"
        )
    try:
        patterns = [re.compile(pattern) for pattern in section.patterns]
    except re.error as error:
        raise SpanscoreError(f"{config}: in [redact]: {error.pattern!r} is not a valid pattern: {error}") from error
    named = [*section.rules, *rules]
    starts = [start for pattern in patterns if (start := _fixed_start(pattern.pattern))]
    return _Forewarned(named, patterns, starts) if len(starts) == len(patterns) > 0 else Redactor([*named, *patterns])


def _fixed_start(pattern: str) -> bytes | None:
    """The text with which every match begins. Digits alone will not do, since protobuf does not spell its numbers."""
    found = None if "|" in pattern or "(?#" in pattern else _FIXED_START.match(pattern)
    return found[1].encode() if found and not found[1].isdigit() else None


class _Forewarned(Redactor):
    """Passes over data in which none of its patterns starts, as it does for the built-in rules."""

    def __init__(self, named: list[str], patterns: list[re.Pattern[str]], starts: list[bytes]) -> None:
        super().__init__([*named, *patterns])
        self._named = Redactor(named)
        self._starts = starts

    def might_match(self, data: bytes) -> bool:
        return (
            self._named.might_match(data) or any(start in data for start in self._starts) or bool(_ESCAPED.search(data))
        )


def mask_request(signal: Signal, request: Message, redactor: Redactor) -> None:
    request.DiscardUnknownFields()  # what cannot be read cannot be masked
    _mask(request, redactor, signal.records_field)


def _mask(message: Message, redactor: Redactor, records_field: str) -> None:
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
                    _mask_attribute(child, redactor)
                elif isinstance(child, AnyValue):
                    _mask_bytes(child, redactor)
                    plain = read_value(child)
                    _replace(child, plain, redactor.value(plain))
                elif field.name != records_field or redactor.might_match(child.SerializeToString()):
                    _mask(child, redactor, records_field)


def _mask_attribute(pair: KeyValue, redactor: Redactor) -> None:
    key, value = pair.key, pair.value
    if not (plain := value.string_value):
        _mask_bytes(value, redactor)
        plain = read_value(value)
    [(masked_key, masked)] = redactor.value({key: plain}).items()
    if masked_key != key:
        pair.key = masked_key
    _replace(value, plain, masked)


def _mask_bytes(value: AnyValue, redactor: Redactor) -> None:
    """Bytes are stored in base64, which hides text from the rules but not from a reader."""
    match value.WhichOneof("value"):
        case "bytes_value":
            text = value.bytes_value.decode("latin-1")
            value.bytes_value = redactor.text(text).encode("latin-1", "replace")
        case "array_value":
            for item in value.array_value.values:
                _mask_bytes(item, redactor)
        case "kvlist_value":
            for pair in value.kvlist_value.values:
                _mask_bytes(pair.value, redactor)


def _replace(value: AnyValue, plain: Any, masked: Any) -> None:
    # A map is always written again: of two values under one key only the later was read, and so only it was masked.
    if masked != plain or isinstance(plain, dict | list):
        value.Clear()
        fill_value(value, masked)
