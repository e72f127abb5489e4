"""Checks that the words which a judge quotes are in the sources, and that they say something.

Case, spacing and punctuation may differ. An empty or trivial quote is no support, nor is one whose "..." leaves out a
number other than the claim's.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import pairwise

from msgspec import structs

from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.judging.questions import Finding

# A number keeps its sign and its inner marks. In scripts that are written without spaces each character is a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:(?<![\w-])-)?\d+(?:[.,]\d+)*|[^\W\d_{_UNSPACED}]+")
_JSON_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_OMISSION = re.compile(r"\.{3}|…|\n")
_SHORT_GAP_WORDS = 6
_FILLER = frozenset(
    "a an and are as at be been but by can do for from had has have he i if in is it its of on or our s she so "  # noqa: SIM905
    "that the their there they this to was we were will with you your".split()
)


def _words(text: str) -> list[str]:
    """Case, spacing, punctuation and JSON's escapes are what a judge changes when it copies, so they do not count."""
    text = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def figures(text: str) -> set[str]:
    return _numbers(_words(text))


def telling_words(text: str) -> frozenset[str]:
    return frozenset(_words(text)) - _FILLER


def quoted_pieces(quote: str) -> list[str]:
    return [piece.strip() for piece in _OMISSION.split(quote) if _words(piece)]


def _joined(words: list[str]) -> str:
    return f" {' '.join(words)} "


class Quotable:
    def __init__(self, sources: Sequence[Block]) -> None:
        self._sources = sources
        self._known: dict[int | None, dict[str, Block]] = {}

    @cached_property
    def _texts(self) -> list[str]:
        return [_joined(_words(source.text)) for source in self._sources]

    def _known_by(self, turn: int | None) -> dict[str, Block]:
        """The first source with each text. Claims come turn by turn, so only the latest turn's are kept."""
        if turn not in self._known:
            self._known = {turn: {}}
            for source, text in zip(self._sources, self._texts, strict=True):
                if turn is None or (source.turn or 0) <= turn:
                    self._known[turn].setdefault(text, source)
        return self._known[turn]

    def source_of(self, finding: Finding) -> Block | None:
        """The first source that holds the quote's longest piece, if every piece is in a source known by that turn."""
        if not (pieces := list(map(_words, quoted_pieces(finding.quote)))):
            return None
        known = self._known_by(finding.block.turn)
        if _skips_another_number(pieces, finding.block.text, known):
            return None
        found = []
        for piece in sorted(pieces, key=len, reverse=True):
            wanted = _joined(piece)
            if (home := next((text for text in known if wanted in text), None)) is None:
                return None
            found.append((piece, known[home], home))
        return next((source for piece, source, text in found if _says_enough(piece, text, finding.block.text)), None)

    def verify(self, finding: Finding, *, claimed: str, otherwise: str) -> Finding:
        """Turns a `claimed` verdict whose quote does not hold up into `otherwise`."""
        if finding.verdict != claimed or self.source_of(finding):
            return finding
        why = "the judge gave no quote"
        if finding.quote.strip():
            why = f"the judge's quote {finding.quote[:200]!r} is not in the source, or says too little"
        return structs.replace(finding, verdict=otherwise, quote="", why=why)


def _skips_another_number(pieces: list[list[str]], claim: str, sources: Collection[str]) -> bool:
    """As "Returns take ... days" does, for a claim of 90 days and a source that says 30."""
    claimed = figures(claim)
    if not (unquoted := claimed.difference(*pieces)):
        return False
    skipped: set[str] = set()
    for before, after in pairwise(pieces):
        gap = rf"{re.escape(_joined(before))}((?:\S+ ){{1,{_SHORT_GAP_WORDS}}}?){re.escape(_joined(after)[1:])}"
        skipped.update(*(_numbers(words.split()) for source in sources for words in re.findall(gap, source)))
    return bool(skipped - claimed) and not skipped & unquoted


def _numbers(words: list[str]) -> set[str]:
    return {word for word in words if word[-1].isdigit()}


def _says_enough(quote: list[str], source: str, claim: str) -> bool:
    """One telling word will do only where the source or the claim is hardly more than that word."""
    telling = set(quote) - _FILLER
    if len(telling) > 1 or _joined(quote) == source:
        return True
    claimed = telling_words(claim)
    return bool(telling) and telling <= claimed and min(len(claimed), len(set(source.split()) - _FILLER)) <= 2
