"""Server-sent events, read from bytes that are on their way to someone else."""

from collections.abc import Iterator, Sequence

_BLANK_LINES = (b"\n\n", b"\r\n\r\n", b"\r\r")


def cut_after_events(chunk: bytes) -> Sequence[bytes]:
    """The same bytes, in pieces that each end at most one event."""
    if chunk.find(b"\n\n") == len(chunk) - 2:
        return (chunk,)
    blank_line = b"\r\n\r\n" if b"\r" in chunk else b"\n\n"
    *events, rest = chunk.split(blank_line)
    return [event + blank_line for event in events] + ([rest] if rest else [])


def take_events(buffer: bytearray) -> Iterator[bytes]:
    """Removes the whole events from a buffer, and yields the data of each."""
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
