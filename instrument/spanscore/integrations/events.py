"""A stream's events, read from bytes that are on their way to someone else."""

import json
import struct
from base64 import b64decode
from collections.abc import Iterator, Sequence

_BLANK_LINES = (b"\n\n", b"\r\n\r\n", b"\r\r")
_AWS_PRELUDE = struct.Struct(">II4x")
_AWS_CHECKSUM_SIZE = 4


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


def take_aws_events(buffer: bytearray) -> Iterator[bytes]:
    """The same for Bedrock, which sends each event in base64, inside JSON, inside a binary frame."""
    while len(buffer) >= _AWS_PRELUDE.size:
        size, headers_size = _AWS_PRELUDE.unpack_from(buffer)
        if size > len(buffer):
            return
        payload = json.loads(buffer[_AWS_PRELUDE.size + headers_size : size - _AWS_CHECKSUM_SIZE])
        del buffer[:size]
        yield b64decode(payload["bytes"]) if "bytes" in payload else json.dumps({"error": payload}).encode()
