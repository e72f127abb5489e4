"""The messages of a long trace, whose calls each repeat the history. Each is read once if possible, and kept once."""

from collections import deque
from collections.abc import Callable

from msgspec import DecodeError, json

from spanscore.redaction.redactor import WITHHELD
from spanscore_collector.dialects.messages import read_messages
from spanscore_collector.dialects.parts import Message

Read = Callable[[], list[Message]]

_AGENTS_AT_ONCE = 8
_MESSAGE_BYTES = 256
_REFERENCE_BYTES = 8


class Histories:
    def __init__(self) -> None:
        self.size = 0
        """About how much memory the messages take."""
        self._by_content: dict[bytes, Message] = {}
        self._kept: set[int] = set()
        self._exchanges: dict[str, tuple[list[Message], list[Message]]] = {}
        self._latest: deque[tuple[str, list[Message]]] = deque(maxlen=_AGENTS_AT_ONCE)

    def exchange(self, span_id: str, prompt: Read, reply: Read) -> tuple[list[Message], list[Message]]:
        """The prompt and the reply of a model's span."""
        if (known := self._exchanges.get(span_id)) is None:
            known = self._exchanges[span_id] = self._shared(prompt()), self._shared(reply())
            self.size += _REFERENCE_BYTES * sum(map(len, known))
        return known

    def read_list(self, text: object) -> list[Message] | None:
        """The messages of a whole JSON list, else None. Of one that continues an earlier list only the end is read."""
        if type(text) is not str or not text.startswith("[") or WITHHELD in text:
            return None
        earlier = next((one for one in self._latest if text.startswith(one[0])), None)
        try:
            items = json.decode("[" + text[len(earlier[0]) :] if earlier else text)
        except (DecodeError, RecursionError, UnicodeError):
            return None
        if not items or type(items[0]) is not dict:
            return None
        messages = self._shared(read_messages(items, "user"))
        if earlier:
            self._latest.remove(earlier)
            messages = earlier[1] + messages
        self._latest.appendleft((text.rstrip()[:-1].rstrip() + ",", messages))
        return list(messages)

    def _shared(self, messages: list[Message]) -> list[Message]:
        kept = self._kept
        return [message if id(message) in kept else self._first_like(message) for message in messages]

    def _first_like(self, message: Message) -> Message:
        content = json.encode(message)
        first = self._by_content.setdefault(content, message)
        if first is message:
            self._kept.add(id(message))
            self.size += _MESSAGE_BYTES + len(content)
        return first
