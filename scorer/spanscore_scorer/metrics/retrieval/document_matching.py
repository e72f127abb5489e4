"""Decides which of a golden's expected documents each retrieved chunk is, by id or by text.

Apart from case, spacing and punctuation around words, a chunk matches a text if it equals it, contains it (three words
or more) or is an excerpt of it (eight or more). In Chinese, Japanese and Thai, two characters count as a word.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from spanscore_collector.case import Chunk

_SHORTEST_QUOTE = 3
_SHORTEST_EXCERPT = 8
"""In words. Shorter texts turn up inside others by chance, so they must be equal to count."""
_PUNCTUATION = ".,;:!?\"'()‘’“”。、「」"
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3001-\u30ff\u3400-\u9fff])")


class _Text:
    def __init__(self, text: str) -> None:
        words = _words(text)
        self.spaced = f" {' '.join(words)} "
        self.runs = set(map(hash, zip(words, words[1:], words[2:], strict=False)))
        """A hash of each three words in a row."""
        self.length = len(words) - (0 if text.isascii() else len(_UNSPACED.findall(self.spaced)) / 2)
        """In words, of which a character of an unspaced script is about half."""


def documents_in(chunks: Sequence[Chunk], expected: Sequence[str]) -> list[set[int]]:
    """For each chunk, the places of the expected documents that it names, equals, contains or is an excerpt of."""
    texts, documents = [_Text(chunk.text or "") for chunk in chunks], list(map(_Text, expected))
    equals: defaultdict[str | None, set[int]] = defaultdict(set)
    for place, document in enumerate(documents):
        equals[expected[place]].add(place)
        if document.length:
            equals[document.spaced].add(place)
    hits = [equals[chunk.id] | equals[text.spaced] for chunk, text in zip(chunks, texts, strict=True)]
    for place, rank in _occurrences(documents, texts, _SHORTEST_QUOTE):
        hits[rank].add(place)
    for rank, place in _occurrences(texts, documents, _SHORTEST_EXCERPT):
        hits[rank].add(place)
    return hits


def _words(text: str) -> list[str]:
    """In scripts that are written without spaces, each character stands alone."""
    if not text.isascii():
        text = " ".join(_UNSPACED.split(unicodedata.normalize("NFKC", text))).replace("’", "'")
    return list(filter(None, [word.strip(_PUNCTUATION) for word in text.casefold().split()]))


def _occurrences(parts: Sequence[_Text], wholes: Sequence[_Text], shortest: int) -> Iterator[tuple[int, int]]:
    """The places of each part that is long enough and each whole that holds it.

    A part is looked for only in the wholes that hold its rarest run of three words, which keeps the time linear.
    """
    holders = Counter(chain.from_iterable(whole.runs for whole in wholes))
    sought: defaultdict[int, list[int]] = defaultdict(list)
    for place, part in enumerate(parts):
        if part.length >= shortest and part.runs <= holders.keys():
            sought[min(part.runs, key=holders.__getitem__)].append(place)
    for index, whole in enumerate(wholes):
        for run in filter(sought.__contains__, whole.runs):
            yield from ((place, index) for place in sought[run] if parts[place].spaced in whole.spaced)
