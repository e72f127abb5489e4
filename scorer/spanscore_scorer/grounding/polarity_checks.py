"""A claim must not say yes where the evidence says no: negation, opposites, flags and states."""

import re
from collections.abc import Iterator
from itertools import pairwise

from spanscore_scorer.grounding.fields import Field, terms_of_key
from spanscore_scorer.grounding.index import RECENT, Occurrence, Unit, field_states
from spanscore_scorer.grounding.inquiry import Finding, Inquiry
from spanscore_scorer.grounding.lexicon import ALTERNATIVES, OPPOSITES, related_terms, stem
from spanscore_scorer.grounding.reading import Reading, Word, is_light, key_words, negating_prefix, term_of
from spanscore_scorer.grounding.states import DONE, Assertion, asserted_states, shown_states
from spanscore_scorer.grounding.values import UNIT_FAMILIES

_HYPOTHETICAL = re.compile(r"\W*(?:if|unless|whether|once|when|until)\b", re.I)
_IMPLICIT_NEGATION = re.compile(
    r"\b(?:only|fail\w*|refus\w*|den(?:y|ie[sd])|declin\w*|avoid\w*|prevent\w*|ban\w*|prohibit\w*|forbid\w*|except\w*"
    r"|exclud\w*|unless"
    r"|instead|rather|free|out of|yet to|hardly|rarely|little|few|before|stop\w*|until|disabled|off|missing|absen\w+"
    r"|final)\b",
    re.I,
)
_STATUS_KEYS = frozenset(["status", "state", "stage", "result"])


def check_negation(inquiry: Inquiry) -> Iterator[Finding]:
    """Compares each clause with the clauses of the evidence that have nearly all of its words."""
    claim = inquiry.claim
    # A rule about orders "that have not shipped" does not deny a status that says this one has.
    states = inquiry.evidence.states
    established = {each.text for each in asserted_states(claim) if each.state in states and not each.negated}
    for clause in range(len(claim.clause_starts)):
        words = [word for word in claim.words if word.clause == clause and word.term]
        terms = {word.term for word in words if word.term}
        if not terms or (len(terms) < 2 and clause == 0 and len(claim.clause_starts) > 1):
            continue
        matches = list(_matching_clauses(terms, inquiry))
        best = max((shared for shared, _, _ in matches), default=0)
        flips = [
            (unit, _flipped(claim, clause, unit.reading, there)) for shared, unit, there in matches if shared == best
        ]
        if flips and all(word and word not in established for _, word in flips):
            unit, word = flips[0]
            is_copy = (
                len(terms & unit.terms) >= 0.75 * len(terms)
                and best >= min(len(terms), 2)
                and best >= 0.65 * len(terms)
                and len(claim.terms & unit.terms) >= max(2, 0.6 * len(claim.terms))
            )
            why = f'the evidence says the opposite about "{word}"'
            yield Finding("negation", why, Occurrence(unit), contradicts=True, decisive=is_copy)


def _matching_clauses(terms: set[str], inquiry: Inquiry) -> Iterator[tuple[int, Unit, int]]:
    for unit in inquiry.nearest:
        if unit.fields is None and len(terms & unit.terms) >= len(terms) / 2:
            for there in range(len(unit.reading.clause_starts)):
                shared = len(terms.intersection(word.term for word in unit.reading.words if word.clause == there))
                if shared >= len(terms) / 2:
                    yield shared, unit, there


