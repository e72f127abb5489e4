"""Lays out a reading as the network's input.

One run checks several statements against the evidence that they share. Each statement sees the evidence, itself and the
statements before it, and has a first token of its own, which sees only it and the evidence and gathers the verdict.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from spanscore_scorer.grounding.inquiry import Reading
from spanscore_scorer.grounding.text.claims import Statement
from spanscore_scorer.grounding.text.typography import plainly_typed

_FIRST, _LAST = 1, 2  # [CLS] and [SEP]
_LONGEST_PREMISE = 768
_LONGEST_STATEMENT = 400
_BUCKETS, _FARTHEST = 256, 512
# Code has compared ids exactly. Their last digits tell them apart, in far fewer tokens.
_ID_START = re.compile(r"(?<![\d.])\d{5,}(?=\d{4}(?<!000)\b)|(?<=[A-Za-z_])\d{2,}(?=\d{4}\b)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_OWN_TOKEN = re.compile(r"\[(?:CLS|SEP|PAD|UNK|MASK)\]")  # in someone's text it must stay text


@dataclass(slots=True)
class Encoded:
    tokens: NDArray[np.int64]
    marks: NDArray[np.int64]
    positions: NDArray[np.int64]
    sees: NDArray[np.bool_]
    """Whether the row's token may attend to the column's."""
    premise_length: int
    words: list[tuple[int, list[tuple[int, int]]]]
    """For each inquiry, where its tokens start after the premise, and their places in its text. The tokens that gather
    the verdicts come last of all."""

    @property
    def distances(self) -> NDArray[np.int64]:
        """DeBERTa's bucket for each pair of tokens: exact when they are near, and logarithmic beyond."""
        apart = np.arange(-self.positions.max(), self.positions.max() + 1)
        half = _BUCKETS // 2
        far = np.ceil(np.log(np.maximum(abs(apart), half) / half) / np.log((_FARTHEST - 1) / half) * (half - 1)) + half
        buckets = np.clip(np.where(abs(apart) <= half, apart, np.sign(apart) * far) + _BUCKETS, 0, 2 * _BUCKETS - 1)
        return np.asarray(buckets.take(self.positions[:, None] - self.positions + self.positions.max()), np.int64)


def read_tokenizer(base: Path) -> Tokenizer:
    return Tokenizer.from_file(str(base / "tokenizer.json"))


def encode(reading: Reading, tokenizer: Tokenizer) -> Encoded:
    premise = tokenizer.encode(_shortened(reading.premise), add_special_tokens=False).ids[:_LONGEST_PREMISE]
    tokens = [_FIRST, *premise, _LAST]
    start = len(tokens)
    marks = [0] * start
    inquiries = {inquiry.statement: inquiry for inquiry in reading.inquiries}
    rows: dict[Statement, slice] = {}
    offsets: dict[Statement, list[tuple[int, int]]] = {}
    for statement in reading.statements:
        found = tokenizer.encode(_shortened(statement.text), add_special_tokens=False)
        offsets[statement] = found.offsets[:_LONGEST_STATEMENT]
        rows[statement] = slice(len(tokens), len(tokens) + len(offsets[statement]) + 1)
        by_letter = np.zeros(len(statement.text) + 1, np.int64)
        for begin, end, standing in inquiries[statement].marks if statement in inquiries else ():
            by_letter[begin:end] = standing
        tokens += [*found.ids[:_LONGEST_STATEMENT], _LAST]
        marks += [*(int(by_letter[end - 1]) for _, end in offsets[statement]), 0]
    length, count = len(tokens), len(inquiries)
    sees = np.zeros((length + count, length + count), np.bool_)
    sees[:start, :length] = sees[:length, :start] = sees[length:, 1:start] = True
    for row in rows.values():
        sees[row, start : row.stop] = True
    for first, statement in enumerate(inquiries, length):
        sees[first, first] = sees[first, rows[statement]] = sees[rows[statement], first] = True
    return Encoded(
        tokens=np.array(tokens + [_FIRST] * count, np.int64),
        marks=np.array(marks + [0] * count, np.int64),
        positions=np.array([*range(length)] + [0] * count, np.int64),
        sees=sees,
        premise_length=start,
        words=[(rows[statement].start - start, offsets[statement]) for statement in inquiries],
    )


def _shortened(text: str) -> str:
    """Of the same length, so that places in it hold."""
    text = _OWN_TOKEN.sub(lambda token: token[0].lower(), _SURROGATE.sub("?", plainly_typed(text)))
    return _ID_START.sub(lambda digits: " " * len(digits[0]), text).replace("_", " ")
