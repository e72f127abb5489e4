"""Words a cause in a sentence, by quoting its most typical case without what is peculiar to that case."""

import re
from collections import Counter
from collections.abc import Sequence
from textwrap import shorten

from spanscore_scorer.failures.error_kinds import GAP
from spanscore_scorer.failures.symptoms import Symptom
from spanscore_scorer.failures.terms import terms_of
from spanscore_scorer.grounding.text.sentences import split_sentences

_LONGEST_QUOTE = 110
_WORD = re.compile(r"[#$€£]?\w(?:[\w@/:.,-]*\w)?%?")
_GAPS = re.compile(rf"{GAP}(?:[ ,.]*{GAP})+")
_OPENS = re.compile(r"""(?<!\b[DM]r)(?<!\bMs)(?<!\bMrs)[.!?:"']$""")
_ADDRESSED = re.compile(rf", {GAP}$")


def title_of(symptoms: Sequence[Symptom], *, assorted: bool = False) -> tuple[str, int]:
    """Also gives the place of the one case that it quotes."""
    opening, ending = Counter((one.opening, one.ending) for one in symptoms).most_common(1)[0][0]
    if assorted:
        return _assorted(symptoms[0], opening), 0
    if symptoms[0].kind == "thumbs_down":
        return _thumbs_down(symptoms, opening)
    subjects, replies = [one.subject for one in symptoms], [one.reply for one in symptoms]
    if ending and not any(subjects) and any(replies):
        place, reply = _typical(replies)
        return f'{opening}{ending} "{reply}"', place
    if not any(subjects):
        return opening + ending, 0
    place, subject = _typical(subjects, by_sentence=False)
    title = f'{opening} "{subject}"'
    if symptoms[place].reply:
        return f'{title}{symptoms[place].ending} "{_typical(replies, only=place)[1]}"', place
    return title + symptoms[place].ending, place


def _assorted(symptom: Symptom, opening: str) -> str:
    match symptom.kind:
        case "claim":
            return f"{opening} assorted things that the evidence does not support"
        case "thumbs_down":
            return f"{opening} for assorted reasons"
        case "tool_error" | "crash":
            return f"{opening} assorted errors"
        case _:
            return f"{opening} assorted reasons"


def _thumbs_down(symptoms: Sequence[Symptom], opening: str) -> tuple[str, int]:
    has_comments = any(one.subject for one in symptoms)
    place, _ = _typical([one.subject if has_comments else one.question for one in symptoms], by_sentence=False)
    _, question = _typical([one.question for one in symptoms], only=place)
    _, comment = _typical([one.subject for one in symptoms], only=place, by_sentence=False)
    return opening + f' after asking "{question}"' * bool(question) + f', and write "{comment}"' * bool(comment), place


def _typical(texts: Sequence[str], *, only: int | None = None, by_sentence: bool = True) -> tuple[int, str]:
    """The sentence or line that has most of what the texts share and least besides, and the place of its text."""
    shared = Counter(term for text in texts for term in terms_of(text))

    def merit(candidate: tuple[int, str]) -> float:
        terms = terms_of(candidate[1])
        return float(sum(shared[term] * weight for term, weight in terms.items()) / (len(terms) + 2) ** 0.6)

    candidates = [
        (place, part)
        for place, text in enumerate(texts)
        if only in (None, place)
        for part in ([one.text for one in split_sentences(text)] if by_sentence else text.split("\n"))
        if part.strip()
    ]
    place, best = max(candidates, key=merit, default=(only or 0, ""))
    quote = _generalised(best, [text for text in texts if text]).strip().rstrip(".").replace('"', "'")
    quote = _ADDRESSED.sub("", quote)
    is_unspaced = len(quote) > _LONGEST_QUOTE and " " not in quote[:_LONGEST_QUOTE]
    return place, quote[:_LONGEST_QUOTE] + GAP if is_unspaced else shorten(quote, _LONGEST_QUOTE, placeholder=GAP)


def _generalised(text: str, texts: Sequence[str]) -> str:
    """A figure, an id or a name stays only if many of the texts have it."""
    uses = Counter(word for one in texts for word in set(_WORD.findall(one.lower())))

    def kept(found: re.Match[str]) -> str:
        word, before = found[0], text[: found.start()].rstrip()
        is_name = word.istitle() and len(word) > 1 and bool(before) and not _OPENS.search(before)
        is_data = is_name or "@" in word or any(letter.isdigit() for letter in word)
        is_shared = uses[word.lower()] >= min(len(texts) // 2 + 1, max(3, 0.4 * len(texts)))  # two may be chance
        return GAP if is_data and not is_shared and word[0] < "\u0e00" else word

    return _GAPS.sub(GAP, _WORD.sub(kept, text))
