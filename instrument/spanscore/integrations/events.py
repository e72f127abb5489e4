"""A stream's events, read from bytes that are on their way to someone else."""

import json
import re
import struct
from base64 import b64decode
from collections.abc import Iterator, Sequence

_BLANK_LINES = (b"\n\n", b"\r\n\r\n", b"\r\r")
_AWS_PRELUDE = struct.Struct(">II4x")
_AWS_CHECKSUM_SIZE = 4
_AWS_EVENT_TYPE = re.compile(rb":event-type\x07(..)", re.DOTALL)


def cut_after_events(chunk: bytes) -> Sequence[bytes]:
    """The same bytes, in pieces that each end at most one event."""
    if chunk.find(b"\n\n") == len(chunk) - 2:
        return (chunk,)
    blank_line = b"\r\n\r\n" if b"\r" in chunk else b"\n\n"
    *events, rest = chunk.split(blank_line)
    return [event + blank_line for event in events] + ([rest] if rest else [])


def take_events(buffer: bytearray) -> Iterator[bytes]:
    """Removes the whole server-sent events from a buffer, and yields the data of each."""
    end = max((at + len(blank) for blank in _BLANK_LINES if (at := buffer.rfind(blank)) >= 0), default=0)
    lines = bytes(buffer[:end]).splitlines()
    del buffer[:end]
    data: list[bytes] = []
    for line in lines:
        if line.startswith(b"data:"):
            data.append(line[5:].strip())
        elif data and not line:
            yield b"\n".join(data)
            data.clear()


def take_lines(buffer: bytearray) -> Iterator[bytes]:
    """The same for Ollama, which sends a line of JSON for each event."""
    end = buffer.rfind(b"\n") + 1
    lines = bytes(buffer[:end]).splitlines()
    del buffer[:end]
    return filter(None, lines)


def take_aws_events(buffer: bytearray) -> Iterator[bytes]:
    """The same for Bedrock's binary frames. A model's own event is in base64, and a header names one of Converse."""
    while len(buffer) >= _AWS_PRELUDE.size:
        size, headers_size = _AWS_PRELUDE.unpack_from(buffer)
        if size > len(buffer):
            return
        headers = bytes(buffer[_AWS_PRELUDE.size : _AWS_PRELUDE.size + headers_size])
        payload = json.loads(buffer[_AWS_PRELUDE.size + headers_size : size - _AWS_CHECKSUM_SIZE])
        del buffer[:size]
        if "bytes" in payload:
            yield b64decode(payload["bytes"])
        else:
            named = _AWS_EVENT_TYPE.search(headers)
            kind = headers[named.end() :][: int.from_bytes(named[1])].decode() if named else "error"
            yield json.dumps({kind: payload}).encode()
