"""Follows an unsupported claim back through what a trace's models wrote, to the call in which it first appears."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from spanscore_collector.case import Case
from spanscore_scorer.grounding.text.sentences import is_question, split_sentences
from spanscore_scorer.grounding.text.values import find_values
from spanscore_scorer.grounding.text.words import terms_in

_MOST_CLAIMS = 8
_NEGATION = re.compile(r"\b(?:not|no|never|cannot|without)\b|n['’]t\b", re.I)
_ERRAND = re.compile(
    r"\W*(?:please|let me|let['’]s|I['’]ll|I will|I need to)?\s*"
    r"(?:check|find|look|search|verify|confirm|determine|ask)\s|.*\bwhether\b",
    re.I,
)


class _Said(NamedTuple):
    terms: frozenset[str]
    values: frozenset[str]
    is_negated: bool


def blamed_spans(turn: Case, claims: Sequence[tuple[str, str | None]]) -> list[str | None]:
    """For each claim and its nearest evidence, the calls that wrote it, the first of them first; then the answer's."""
    drafts = [(draft.span_id, _statements(draft.text)) for draft in turn.drafts]
    spans: list[str | None] = []
    for text, evidence in claims[:_MOST_CLAIMS] if drafts else ():
        claim, known = _read(text), _read(evidence or "")
        known = known._replace(terms=known.terms | set(terms_in(turn.input or "")))
        spans += [span_id for span_id, sentences in drafts if _repeats(claim, known, sentences)]
    # If the last model wrote something else than the answer, what no model wrote came from the application.
    was_changed = any(draft.span_id == turn.writer_span_id for draft in turn.drafts)
    return [*spans, (turn.output_span_id or turn.root_span_id) if was_changed else turn.answer_span_id]


def _statements(text: str) -> list[_Said]:
    sentences = (sentence.text for sentence in split_sentences(text))
    return [_read(one) for one in sentences if not (is_question(one) or _ERRAND.match(one))]


def _read(text: str) -> _Said:
    values = list(find_values(text))
    in_values = {term for value in values for term in terms_in(value.text)}
    # An id is often added to a claim that is passed on, and does not make it another.
    keys = (key for value in values if not (value.is_small_count or value.is_identifier) for key in value.readings[:1])
    return _Said(frozenset(terms_in(text)) - in_values, frozenset(keys), bool(_NEGATION.search(text)))


def _repeats(claim: _Said, known: _Said, sentences: Sequence[_Said]) -> bool:
    """Whether the sentence that is most like the claim has what the claim adds to the evidence."""
    values, added = claim.values - known.values, claim.terms - known.terms
    nearest = max(sentences, key=lambda one: (len(one.terms & claim.terms), len(one.values & values)), default=None)
    if nearest is None or not (shared := nearest.terms & claim.terms):
        return False
    if values:
        return values <= nearest.values
    is_alike = 2 * len(shared) >= min(len(claim.terms), len(nearest.terms))
    # A paraphrase keeps only some of the words, but among them some that no evidence gave it.
    has_addition = len(shared & added) >= min(len(added), 1) and len(shared) >= min(len(claim.terms), 2)
    return is_alike and has_addition and claim.is_negated == nearest.is_negated and claim.values <= nearest.values
