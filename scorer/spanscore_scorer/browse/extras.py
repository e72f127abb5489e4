"""What a model call held besides text and tools: media and reasoning. No case keeps them, but a reviewer needs them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from spanscore_collector.dialects.parts import is_media
from spanscore_collector.dialects.step import Step

SOME_MEDIUM = "image or file"

_FLATTENED_PROMPTS = ("llm.input_messages.", "gen_ai.prompt.")
_FLATTENED_REPLIES = ("llm.output_messages.", "gen_ai.completion.")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
_KIND = re.compile("image|audio|video|pdf")
_MOST_DEPTH = 10


class Extras(NamedTuple):
    asked: str = SOME_MEDIUM
    """The kinds of media in the prompt, for the messages that have some."""
    answered: tuple[str, ...] = ()
    reasoning: str | None = None
    """Empty if the provider did not disclose it."""


def extras_of(step: Step) -> Extras:
    prompt = [step.data("prompt") or step.input(), *map(step.items, _FLATTENED_PROMPTS)]
    reply = list(_parts([step.data("reply") or step.output(), *map(step.items, _FLATTENED_REPLIES)]))
    asked = dict.fromkeys(_kind(part) for part in _parts(prompt) if _holds_media(part))
    answered = dict.fromkeys(_kind(part) for part in reply if _holds_media(part))
    thoughts = dict.fromkeys(thought for part in reply if (thought := _thought(part)) is not None)
    reasoning = "\n\n".join(filter(None, thoughts)) if thoughts else None
    return Extras(", ".join(asked) or SOME_MEDIUM, tuple(answered), reasoning)


def _parts(data: Any, depth: int = _MOST_DEPTH) -> Iterator[dict[str, Any]]:
    """Every object that may be a message or one of its parts: not those in a tool's arguments or result."""
    if isinstance(data, dict):
        yield data
        data = [] if _holds_media(data) else [inner for key, inner in data.items() if not _is_payload(key)]
    for inner in data if isinstance(data, list) and depth else ():
        yield from _parts(inner, depth - 1)


def _is_payload(key: str) -> bool:
    return "usage" in key or key in ("arguments", "args", "tool_calls", "tools", "response", "result", "parsed")


def _holds_media(part: dict[str, Any]) -> bool:
    """A response has keys such as `audio` even when they are empty."""
    return is_media({key: value for key, value in part.items() if isinstance(value, dict) or key == "type"})


def _kind(part: dict[str, Any]) -> str:
    """By its labels, such as its type or MIME type."""
    layers = [part, *(inner for inner in part.values() if isinstance(inner, dict))]
    labels = (f"{key} {str(value)[:30]}" for layer in layers for key, value in layer.items() if value)
    return found[0] if (found := _KIND.search(" ".join(labels).lower())) else "file"


def _thought(part: dict[str, Any]) -> str | None:
    if part.get("type") in _THOUGHTS or part.get("thought") is True:
        said = next((part[key] for key in ("content", "thinking", "text", "reasoning", "summary") if part.get(key)), "")
    elif not isinstance(said := part.get("reasoning_content") or ("role" in part and part.get("reasoning")), str):
        return None
    return said if isinstance(said, str) else "\n".join(str(one["text"]) for one in _parts(said) if "text" in one)