def _flipped(claim: Reading, clause: int, source: Reading, there: int) -> str | None:
    """The word of the claim that is negated, or replaced by its opposite, on one side only."""
    ours = [word for word in claim.words if word.clause == clause]
    theirs = [word for word in source.words if word.clause == there]
    our_head, their_head = _negated_head(ours, theirs), _negated_head(theirs, ours)
    swapped = _opposite(ours, theirs)
    if swapped and not our_head and not their_head:
        return swapped.text
    shared = {word.term for word in ours} & {word.term for word in theirs}
    negations = (clause in claim.negative_clauses) + (there in source.negative_clauses)
    prefixed = [word for word in ours + theirs if negating_prefix(word.lower)]
    if swapped or (
        (negations + len(prefixed)) % 2 == 0 and negations + sum(word.term in shared for word in prefixed) != 1
    ):
        return None
    if negations == 1 and any(
        word.term not in shared and (word in ours) != (clause in claim.negative_clauses) for word in prefixed
    ):
        return None
    head, plain = (our_head, source.clause_text(there)) if our_head else (their_head, claim.clause_text(clause))
    negative = claim.clause_text(clause) if our_head else source.clause_text(there)
    hints = {hint.lower() for hint in _IMPLICIT_NEGATION.findall(plain)} - {
        hint.lower() for hint in _IMPLICIT_NEGATION.findall(negative)
    }
    if hints or bool(_HYPOTHETICAL.match(plain)) != bool(_HYPOTHETICAL.match(negative)):
        return None
    return head.text if head else None


def _negated_head(words: list[Word], others: list[Word]) -> Word | None:
    """The first negated word, if the other clause has it without negation."""
    terms = {word.term for word in others if not word.negated}
    also_negated = {word.term for word in others if word.negated}
    negated = [word for word in words if word.negated and word.term and word.term not in also_negated]
    head = next((word for word in negated if word.term in terms or not is_light(word.term or "")), None)
    return head if head and head.term in terms else None


def _opposite(ours: list[Word], theirs: list[Word]) -> Word | None:
    our_words, their_words = {word.lower for word in ours}, {word.lower for word in theirs}
    for word in ours:
        own, other = OPPOSITES.get(word.lower, (frozenset(), frozenset()))
        if other & their_words and not own & their_words and not other & our_words:
            return word
    return None


def check_alternatives(inquiry: Inquiry) -> Iterator[Finding]:
    """Green where the evidence has amber, or free where it has a price."""
    if not inquiry.nearest or len(inquiry.content - inquiry.nearest[0].terms) > 2 + inquiry.evidence.has_tools:
        return
    unit = inquiry.nearest[0]
    for word in inquiry.claim.words:
        if word.negated or not word.term or any(term in inquiry.evidence.units for term in related_terms(word.term)):
            continue
        others = [
            other for other in sorted(ALTERNATIVES.get(word.lower, ())) if term_of(other) in unit.terms - inquiry.keys
        ]
        if word.lower == "free" and unit.fields is None:
            others = [
                value.text
                for value in unit.reading.values
                if value.number and UNIT_FAMILIES.get(value.unit or "") == "money"
            ]
        if others:
            yield Finding(
                "alternative", f"the evidence has {others[0]}, not {word.text}", Occurrence(unit), contradicts=True
            )


def check_flags(inquiry: Inquiry) -> Iterator[Finding]:
    """Mentions of a field that is true, false, null or empty."""
    claim = inquiry.claim
    joined = [
        (term_of(first.lower + second.lower), second)
        for first, second in pairwise(claim.words)
        if second.start == first.start + len(first.text) + 1
    ]
    named = [(term, word) for term, word in [*((word.term, word) for word in claim.words), *joined] if term]
    terms = {term for term, _ in named}
    seen: set[str] = set()
    for term, word in named:
        found = [
            found
            for found in inquiry.evidence.keys.get(term, [])[-RECENT:]
            if found.field and _is_named(found.field, terms, inquiry)
        ]
        if not found or _HYPOTHETICAL.match(claim.clause_text(word.clause)):
            continue
        # Of `refund` and `refund_eligible`, the claim is about the one that it names more fully.
        longest = max(len(each.field.key_terms) for each in found if each.field)
        found = [each for each in found if each.field and len(each.field.key_terms) == longest]
        field = found[-1].field
        if field and field.key not in seen:
            seen.add(field.key)
            denied = any(
                claim.denies(other)
                for name, other in named
                if other is word or (name in field.key_terms and other.clause == word.clause)
            )
            if _is_aside_to_negation(word, denied, claim):
                continue
            findings = [_against_flag(each, word, denied, inquiry) for each in found]
            if all(findings) and findings[-1]:
                yield findings[-1]


