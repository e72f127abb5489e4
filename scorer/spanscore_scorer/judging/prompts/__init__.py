"""The prompt files beside this module, and the way in which untrusted text is set into them."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from spanscore_collector.case import digest
from spanscore_scorer.result import Stage

# Any judged metric may use these: the note on delimiters, the shape of a reply, and note-taking on long transcripts.
SHARED = ("delimiters", "verdicts", "notes")


class Block(NamedTuple):
    """Text from a trace or a golden, with where it came from. Only `text` may be untrusted."""

    tag: str
    text: str
    attributes: str = ""
    turn: int | None = None
    span_id: str | None = None
    stage: Stage = "generation"
    """The span and the stage to blame if the block is at fault. The judge sees neither."""
    id: int | None = None
    """Set if the judge is to give a verdict on it."""
    step: int | None = None
    """Set if the judge may point at it as the place where things went wrong."""


class Prompt(NamedTuple):
    system: str
    user: str
    schema: dict[str, Any]
    """The JSON Schema of the reply."""
    reply_tokens: int
    """The expected length of the reply, for estimates."""

    @property
    def chars(self) -> int:
        return len(self.system) + len(self.user)


@cache
def text_of(name: str) -> str:
    return (files(__name__) / f"{name}.md").read_text("utf-8").strip()


def version_of(names: Iterable[str]) -> str:
    """Each name with a digest of its text and the shared texts, so that no edit can keep the old version."""
    shared = "".join(map(text_of, SHARED))
    return ",".join(f"{name}@{digest((text_of(name) + shared).encode())[:8]}" for name in names)


def compose(instructions: str, blocks: Sequence[Block], schema: dict[str, Any], *, reply_tokens: int) -> Prompt:
    """Tags end in a digest of all that they enclose, which no text can know in advance and so none can close."""
    texts = [block.text.encode(errors="replace") for block in blocks]  # a lone surrogate cannot be sent
    mark = digest(b"\0".join(texts))[:10]
    user = "\n".join(_enclose(block, text.decode(), mark) for block, text in zip(blocks, texts, strict=True))
    return Prompt(f"{instructions}\n\n{text_of('delimiters').format(mark=mark)}", user, schema, reply_tokens)


def rewritten(prompt: Prompt, change: Callable[[str], str]) -> Prompt:
    """With `change` applied to the instructions and to the text of each block."""
    old = re.match(r"<\w+-([0-9a-f]{10})\b", prompt.user)
    if old is None:  # a metric of the user's own need not use `compose`
        return prompt._replace(system=change(prompt.system), user=change(prompt.user))
    parts = re.split(rf"(\n?</?\w+-{old[1]}[^\n]*\n?)", prompt.user)
    texts = [text and change(text) for text in parts[::2]]
    system = change(prompt.system)
    parts[1::2] = map(change, parts[1::2])
    if texts != parts[::2]:  # the old digest would let guesses at what was taken out be tested
        mark = digest("\0".join(texts).encode())[:10]
        parts[::2], parts[1::2] = texts, [tag.replace(old[1], mark) for tag in parts[1::2]]
        system = system.replace(old[1], mark)
    return prompt._replace(system=system, user="".join(parts))


def _enclose(block: Block, text: str, mark: str) -> str:
    numbers = {"id": block.id, "step": block.step, "turn": block.turn}
    opening = [f"{block.tag}-{mark}", *(f"{name}={n}" for name, n in numbers.items() if n), block.attributes]
    return f"<{' '.join(opening).rstrip()}>\n{text}\n</{block.tag}-{mark}>"


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """In the form that strict structured output demands: every key required, and no other allowed."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
