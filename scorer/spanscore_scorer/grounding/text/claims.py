"""Finds the statements in an answer that can be true or false."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from spanscore_scorer.grounding.text import non_claims
from spanscore_scorer.grounding.text.sentences import Sentence, is_question, split_sentences
from spanscore_scorer.grounding.text.tables import spell_out_rows
from spanscore_scorer.grounding.text.values import find_values

_NEW_CLAUSE = (
    r"but|and (?:i|we|you|your|it|the)|so|as|since|however|though|which|please|let me|feel free|just|don['’]t|do not"
    r"|i|we|you|your|my|it|the|is there|anything|(?:would|do|did|could|can|shall|should|may|will) (?:you|i|we)"
)
_JOINT = re.compile(
    rf"[,;:]\s+(?=(?:{_NEW_CLAUSE})\b)|;\s+|\s?[—–]\s(?=\D)|—|\s-\s(?=\D)"
    r"|\s(?=(?:because|since (?:it|the|you|your|they)|as (?:it|they)|but (?:i|it|the|your|you)|and (?:i|your))\b)",
    re.I,
)
_CONDITION = re.compile(
    r"(?:if|while|once|when|before|should you|in order to|to|for|as soon as|after|based on|according to|given"
    r"|due to)\b",
    re.I,
)
_CODE_BLOCK = re.compile(r"^```(?!json|text|markdown)\w+\n.*?(?:^```|\Z)", re.M | re.S)
_HEADING = re.compile(r"[^.!]*:[\s*_]*|\*\*[^*.]{1,40}\*\*")
_REPORTS_OUTCOME = re.compile(r"\b(?:ha(?:s|ve) been|was|were|i have|i['’]ve) (?:\w+ly |now )?\w+ed\b", re.I)
_LINE = re.compile(r"^([ \t]*)((?:[-*•+]|\d{1,2}[.)]) +)?(\S.*)", re.M)
_DECORATION = re.compile(r"\*+(?=\S)|(?<=\S)\*+|`|\[\d\d?(?:, ?\d\d?)*\]")


@dataclass(eq=False, slots=True)
class Statement:
    """A sentence of an answer, with what it must be read with."""

    sentence: Sentence
    text: str
    """Without Markdown. A row of a table has its column names."""
    previous: "Statement | None"
    headings: tuple["Statement", ...]
    """The lines that it is listed under."""
    is_claim: bool
    """False if it only greets, asks, offers, refuses or heads a list."""


def split_statements(answer: str) -> Iterator[Statement]:
    """The sentences outside code blocks."""
    prose = _CODE_BLOCK.sub(lambda block: "\n" * len(block[0]), answer)
    if prose.lstrip().startswith(("{", "[{")):
        prose = prose.replace("\\n", " \n")  # lines within a JSON string
    rows = spell_out_rows(prose)
    latest: Statement | None = None
    above: list[tuple[int, Statement]] = []
    for line in _LINE.finditer(prose):
        row = rows.get(line[0].strip())
        depth = len(line[1]) + 1 if line[2] or row is not None or line[3].startswith("|") else 0
        above = [(outer, heading) for outer, heading in above if outer < depth][-3:]
        headings, before = tuple(heading for _, heading in above), latest
        for found in split_sentences(line[0]) if row is None else [Sentence(line[3].rstrip(), len(line[1]), 0)]:
            start = line.start() + found.start
            text = _DECORATION.sub("", found.text if row is None else row).strip()
            if any(map(str.isalnum, text)):
                is_claim = bool(row) or makes_claim(found.text, is_title=line[3].startswith("#"))
                sentence = Sentence(found.text, start, start + len(found.text))
                yield (latest := Statement(sentence, text, latest, headings, is_claim))
        if latest and latest is not before:
            above.append((depth, latest))


def find_abstention(answer: str) -> Sentence | None:
    """The first sentence which says that the sources do not hold the answer."""
    return next(
        (sentence for sentence in split_sentences(answer) if non_claims.SOURCES_ARE_SILENT.search(sentence.text)), None
    )


def makes_claim(text: str, *, is_title: bool = False) -> bool:
    """Whether some part of an English sentence can be true or false, as in "Sorry, I can't, because it has shipped"."""
    if (is_title or _HEADING.fullmatch(text)) and not (_has_value(text) or _REPORTS_OUTCOME.search(text)):
        return False
    parts = [text[start:end] for start, end in _parts(text)]
    # A condition or purpose goes with what follows: "If you need more, just ask."
    return any(_asserts(part) and (part is parts[-1] or not _CONDITION.match(part)) for part in parts)


def _parts(text: str) -> Iterator[tuple[int, int]]:
    edges = [0, *(edge for joint in _JOINT.finditer(text) for edge in joint.span()), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        for preamble in (non_claims.OPENER, non_claims.ANNOUNCEMENT):
            if found := preamble.match(text, start, end):
                start = found.end()
        if any(letter.isalnum() for letter in text[start:end]):
            yield start, end


def _asserts(part: str) -> bool:
    asks = part.rstrip("*) ").endswith("?") or (is_question(part) and not part.lower().startswith("wh"))
    if asks or non_claims.ABOUT_THE_ANSWER.search(part) or non_claims.SOURCES_ARE_SILENT.search(part):
        return False
    if non_claims.POLICY.match(part):
        return True
    if non_claims.COURTESY.match(part) or non_claims.REFUSAL.match(part):
        return False
    # An offer or a request that names an amount or a date asserts it: "Please allow 5 days."
    if non_claims.OFFER_OR_REQUEST.match(part) or (
        _CONDITION.match(part) and re.search(r"\b(?:let me know|feel free)", part)
    ):
        return _has_value(part)
    return True


def _has_value(text: str) -> bool:
    """Ids and order numbers do not count, since they only name what is spoken of."""
    return any(
        value.kind in ("date", "time", "day")
        or value.unit
        or (value.kind == "id" and re.search(r"[@/+]|\d-\d", value.text))
        for value in find_values(text)
    )