def _is_aside_to_negation(word: Word, denied: bool, claim: Reading) -> bool:
    """Neither "it is not covered by insurance" nor "insurance does not cover it" says whether there is insurance."""
    if word.clause not in claim.negative_clauses:
        return False
    if not denied:
        after = claim.text[word.start + len(word.text) :]
        return bool(re.match(r"(?: \w+){0,4} (?:does|do|will|would|can)(?: not|n['’]t|not) \w+ \w", after))
    return any(
        other.negated and other.lower in ("by", "under", "from") and other.start < word.start for other in claim.words
    )


def _is_named(field: Field, terms: set[str], inquiry: Inquiry) -> bool:
    words = key_words(field.key)
    if any(term_of(first + second) in terms for first, second in pairwise(words)):
        return True
    needed = [term for term in field.key_terms if not is_light(term)] or field.key_terms
    if re.search(
        r"\bcan(?:not)?\b|able to\b", inquiry.claim.text, re.I
    ):  # "you can return it" for `eligible_for_return`
        needed = [term for term in needed if term not in related_terms(stem("eligible"))] or needed
    if not terms.intersection(needed) or not all(terms & related_terms(term) for term in needed):
        return False
    # "lot" in an object called "parking" is a common word, until the claim speaks of parking.
    is_common = len(needed) == 1 and (is_light(needed[0]) or needed[0] in inquiry.evidence.stated_terms)
    parent = terms_of_key(field.parent_key)
    return not (is_common and field.among_flags and parent) or bool(terms & related_terms(parent[-1]))


def _against_flag(found: Occurrence, word: Word, denied: bool, inquiry: Inquiry) -> Finding | None:
    field = found.field
    assert field
    truth = field.truth
    if truth is not None and any(negating_prefix(part) or part in ("no", "not") for part in key_words(field.key)):
        truth = not truth
    if truth is None and isinstance(field.value, int | float) and field.value:
        is_none = re.search(rf"\bno {re.escape(word.text)}", inquiry.claim.text, re.I) and len(field.key_terms) > 1
        truth = True if is_none else None
    if field.value is None:
        if denied and not field.among_flags:
            return None
        # Text elsewhere in the evidence may tell what the field does not.
        in_text = all(term in inquiry.evidence.stated_terms for term in field.key_terms)
        is_future = re.search(r"\b(?:once|when|after|soon|later|shortly)\b", inquiry.claim.text, re.I)
        return Finding("null", f"the evidence has {field.shown}", found, decisive=not in_text and not is_future)
    if truth is None or truth != denied:
        return None
    in_text = field.among_flags and all(term in inquiry.evidence.stated_terms for term in field.key_terms)
    return Finding("flag", f"the evidence has {field.shown}", found, contradicts=True, decisive=not in_text or denied)


def check_states(inquiry: Inquiry) -> Iterator[Finding]:
    """A reported outcome needs a status, an action or a sentence that shows it. A policy that mentions it does not."""
    if "failed" in inquiry.evidence.states and _statuses(inquiry):
        yield from _false_success(inquiry)
    for assertion in asserted_states(inquiry.claim):
        shown = inquiry.evidence.states.get(assertion.state)
        if assertion.negated:
            if shown and assertion.state != DONE and _holds_throughout(shown, assertion, inquiry):
                yield Finding(
                    "state",
                    f"the evidence has {shown.field.shown if shown.field else shown.unit.text}",
                    shown,
                    contradicts=True,
                )
        elif not (shown or inquiry.is_attributed or _stated_in_prose(assertion, inquiry)):
            yield from filter(None, [_unshown(assertion, inquiry)])


def _false_success(inquiry: Inquiry) -> Iterator[Finding]:
    """Success is reported, though everything that was done or looked up has failed."""
    statuses = _statuses(inquiry)
    if DONE in inquiry.evidence.states or not all(
        found.field and "failed" in field_states(found.field) for found in statuses
    ):
        return
    for word in inquiry.claim.words:
        if word.lower in ("succeeded", "successful", "successfully") and not word.negated:
            yield Finding("state", "the evidence shows a failure, and no success", statuses[-1])


