"""The text in what an application streamed to its client: server-sent events, JSON lines, or a list of events."""

import re
from itertools import islice
from typing import Any

from spanscore.capture.streamed_text import is_cumulative
from spanscore_collector.dialects.values import as_dict, as_list, first_of, parse

_SSE_START = re.compile(r"(?:(?:event|id|retry)?:.*\r?\n+)*+data:.*\r?\n")
_EVENT_END = re.compile(r"\r?\n\r?\n")
_DATA = re.compile(r"^data: ?(.*?)\r?$", re.M)
_NAME = re.compile(r"^event: ?(.*?)\r?$", re.M)
_NOT_ANSWER = re.compile(
    r"tool|reason|think|thought|status|progress|source|citation|meta|usage|error|(?<![a-z])(ping|start|end|done|stop|finish)",
    re.I,
)
_MOST_FIELDS = 16
_TEXT_KEYS = ("delta", "token", "text", "content", "chunk", "answer", "response", "message", "data", "raw_data", "v")


def events_in(text: str, reply: str | None) -> list[Any] | None:
    """None for text that is not such a stream. `reply` is the model's last."""
    if text.startswith("{") and "}\n{" in text:
        lines = [parse(line) for line in text.split("\n") if line.strip()]
        are_objects = all(isinstance(line, dict) for line in lines[:-1])  # the last may be cut
        return lines if are_objects and not _are_records(lines, reply) else None
    if text.startswith(("data:", "event:", "id:", "retry:", ":")) and _SSE_START.match(text):
        return [
            {"event": "".join(_NAME.findall(block)), "data": "\n".join(lines)}
            for block in _EVENT_END.split(text)
            if (lines := _DATA.findall(block))
        ]
    return None


def text_of(events: list[Any], reply: str | None) -> str | None:
    """Some streams end with the whole text, or give all of it so far in each event. `reply` is the model's last."""
    pieces = _pieces(events)
    if len(pieces) > 1 and (pieces[-1] in (reply, "".join(pieces[:-1])) or is_cumulative(pieces)):
        return pieces[-1]
    return "".join(pieces) or None


def is_stream(items: list[Any], reply: str | None) -> bool:
    """Whether a list holds the pieces of one text rather than separate records."""
    pieces = _pieces(items)
    loose_ends = sum(piece.startswith(" ") or piece.endswith(" ") for piece in pieces)
    return len(pieces) > 1 and (loose_ends * 3 >= len(pieces) or "".join(pieces) == reply)


def _are_records(lines: list[Any], reply: str | None) -> bool:
    """Whether JSON lines are the answer itself: none holds text or names its kind, and no field spells the reply."""
    objects = list(map(as_dict, lines))
    if _pieces(objects) or any(_is_news(one) for one in objects):
        return False
    return all("".join(str(one.get(key, "")) for one in objects) != reply for key in islice(objects[0], _MOST_FIELDS))


def _is_news(event: dict[str, Any]) -> bool:
    return bool(_NOT_ANSWER.search(str(event.get("event") or event.get("type") or "")))


def _pieces(events: list[Any]) -> list[str]:
    """The text of each event that is part of the answer, rather than news of a tool, sources or the stream's end."""
    return [piece for event in events if (piece := _piece(event)) and piece != "[DONE]"]


def _piece(event: Any, depth: int = 4) -> str | None:
    if isinstance(event, str):
        return event
    event = as_dict(event)
    if not depth or _is_news(event):
        return None
    if choices := as_list(event.get("choices")):
        return _piece(choices[0], depth - 1)
    inner = first_of(event, *_TEXT_KEYS)
    if "data" in event and isinstance(inner, str):
        parsed = parse(inner, scalars=inner.startswith('"'))
        inner = parsed if isinstance(parsed, str | dict) else inner
    return _piece(inner, depth - 1)
