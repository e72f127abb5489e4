"""Cuts text into sentences, keeping their places."""

import re
from collections.abc import Iterator

from msgspec import Struct
from sentencex import get_sentence_boundaries

# Lines are read in bounded pieces, cut after a sentence where there is one, so that time stays linear.
_PIECE = re.compile(r"[^\n]{1,1500}(?=\n|\Z)|[^\n]{1,1500}[.!?](?=\s)|[^\n]{1,1500}(?=\s)|[^\n]{1,1500}")
_LIST_MARK = re.compile(r"\s*(?:[-*•+>]\s+|#{1,6}\s+|\(?\d{1,2}[.)]\s+|(?:\*\*)?step \d+[:.](?:\*\*)?\s*)*", re.I)
_INNER_STOP = re.compile(r"[.!?。！？].*\w")
_ORDINAL_STOP = re.compile(r"(?<=\d)\.(?= (?:J[aä]n|Feb|Mär|Apr|Ma[ij]\b|Ju[nl]i|Aug|Sep|Okt|Nov|Dez))")  # 14. März
_SURROGATE = re.compile("[\ud800-\udfff]")
_QUESTION = re.compile(
    r"[?？][!*_)\s]{0,4}$|^(?:(?:how|what|why|where|which|who)\b[^,.]*$|"
    r"(?:is|are|was|were|does|did|can|could|will|would|should|has)\s+(?:i|you|we|it|my|the|there|this|that)\b[^.]*$|"
    r"(?:do|have)\s+(?:i|you|we)\b[^.]*$)",
    re.I,
)


class Sentence(Struct, frozen=True, gc=False):
    text: str
    start: int
    end: int
    """`text` is `whole[start:end]`."""


def split_sentences(text: str) -> Iterator[Sentence]:
    """A line break always ends a sentence. Bullets and list numbers are left out."""
    for piece in _PIECE.finditer(text):
        mark = _LIST_MARK.match(text, *piece.span())
        offset = mark.end() if mark else piece.start()
        for start, end in _boundaries(text[offset : piece.end()]):
            raw = text[offset + start : offset + end]
            if stripped := raw.strip():
                begin = offset + start + len(raw) - len(raw.lstrip())
                yield Sentence(stripped, begin, begin + len(stripped))


def _boundaries(line: str) -> list[tuple[int, int]]:
    if not _INNER_STOP.search(line):
        return [(0, len(line))]
    found = get_sentence_boundaries("en", _SURROGATE.sub("\ufffd", _ORDINAL_STOP.sub(" ", line)))
    return [(boundary["start_index"], boundary["end_index"]) for boundary in found]


def is_question(sentence: str) -> bool:
    """Also true for most questions typed without a question mark."""
    return _QUESTION.search(sentence) is not None
