"""Finds the statements in an answer that can be true or false."""

import re

from spanscore_scorer.grounding.sentences import Sentence, is_question, split_sentences

_COURTESY = re.compile(
    r"^\W*(?:hi|hello|thanks|thank you|you're welcome|sorry|i'm sorry|please|let me|if you|i (?:can't|cannot|couldn't))\b",
    re.I,
)


def split_claims(answer: str) -> list[Sentence]:
    """The answer's sentences and clauses, without greetings, questions, offers and refusals."""
    return [
        found for found in split_sentences(answer) if not is_question(found.text) and not _COURTESY.match(found.text)
    ]
