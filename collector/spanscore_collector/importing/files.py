"""Reads the requests in a file one at a time, so that a file of many needs no more memory than its largest.

JSON may be UTF-8, or UTF-16 with a byte order mark. A file that is named is read whatever its suffix.
"""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from spanscore.errors import SpanscoreError
from spanscore_collector.importing.exports import Export, tables, tempo
from spanscore_collector.otlp.admission import Admission, Piece
from spanscore_collector.otlp.decode import BadRequest
from spanscore_collector.otlp.json_text import load_json, load_record, signals_in
from spanscore_collector.otlp.limits import MIB, TooLarge
from spanscore_collector.otlp.signals import LOGS, TRACES

MAX_DOCUMENT_BYTES = 256 * MIB
"""Of one request in a file. A file may hold any number of them."""

_PROTOBUF_SUFFIXES = (".pb", ".binpb", ".protobuf")
_LINES_SUFFIXES = (".jsonl", ".ndjson")
_OLD_NAMES = tuple(f'"{name}"'.encode() for name in tempo.OLD_NAMES)
_NOT_TRACES = "no OTLP traces or logs, and no export of Jaeger, Tempo, Langfuse or Phoenix"
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"\w')
_RESOURCE_TAG = b"\n"  # field 1, length-delimited: how every resource in a protobuf request begins


class NotOtlp(SpanscoreError):
    """The file is some other kind of data, as opposed to damaged OTLP."""


def has_otlp_suffix(path: Path) -> bool:
    return _plain_name(path).endswith((*_PROTOBUF_SUFFIXES, *_LINES_SUFFIXES, ".json", ".csv", ".parquet"))


def read_file(path: Path, admission: Admission) -> Iterator[Piece]:
    """Yields all that can be read before it raises BadRequest for what cannot."""
    name = _plain_name(path)
    try:
        with path.open("rb") as raw, gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw as file:
            head = file.peek(4096)
            if name.endswith(".parquet"):
                yield from _table_pieces(tables.parquet_rows(path), admission)
            elif name.endswith(".csv"):
                yield from _table_pieces(
                    tables.csv_rows(file, json.detect_encoding(head), MAX_DOCUMENT_BYTES), admission
                )
            elif name.endswith(_PROTOBUF_SUFFIXES) or not (has_otlp_suffix(path) or _looks_like_json(head)):
                signal = LOGS if Path(name).stem.rpartition(".")[2] == "logs" else TRACES
                for body in _protobuf_requests(file):
                    yield from admission.from_protobuf(signal, body)
            else:
                lines = _utf8_lines(file, json.detect_encoding(head))
                yield from _json_pieces(lines, admission, by_line=name.endswith(_LINES_SUFFIXES))
    except (OSError, EOFError, zlib.error) as error:
        raise BadRequest(f"cannot be read ({getattr(error, 'strerror', None) or error})") from error


def _plain_name(path: Path) -> str:
    return path.name.lower().removesuffix(".gz")


def _looks_like_json(head: bytes) -> bool:
    return _JSON_START.match(head.decode(json.detect_encoding(head), "replace")) is not None


def _table_pieces(rows: Iterator[tuple[Any, int]], admission: Admission) -> Iterator[Piece]:
    export = Export(admission)
    for row, size in rows:
        yield from export.pieces(row, size)
        if not export.is_known:
            break  # every row has the same columns
    if not export.is_known:
        raise NotOtlp(_NOT_TRACES)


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
    _check_size(size)
    data = file.read(size)
    if len(data) < size:
        raise BadRequest("not OTLP protobuf, or cut short")
    return data


def _utf8_lines(file: Any, encoding: str) -> Iterator[bytes]:
    if encoding == "utf-8":
        yield from iter(partial(file.readline, MAX_DOCUMENT_BYTES + 1), b"")
        return
    with io.TextIOWrapper(file, encoding, errors="replace") as text:
        yield from map(str.encode, iter(partial(text.readline, MAX_DOCUMENT_BYTES + 1), ""))


def _json_pieces(lines: Iterator[bytes], admission: Admission, *, by_line: bool) -> Iterator[Piece]:
    """Without `by_line`, the whole file is one request unless its first line is."""
    export = Export(admission)
    first_fault, faults = "", 0
    for number, text in enumerate(lines, start=1):
        if text.isspace():
            continue
        _check_size(len(text))
        try:
            data = _outline(text)
        except BadRequest as error:
            if by_line:
                first_fault, faults = first_fault or f"line {number}: {error}", faults + 1
                continue
            text = _joined(chain([b"\n" * (number - 1), text], lines))  # so that an error gives the true line
            data = _outline(text)
        by_line = True
        try:
            yield from _document_pieces(data, text, admission, export)
        except BadRequest as error:
            first_fault, faults = first_fault or f"line {number}: {error}", faults + 1
    if faults:
        raise BadRequest(first_fault + (f"; {faults:,} lines are unreadable" if faults > 1 else ""))
    if not export.is_known:
        raise NotOtlp(_NOT_TRACES)


def _outline(text: bytes) -> Any:
    """An array's items are left as text, like a request's records, since as objects they take five times the memory."""
    if text[:64].lstrip().startswith(b"["):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(text, type=list[msgspec.Raw])
    return load_json(text)


def _document_pieces(data: Any, text: bytes, admission: Admission, export: Export) -> Iterator[Piece]:
    if isinstance(data, list) and data and type(data[0]) is msgspec.Raw:
        for item in map(bytes, data):
            yield from _document_pieces(load_json(item), item, admission, export)
    elif (signals := signals_in(data)) and not any(name in text for name in _OLD_NAMES):
        export.is_known = True
        for signal in signals:
            yield from admission.from_json(signal, data, len(text))
    else:
        yield from export.pieces(load_record(msgspec.Raw(text)), len(text))  # `data` has only OTLP's own fields


def _joined(lines: Iterable[bytes]) -> bytes:
    whole = io.BytesIO()
    for line in lines:
        whole.write(line)
        _check_size(whole.tell())
    return whole.getvalue()


def _check_size(size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise TooLarge(MAX_DOCUMENT_BYTES)
