"""Splits server-sent events as they pass, without holding any of them back."""

import re
from collections.abc import Iterator

_BLANK_LINE = re.compile(rb"\n\n|\r\n\r\n|\r\r")
_LONGEST_STRADDLE = 3


class EventSplitter:
    def __init__(self) -> None:
        self._unfinished = bytearray()

    def split(self, chunk: bytes) -> Iterator[tuple[bytes, bytes | None]]:
        """Cuts a chunk after each event. Yields each piece with the data of the event that it ends, if any."""
        tail = self._unfinished[-_LONGEST_STRADDLE:]
        start = 0
        for blank_line in _BLANK_LINE.finditer(tail + chunk if tail else chunk):
            end = blank_line.end() - len(tail)
            piece = event = chunk[start:end]
            start = end
            if self._unfinished:
                event = bytes(self._unfinished + piece)
                self._unfinished.clear()
            yield piece, b"\n".join([line[5:] for line in event.splitlines() if line.startswith(b"data:")]).strip()
        if rest := chunk[start:]:
            self._unfinished += rest
            yield rest, None
