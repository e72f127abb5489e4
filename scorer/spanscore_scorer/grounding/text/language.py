"""Tells English, the one language that the local method can check, from the rest."""

import re
from functools import cache

from spanscore_scorer.grounding.text.words import FUNCTION_WORDS, term_of

_WORD = re.compile(r"[^\W\d_]+")
# Abbreviations, code and addresses belong to no language.
_NO_SIGN = re.compile(r"\b[A-Z]{2,5}\b(?![^\W\d])|`[^`\n]*`|(?<![!-~])[!-~]{0,60}?[_@/\d][!-~]*|(?i:tl;dr)")
_LAST_LATIN_LETTER = "\u024f"
_SAMPLE = 2000
# English function words that are as common in other languages.
_SHARED_WORDS = "a am an as do ca d i in is m me my n no on over per re s so t to ve via was we will also all had her"
_SHARED = frozenset(_SHARED_WORDS.split())


def is_english(text: str) -> bool:
    """True unless there is a sign of another language, so that "42" and "Order shipped" are English."""
    written = _WORD.findall(_NO_SIGN.sub(" ", text[:_SAMPLE]))
    words = [word.lower() for word in written]
    english = sum(word in FUNCTION_WORDS and word not in _SHARED for word in words)
    letters = "".join(words)
    if not letters.isascii() and sum(letter > _LAST_LATIN_LETTER for letter in letters) > len(letters) / 3:
        return english >= 2 and english > 0.2 * len(words)
    if {"the", "and"}.intersection(words):
        return True
    if _is_mostly_unknown(written[:1] + [word for word in written[1:] if word.islower()]):  # names are left out
        return False
    if english >= 0.15 * len(words):
        return True
    foreign = max(len(common.intersection(words)) for common in _foreign_function_words())
    accented = sum(not word.isascii() for word in words)
    return foreign == 0 or foreign + accented < max(2, 2 * english + 1, 0.15 * len(words))


def _is_mostly_unknown(words: list[str]) -> bool:
    """A short reply, such as "Pedido cancelado", has too few function words to go by."""
    from spanscore_scorer.grounding.text.meanings import read_meanings

    stems = read_meanings()[0]
    unknown = sum(not word.isascii() or ((stem := term_of(word)) is not None and stem not in stems) for word in words)
    return unknown >= max(2, len(words) / 2)


@cache
def _foreign_function_words() -> list[frozenset[str]]:
    import stopwordsiso

    english = stopwordsiso.stopwords("en")
    # Its English list has every country code too, and among them "de", "la" and "es".
    shared = FUNCTION_WORDS | {word for word in english if len(word) != 2}
    return [
        frozenset(stopwordsiso.stopwords(language) - shared) for language in stopwordsiso.langs() if language != "en"
    ]
