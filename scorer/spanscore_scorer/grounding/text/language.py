"""Tells English, the one language that the local method can check, from the rest."""

import re
from functools import cache

from spanscore_scorer.grounding.text.words import FUNCTION_WORDS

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
    words = _WORD.findall(_NO_SIGN.sub(" ", text[:_SAMPLE]).lower())
    english = sum(word in FUNCTION_WORDS and word not in _SHARED for word in words)
    letters = "".join(words)
    if not letters.isascii() and sum(letter > _LAST_LATIN_LETTER for letter in letters) > len(letters) / 3:
        return english >= 2 and english > 0.2 * len(words)
    if english >= 0.15 * len(words) or {"the", "and"}.intersection(words):
        return True
    foreign = max(len(common.intersection(words)) for common in _foreign_function_words())
    accented = sum(not word.isascii() for word in words)
    return foreign == 0 or foreign + accented < max(2, 2 * english + 1, 0.15 * len(words))


@cache
def _foreign_function_words() -> list[frozenset[str]]:
    import stopwordsiso

    english = stopwordsiso.stopwords("en")
    # Its English list has every country code too, and among them "de", "la" and "es".
    shared = FUNCTION_WORDS | {word for word in english if len(word) != 2}
    return [
        frozenset(stopwordsiso.stopwords(language) - shared) for language in stopwordsiso.langs() if language != "en"
    ]
