"""Reads the requests in an OTLP file one at a time, so that a file of many needs no more memory than its largest."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from spanscore.errors import SpanscoreError
from spanscore.redaction import Redactor
from spanscore_collector.otlp.admission import Admitted, admit_json, admit_protobuf
from spanscore_collector.otlp.decode import BadRequest
from spanscore_collector.otlp.from_json import load_json
from spanscore_collector.otlp.limits import MIB, TooLarge
from spanscore_collector.otlp.signals import LOGS, TRACES, Signal

MAX_DOCUMENT_BYTES = 256 * MIB
"""Of one request in a file. A file may hold any number of them."""

_PROTOBUF_SUFFIXES = (".pb", ".binpb", ".protobuf")
_LINES_SUFFIXES = (".jsonl", ".ndjson")
_SIGNAL_BY_KEY = {"resourceSpans": TRACES, "resource_spans": TRACES, "resourceLogs": LOGS, "resource_logs": LOGS}
_RESOURCE_TAG = b"\n"  # field 1, length-delimited: how every resource in a protobuf request begins


class NotOtlp(SpanscoreError):
    """The file is some other kind of data, as opposed to damaged OTLP."""


def has_otlp_suffix(path: Path) -> bool:
    return _plain_name(path).endswith((*_PROTOBUF_SUFFIXES, *_LINES_SUFFIXES, ".json"))


def read_file(path: Path, redactor: Redactor) -> Iterator[tuple[Signal, Admitted]]:
    """Yields all that can be read before it raises BadRequest for what cannot."""
    name = _plain_name(path)
    try:
        with path.open("rb") as raw, gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw as file:
            head = file.peek(4096)
            if name.endswith(_PROTOBUF_SUFFIXES) or not (has_otlp_suffix(path) or _looks_like_json(head)):
                signal = LOGS if Path(name).stem.rpartition(".")[2] == "logs" else TRACES
                for body in _protobuf_requests(file):
                    yield signal, admit_protobuf(signal, body, redactor)
            else:
                with io.TextIOWrapper(file, json.detect_encoding(head), errors="replace") as text:
                    yield from _json_requests(text, redactor, lines=name.endswith(_LINES_SUFFIXES))
    except (OSError, EOFError, zlib.error) as error:
        raise BadRequest(f"cannot be read ({getattr(error, 'strerror', None) or error})") from error


def _plain_name(path: Path) -> str:
    return path.name.lower().removesuffix(".gz")


def _looks_like_json(head: bytes) -> bool:
    return head.decode(json.detect_encoding(head), "replace").lstrip().removeprefix("{").lstrip().startswith('"res')


def _protobuf_requests(file: io.BufferedIOBase) -> Iterator[bytes]:
    """Each resource as a request of its own. Requests laid end to end are, in protobuf, just more resources."""
    while header := file.read(1):
        if header == _RESOURCE_TAG:
            size = 0
            for shift in range(0, 35, 7):
                header += _read_exactly(file, 1)
                size |= (header[-1] & 0x7F) << shift
                if header[-1] < 0x80:
                    break
            yield header + _read_exactly(file, size)
        elif header[0] < 8:
            # No protobuf begins so. The OpenTelemetry Collector's file exporter puts a length before each request.
            yield _read_exactly(file, int.from_bytes(header + _read_exactly(file, 3)))
        else:
            raise BadRequest("not OTLP protobuf")


def _read_exactly(file: io.BufferedIOBase, size: int) -> bytes:
    if size > MAX_DOCUMENT_BYTES:
        raise TooLarge(MAX_DOCUMENT_BYTES)
    data = file.read(size)
    if len(data) < size:
        raise BadRequest("not OTLP protobuf, or cut short")
    return data


def _json_requests(file: IO[str], redactor: Redactor, *, lines: bool) -> Iterator[tuple[Signal, Admitted]]:
    """One request to a line, or one in the whole file."""
    has_otlp = has_json = False
    first_fault, faults = "", 0
    for number, line in enumerate(iter(lambda: _bounded(file.readline(MAX_DOCUMENT_BYTES + 1)), ""), start=1):
        if line.isspace():
            continue
        try:
            data = load_json(line)
        except BadRequest as error:
            if lines or has_json:
                first_fault, faults = first_fault or f"line {number}: {error}", faults + 1
                continue
            data = load_json(_bounded("\n" * (number - 1) + line + file.read(MAX_DOCUMENT_BYTES + 1 - len(line))))
        has_json = True
        try:
            for signal in _signals(data):
                has_otlp = True
                yield signal, admit_json(signal, data, redactor)
        except BadRequest as error:
            first_fault, faults = first_fault or f"line {number}: {error}", faults + 1
    if faults:
        raise BadRequest(first_fault + (f"; {faults:,} lines are unreadable" if faults > 1 else ""))
    if not has_otlp:
        raise NotOtlp("no OTLP traces or logs (JSON with resourceSpans or resourceLogs)")


def _signals(data: object) -> list[Signal]:
    keys = data if isinstance(data, dict) else ()
    return [signal for key, signal in _SIGNAL_BY_KEY.items() if key in keys]


def _bounded(text: str) -> str:
    if len(text) > MAX_DOCUMENT_BYTES:
        raise TooLarge(MAX_DOCUMENT_BYTES)
    return text
