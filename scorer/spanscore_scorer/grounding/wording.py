"""Weighs the words of a claim that the evidence does not have, with weights from benchmarks/fit_faithfulness.py."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise
from math import log1p

from msgspec import Struct, json

from spanscore_scorer.grounding.inquiry import Finding, Inquiry
from spanscore_scorer.grounding.lexicon import related_terms
from spanscore_scorer.grounding.reading import Word, is_light, term_of
from spanscore_scorer.grounding.states import asserted_states

_SPEAKS_OF_SELF = re.compile(r"\b(?:i|my|me)\b", re.I)


class Wording(Struct, frozen=True):
    new_words: list[str]
    new_names: list[str]
    content_count: int
    features: dict[str, float]


def compare_wording(inquiry: Inquiry, findings: Sequence[Finding]) -> Wording:
    claim, evidence = inquiry.claim, inquiry.evidence
    words = [word for word in claim.words if word.term]
    known = _known_terms(inquiry)
    content = {word.term: word for word in words if word.term in inquiry.content}
    new = {term: word for term, word in content.items() if term not in known}
    asked = [term for term in new if term in inquiry.sources.topic]
    names = [word.text for word in new.values() if _is_name(word, claim.text)]
    size = len(content) + len(claim.values)
    amount = len(new) - 0.5 * len(asked)
    pairs = list(pairwise(word.term or "" for word in words))
    prose = evidence.prose_size / max(evidence.prose_size + evidence.data_size, 1)
    new_pairs = sum(pair not in evidence.term_pairs for pair in pairs)
    found = inquiry.content.intersection(evidence.units)
    nearest = [unit.terms for unit in inquiry.nearest]
    features = {
        "new_words": log1p(amount),
        "new_share": amount / (size + 1),
        "new_names": log1p(len(names)),
        "new_light_words": log1p(len(claim.terms - inquiry.content - known)),
        "new_pairs": prose * log1p(new_pairs),
        "new_pair_share": prose * new_pairs / (len(pairs) + 1),
        "scattered": prose * log1p(len(found.difference(*nearest[:2]))),
        "speaks_of_self": float(bool(_SPEAKS_OF_SELF.search(claim.text)) and not evidence.has_tools),
        "doubts": log1p(sum(finding.kind in ("negation", "state", "loose_value") for finding in findings)),
        "doubted_flags": log1p(sum(finding.kind in ("flag", "null") for finding in findings)),
        "evidence_size": log1p(evidence.prose_size + evidence.data_size) / 5,
        "structured": 1 - prose,
        "addresses_user": float(bool(re.search(r"\byour?\b", claim.text, re.I))),
        "has_tools": float(evidence.has_tools),
    }
    return Wording([word.text for word in new.values()], names, size, features)


def _known_terms(inquiry: Inquiry) -> set[str]:
    """The claim's terms that the evidence has in some form."""
    claim, evidence = inquiry.claim, inquiry.evidence
    known = {
        term
        for term in claim.terms
        if any(other in evidence.units for other in related_terms(term))
        or (len(term) > 5 and term[:5] in evidence.prefixes)
        or (inquiry.is_personal and term in inquiry.sources.user.units)
    }
    for first, second in pairwise(claim.words):
        if term_of(first.lower + second.lower) in evidence.units:
            known.update(filter(None, (first.term, second.term)))
    for assertion in asserted_states(claim):
        if assertion.negated or assertion.state in evidence.states:
            known.update(filter(None, map(term_of, assertion.text.lower().split())))
    for value in claim.values:
        if value.unit:
            known.update(claim.neighbours(value, reach=1)[1] if claim.text[value.end : value.end + 1] in " -" else ())
    return known


def _is_name(word: Word, text: str) -> bool:
    before = text[: word.start].rstrip("*_\"'“( ")
    is_label = ":" in text[word.start : word.start + 40] and ":" not in before and len(before) < 30
    return word.text[0].isupper() and bool(before) and before[-1] not in ":.!" and not is_label


def answer_features(wordings: Sequence[Wording]) -> dict[str, float]:
    """What a claim's company says: among many claims, some are bound to be worded freely."""
    new = sum(len(wording.new_words) for wording in wordings)
    return {
        "claim_count": log1p(len(wordings)),
        "answer_new_share": new / (sum(wording.content_count for wording in wordings) + 1),
    }


@cache
def shipped_weights() -> dict[str, float]:
    return json.decode(files(__package__).joinpath("weights.json").read_bytes(), type=dict[str, float])


def doubt(features: Mapping[str, float], weights: Mapping[str, float]) -> float:
    """Above zero, the claim is more likely unsupported than not."""
    return weights["bias"] + sum(weights[name] * value for name, value in features.items())
