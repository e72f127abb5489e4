"""Turns labelled answers into readings, exactly as the product lays them out, with a label for each statement."""

import gzip
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any

from spanscore_collector.case import Case, Chunk, Retrieval
from spanscore_scorer.grounding.evidence import by_turn
from spanscore_scorer.grounding.inquiry import Inquiry, Reading, Session
from written import Edit, Example

Span = tuple[int, int]


@dataclass(frozen=True)
class Label:
    wrong: bool | None
    words: Span | None = None
    """The wrong part of the statement's text, where that is known."""


@dataclass
class Lesson:
    reading: Reading
    labels: list[Label]
    turn: int = 0


def part_of(group: object) -> str:
    """Rows about one document or task stay together."""
    draw = blake2b(str(group).encode(), digest_size=2).digest()[0] / 256
    return "train" if draw < 0.55 else "choose" if draw < 0.68 else "test"


def read_rows(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as lines:
        return [json.loads(line) for line in lines]


def from_example(example: Example, edits: Sequence[Edit]) -> Iterator[Lesson]:
    """The example with these edits made, which must not overlap."""
    session = Session()
    for index, (_, turn, evidence) in enumerate(by_turn(example.case)):
        session.add_turn(evidence.added)
        answer, spans = turn.output or "", []
        for edit in sorted((edit for edit in edits if edit.turn == index), key=lambda edit: edit.start):
            start = edit.start + len(answer) - len(turn.output or "")
            answer = answer[:start] + edit.text + answer[start + edit.end - edit.start :]
            spans.append(_changed(start, (turn.output or "")[edit.start : edit.end], edit.text))
        yield from _lessons(session, answer, spans, index)


def _changed(start: int, old: str, new: str) -> Span:
    """Where the new text differs from the old, in whole words."""
    was, now = re.findall(r"\s*\S+", old), re.findall(r"\s*\S+", new)
    while was and len(now) > 1 and was[0] == now[0]:
        start += len(now.pop(0))
        was.pop(0)
    while was and len(now) > 1 and was[-1] == now[-1]:
        del was[-1], now[-1]
    return start, start + len("".join(now))


def _lessons(session: Session, answer: str, spans: Sequence[Span], turn: int = 0) -> Iterator[Lesson]:
    inquiries = session.inquire(answer)
    labels = dict.fromkeys(inquiries, Label(False))
    for start, end in spans:
        shared = {
            each: min(each.statement.sentence.end, end) - max(each.statement.sentence.start, start)
            for each in inquiries
        }
        for inquiry, length in shared.items():
            if length > 12 or length == max(shared.values()) >= 0:
                first = max(inquiry.statement.sentence.start, start)
                labels[inquiry] = Label(True, _place_of(answer[first : first + length], inquiry))
    for reading in session.readings(inquiries):
        yield Lesson(reading, [labels[inquiry] for inquiry in reading.inquiries], turn)


def _place_of(words: str, inquiry: Inquiry) -> Span | None:
    words = re.sub(r"[*`]", "", words).strip()
    start = inquiry.statement.text.find(words)
    return (start, start + len(words)) if words and start >= 0 else None


def case_of(row: dict[str, Any]) -> Case:
    chunks = tuple(map(Chunk, row["retrieval_context"]))
    return Case(id=str(row["id"]), input=row["input"], output=row["output"], retrievals=(Retrieval(chunks),))


def from_row(row: dict[str, Any]) -> list[Lesson]:
    """Where it is not known which statement of a wrong answer is wrong, their labels are None."""
    session = Session()
    session.add_turn(next(by_turn(case_of(row)))[2].added)
    spans = [(span["start"], span["end"]) for span in row.get("spans") or ()]
    lessons = list(_lessons(session, row["output"], spans))
    if row["faithful"] or spans:
        return lessons
    return [Lesson(lesson.reading, [Label(None)] * len(lesson.labels)) for lesson in lessons]
