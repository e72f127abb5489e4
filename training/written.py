"""Reads the model-written examples in written/. Its README has their format."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from spanscore_collector.case import Case, Chunk, Passage, Retrieval, ToolCall, conversation

FOLDER = Path(__file__).with_name("written")

_PART = re.compile(r"^@(system|user|doc|call|result|assistant)\b ?", re.M)
_ALTERNATIVE = re.compile(r"\[\[(?!\[)((?:(?!\[\[).)*?)=>((?:(?!\[\[).)*?)\]\](?!\])", re.S)


@dataclass(frozen=True)
class Edit:
    """What turns a right answer into a wrong one."""

    turn: int
    start: int
    end: int
    text: str


@dataclass
class Example:
    case: Case
    """Right throughout."""
    edits: list[Edit]


def read_examples(pattern: str = "*") -> Iterator[Example]:
    for path in sorted(FOLDER.glob(f"{pattern}.txt")):
        for number, text in enumerate(re.split(r"^@case.*\n", path.read_text("utf-8"), flags=re.M)[1:], 1):
            yield _example(f"{path.stem}:{number}", text)


def _example(name: str, text: str) -> Example:
    parts = _PART.split(text)[1:]
    turns: list[Case] = []
    edits: list[Edit] = []
    instructions: list[Passage] = []
    said, documents, calls = [], [], []
    for kind, body in zip(parts[::2], map(str.strip, parts[1::2]), strict=True):
        if kind == "system":
            instructions.append(Passage("system", body))
        elif kind == "user":
            said.append(body)
        elif kind == "doc":
            documents.append(Chunk(body))
        elif kind == "call":
            tool, _, arguments = body.partition(" ")
            calls.append(ToolCall(tool, _data(arguments), ""))
        elif kind == "result":
            asked = calls.pop() if calls and calls[-1].result == "" else ToolCall("tool", {})
            failed = body.startswith("Error")
            calls.append(ToolCall(asked.name, asked.arguments, body, failed, body if failed else None))
        else:
            answer = _right_answer(body, len(turns), edits)
            retrievals = (Retrieval(tuple(documents)),) if documents else ()
            turn = Case(
                id=name,
                input="\n".join(said),
                output=answer,
                retrievals=retrievals,
                tools_called=tuple(calls),
                instructions=tuple(instructions),
            )
            turns.append(turn)
            said, documents, calls = [], [], []
    return Example(turns[0] if len(turns) == 1 else conversation(name, turns), edits)


def _data(text: str) -> object:
    try:
        return json.loads(text or "{}")
    except ValueError:
        return text


def _right_answer(marked: str, turn: int, edits: list[Edit]) -> str:
    answer, *rest = _ALTERNATIVE.split(marked)
    for right, wrong, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if right != wrong:
            edits.append(Edit(turn, len(answer), len(answer) + len(right), wrong))
        answer += right + after
    return answer