def _statuses(inquiry: Inquiry) -> list[Occurrence]:
    keyed = (
        found for key in sorted(_STATUS_KEYS) for found in inquiry.evidence.keys.get(term_of(key) or "", [])[-RECENT:]
    )
    return [found for found in keyed if found.field and field_states(found.field)]


def _holds_throughout(shown: Occurrence, assertion: Assertion, inquiry: Inquiry) -> bool:
    """The state cannot be true of one thing and denied of another."""
    if shown.unit.passage.source == "tool_call":
        named = [value for value in inquiry.claim.values if value.kind == "id"]
        return not inquiry.evidence.has_failed_call and all(value.text in shown.unit.text for value in named)
    statuses = _statuses(inquiry)
    return bool(statuses) and all(
        found.field and assertion.state in shown_states(str(found.field.value), as_written=True) for found in statuses
    )


def _stated_in_prose(assertion: Assertion, inquiry: Inquiry) -> bool:
    last_word = assertion.text.lower().split()[-1]
    term = stem(last_word)
    before = inquiry.claim.text[: assertion.start]
    # "Gift cards are refunded" states a rule, which a policy can support. "Your card was refunded" does not.
    is_rule = re.search(r"\b(?:is|are) (?:\w+ly )?$", before) and not re.search(r"\d|\b(?:your|it)\b", before, re.I)
    about_this_case = inquiry.evidence.has_tools and not is_rule
    for unit in [*inquiry.nearest, *inquiry.evidence.units.get(term, [])[-8:]]:
        if unit.passage.source in ("tool_error", "tool_call"):
            continue
        if unit.fields is not None:
            if any(term in terms_of_key(field.value) for field in unit.fields[:RECENT] if isinstance(field.value, str)):
                return True
            continue
        asserted = {other.state for other in asserted_states(unit.reading) if not other.negated}
        if unit.passage.source == "tool_result":
            if assertion.state in asserted | shown_states(unit.text) or term in unit.terms:
                return True
        elif about_this_case:
            if assertion.state in asserted and unit.passage.source != "instructions":
                return True
        elif assertion.state in asserted or term in unit.terms:
            return True
    return False


def _unshown(assertion: Assertion, inquiry: Inquiry) -> Finding | None:
    why = f'nothing in the evidence shows "{assertion.text}"'
    if assertion.state == "failed" and inquiry.evidence.has_failed_call:
        return None
    if assertion.text.lower() == "available":  # said of much besides stock
        lacking = inquiry.evidence.states.get("out of stock")
        return (
            Finding("state", f"the evidence has {lacking.field.shown}", lacking) if lacking and lacking.field else None
        )
    if assertion.state == "booked" and any(
        term_of(noun) in inquiry.evidence.keys for noun in ("booking", "reservation", "appointment")
    ):
        return None
    if assertion.state == DONE:
        is_act = re.search(r"\b(?:i|we|been|ve|was|were)\b", inquiry.claim.text[: assertion.start][-25:], re.I)
        return Finding("state", why) if is_act and inquiry.evidence.has_tools and inquiry.is_personal else None
    if statuses := _statuses(inquiry):
        assert statuses[-1].field
        return Finding("state", f"{why}; it has {statuses[-1].field.shown}", statuses[-1])
    for unit in inquiry.nearest[:1]:
        if unit.fields is None and len(inquiry.keys - unit.terms) <= 2:
            others = [
                other
                for other in asserted_states(unit.reading)
                if other.state != DONE and other.text not in inquiry.claim.text
            ]
            if others:
                return Finding(
                    "state",
                    f'the evidence has "{others[0].text}", not "{assertion.text}"',
                    Occurrence(unit),
                    contradicts=True,
                )
    return Finding("state", why, decisive=inquiry.evidence.has_tools or "your" in inquiry.claim.text.lower())
