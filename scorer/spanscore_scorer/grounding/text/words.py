"""The stems by which words are compared."""

import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from Stemmer import Stemmer

_FUNCTION_WORDS = """
a an the this that these those there here it its itself they them their theirs themselves he him his himself she her
hers herself i me my mine myself we us our ours ourselves you your yours yourself who whom whose which what when where
why how whether am is are was were be been being do does did done doing have has had having will would shall should can
could may might must ca wo ll re ve s d m t n of in on at by for from to into onto with within without about as than
over under between among through throughout during across along around against per via up down out off upon toward
towards and or but nor so yet if then else because since while although though however unless until once also too very
just only even still already again not no never none neither cannot any some each every all both either such other
others another same own one ones more most less least much many few several yes ok okay oh yeah well etc plus minus
don doesn didn isn aren wasn weren hasn haven hadn won wouldn couldn shouldn
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+")
"""Also each word of a name in camel or snake case."""

_STEMMER = Stemmer("english", 0)
_STEMMING = threading.Lock()  # a stemmer has state


@lru_cache(maxsize=65_536)
def term_of(word: str) -> str | None:
    """None for a function word. Accents are dropped, since answers often lose them."""
    word = word.lower()
    if word in FUNCTION_WORDS:
        return None
    if not word.isascii():
        word = "".join(letter for letter in unicodedata.normalize("NFKD", word) if not unicodedata.combining(letter))
    with _STEMMING:
        return str(_STEMMER.stemWord(word))


def terms_in(text: str) -> Iterator[str]:
    return filter(None, map(term_of, WORD.findall(text)))
