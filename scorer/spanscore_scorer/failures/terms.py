"""The words of a text that say what it is about, without its ids, and with names and figures counting for less."""

import re
import threading
from functools import cache, lru_cache

from Stemmer import Stemmer

from spanscore_scorer.grounding.text.words import FUNCTION_WORDS

_MINOR = 0.4

_FILLER = """
please thanks thank hi hello hey sorry sure good great news get got let know like need want tell help able currently
right now actually really usually typically simply note kindly error failed fails failure exception agent assistant
"""
_IGNORED = FUNCTION_WORDS | set(_FILLER.split())
_DATES = """january february march april june july august september october november december jan feb aug sept oct nov
dec monday tuesday wednesday thursday friday saturday sunday today tomorrow yesterday"""
_SAME = dict.fromkeys(_DATES.split(), "<date>") | {"percent": "%"} | dict.fromkeys(["dollars", "euros", "€", "£"], "$")
_PART = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f]+|[^\W\d_]+|\d+(?:[.,]\d+)?|[$€£%]")
_DATA = re.compile(r"://|@|^\W*\[[A-Z_]+|\d{4}|[^\W\d][-_#]?\d|#\d|/.*/")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\W*")
_FIRST_UNSPACED = "\u0e00"
_STEMMING = threading.Lock()  # a stemmer has state

Terms = tuple[tuple[str, float], ...]


def terms_of(text: str) -> dict[str, float]:
    terms: dict[str, float] = {}
    starts_sentence = True
    for word in text.split():
        terms.update(_read(word, starts_sentence))
        starts_sentence = word[-1] in ".!?:"
    return terms


@lru_cache(maxsize=65_536)
def _read(word: str, starts_sentence: bool) -> Terms:
    if _EXCEPTION.fullmatch(word):
        return ((word.strip(":"), _MINOR),) if word.strip(":").lower() not in _IGNORED else ()
    if word.isascii() and _DATA.search(word):
        return ()
    weight = _MINOR if word[0].isupper() and not starts_sentence else 1.0
    terms: list[tuple[str, float]] = []
    for part in _PART.findall(word.lower()):
        if part in _SAME or part in "$%":
            terms.append((_SAME.get(part, part), _MINOR))
        elif part[0].isdigit():
            terms.append((part, 0.7))
        elif part[0] >= _FIRST_UNSPACED:  # these scripts put no space between words
            terms += [(part[at : at + 2], weight) for at in range(max(1, len(part) - 1))]
        elif part not in _IGNORED and len(part) > 1:
            with _STEMMING:
                terms.append((_stemmer().stemWord(part), weight))
    return tuple(terms)


@cache
def _stemmer() -> Stemmer:
    return Stemmer("english", 0)
