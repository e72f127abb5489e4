"""Wording that is too plainly unfounded to be left to the weights."""

import re
from collections.abc import Iterator
from itertools import pairwise

from spanscore_scorer.grounding.inquiry import Finding, Inquiry
from spanscore_scorer.grounding.lexicon import FUNCTION_WORDS
from spanscore_scorer.grounding.reading import is_light, term_of
from spanscore_scorer.grounding.states import DONE, asserted_states
from spanscore_scorer.grounding.wording import Wording


def check_wording(inquiry: Inquiry, wording: Wording) -> Iterator[Finding]:
    if not inquiry.evidence.unit_count and not inquiry.repeats_user:
        yield Finding("no_evidence", "there is no evidence")
    elif _is_invented(inquiry, wording) or _only_echoes_question(inquiry, wording):
        yield Finding("wording", f"not in the evidence: {', '.join(wording.new_words[:8])}")
    elif replaced := _replaced_word(inquiry, wording):
        yield Finding("wording", f"the evidence has {replaced}, not {wording.new_words[0]}", contradicts=True)
    elif wording.new_names and (inquiry.evidence.has_tools or _is_otherwise_copied(inquiry, wording)):
        yield Finding("wording", f"{wording.new_names[0]} is not in the evidence")


def _is_invented(inquiry: Inquiry, wording: Wording) -> bool:
    """Nearly all of it is new, or what an agent says it did is. No amount of good company saves such a claim."""
    new = [
        word
        for word in inquiry.claim.words
        if word.text in wording.new_words and word.term not in inquiry.sources.topic
    ]
    least, share = (2, 0.75) if inquiry.evidence.is_small else (4, 0.8)
    if len(new) >= max(least, share * (len(inquiry.content) + len(inquiry.claim.values))):
        return True
    # A short tool result can be retold without a new thing in it, such as "a free gift".
    in_a_row = any(second.start - first.start - len(first.text) < 6 for first, second in pairwise(new))
    if inquiry.evidence.is_small and inquiry.evidence.has_tools and (in_a_row or len(new) > 2):
        return True
    acts = [act for act in asserted_states(inquiry.claim) if act.state == DONE and not act.negated]
    return inquiry.evidence.has_tools and any(sum(0 < word.start - act.start < 30 for word in new) > 1 for act in acts)


def _only_echoes_question(inquiry: Inquiry, wording: Wording) -> bool:
    """It affirms what was asked, of which the evidence says nothing."""
    asked = inquiry.sources.topic.intersection(term_of(word.lower()) for word in wording.new_words)
    if not asked or inquiry.claim.values or inquiry.claim.negative_clauses or inquiry.is_attributed:
        return False
    if re.match(r"yes\b", inquiry.claim.text, re.I):
        return len(wording.new_words) > len(inquiry.content) / 2
    return len(asked) > 1 and len(wording.new_words) == len(inquiry.content)


def _replaced_word(inquiry: Inquiry, wording: Wording) -> str | None:
    """The word that a short tool result has where the claim has its one new word: "desk lamp" for "floor lamp"."""
    evidence = inquiry.evidence
    if len(wording.new_words) != 1 or not (evidence.has_tools and evidence.is_small):
        return None
    following = re.search(rf"\b{re.escape(wording.new_words[0])}(?<!ly)(?<!ed)(?<!ing) (\w+)", inquiry.claim.text)
    if not following or following[1].lower() in FUNCTION_WORDS:
        return None
    for unit in inquiry.nearest[:2]:
        text = "\n".join([unit.text, *(field.value_text for field in unit.fields or ())])
        there = re.search(rf"\b([^\W\d]+) {re.escape(following[1])}\b", text, re.I)
        if there and (term := term_of(there[1].lower())) and not is_light(term) and term not in inquiry.keys:
            return there[1]
    return None


def _is_otherwise_copied(inquiry: Inquiry, wording: Wording) -> bool:
    """One sentence of the evidence has all of it but the names. In a long text, an abbreviation may be of anything."""
    rest = inquiry.content.difference(*(unit.terms for unit in inquiry.nearest[:1]))
    return len(rest) <= len(wording.new_names) and (
        inquiry.evidence.is_small or not all(name.isupper() for name in wording.new_names)
    )
