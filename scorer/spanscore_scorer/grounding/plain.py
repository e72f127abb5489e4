"""Claims that are so plainly in the evidence that the checker need not read them."""

import re

from spanscore_scorer.grounding.index.evidence_index import EvidenceIndex
from spanscore_scorer.grounding.index.pieces import NAMES_UNIT, Piece
from spanscore_scorer.grounding.inquiry import Inquiry
from spanscore_scorer.grounding.text.sentences import is_question
from spanscore_scorer.grounding.text.units import UNITS
from spanscore_scorer.grounding.text.values import Value
from spanscore_scorer.grounding.text.words import WORD, term_of, terms_in

_TOKEN = re.compile(r"[^\W_]+(?:[.,:]\d+)*|[^\s\w.,;:!\"'’()“”*#]")
_ARTICLES = frozenset(["a", "an", "the"])
_ADDRESSED = {"my": "your", "i": "you", "am": "are", "our": "your"}
# Any other function word could turn a record's fields into something that they do not say: "not", "from", "only".
_LINK = re.compile("an?|the|your|its?|is|are|was|were|has|have|been|s|of|in|with|and", re.I)


def is_plain(inquiry: Inquiry, index: EvidenceIndex) -> bool:
    if not inquiry.best or inquiry.statement.headings:
        return False
    return any(_repeats(inquiry, piece) for piece in inquiry.best[:3]) or _reads_out(inquiry, index)


def _repeats(inquiry: Inquiry, piece: Piece) -> bool:
    """It is a whole sentence of the evidence, or of the user's, word for word."""
    texts = [text for _, text in piece.fields if isinstance(text, str) and text.count(" ") > 2] or [piece.text]
    is_users = piece.passage.source == "user"
    said = _tokens(inquiry.statement.sentence.text)
    return (
        len(said) > 2
        and not any(each.successor for each in piece.lineage)
        and any(
            said == [_ADDRESSED.get(token, token) if is_users else token for token in _tokens(text)]
            and not is_question(text)
            for text in texts
        )
    )


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text.lower()) if token not in _ARTICLES]


def _reads_out(inquiry: Inquiry, index: EvidenceIndex) -> bool:
    """It gives whole values of fields of the one record that it can be about, with no word that is not there."""
    piece, values = inquiry.best[0], [value for value, _ in inquiry.figures]
    lineage = list(piece.lineage)
    if (
        piece.passage.source != "tool_result"
        or any(each.rows or each.successor for each in lineage)
        or sum(not value.is_identifier for value in values) > 1
    ):
        return False
    words = [
        word[0]
        for word in WORD.finditer(inquiry.statement.text)
        if not any(value.start <= word.start() < value.end for value in values)
    ]
    if any(not term_of(word) and not _LINK.fullmatch(word) for word in words):
        return False
    terms = set(filter(None, map(term_of, words)))
    given = [key for value in values if (key := _key_of(value, piece, terms)) is not None]
    said = {key: own for key, field in piece.fields if (own := _terms_of_value(field)) and own <= terms}
    explained = set(terms_in(" ".join([piece.passage.name or "", *given, *said]))).union(*said.values())
    holders = (each for term in terms_in(" ".join([*given, *said])) for each in index.holders.get(term, [])[-3:])
    is_only_record = all(each in lineage or not each.fields for each in holders)
    return (
        is_only_record and len(given) == len(values) and bool(given or said) and len(said) <= 1 and terms <= explained
    )


def _terms_of_value(field: object) -> set[str]:
    """Of a field that is only words, none of which negates."""
    words = WORD.findall(field) if isinstance(field, str) and not any(map(str.isdigit, field)) else []
    terms = [term for word in words if (term := term_of(word))]
    return set(terms) if len(terms) == len(words) else set()


def _key_of(value: Value, piece: Piece, terms: set[str]) -> str | None:
    """Of the field that has the value, if the claim names that field in full and leaves no doubt about its unit."""
    fields = dict(piece.fields)
    may_have_other_unit = value.unit and any(NAMES_UNIT.search(key) for key in fields)
    for other in piece.values:
        if other.key and value.readings[0] in other.readings and not str(fields.get(other.key)).startswith("-"):
            is_named = value.is_identifier or {term for term in terms_in(other.key) if term not in UNITS} <= terms
            if is_named and (other.unit == value.unit or not (other.unit or may_have_other_unit)):
                return other.key
    return None
