"""One thing to mask.

Every pattern starts at a literal or at the start of a run and never backtracks far, so a scan takes linear time.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol


class Pattern(Protocol):
    def sub(self, replace: Callable[[Any], str], text: str, /) -> str: ...


class LazyPattern:
    """Compiled on first use, which most processes never reach: it takes milliseconds."""

    def __init__(self, source: str, flags: int = 0) -> None:
        self._source, self._flags = source, flags

    def sub(self, replace: Callable[[Any], str], text: str, /) -> str:
        return re.sub(self._source, replace, text, flags=self._flags)


class WordPattern:
    """An ASCII pattern whose matches begin with one of some words, which are given in lower case.

    `re` takes ten times as long to find words in any case as to find them in a lowered copy of the text.
    """

    def __init__(self, words: str, source: str) -> None:
        self._words, self._source = words.encode(), source

    def sub(self, replace: Callable[[Any], str], text: str, /) -> str:
        words, pattern = re.compile(self._words), re.compile(self._source, re.ASCII)
        lowered = text.encode("ascii", "replace").lower()  # a byte for each character
        pieces, done, at = [], 0, 0
        while word := words.search(lowered, at):
            at = word.start() + 1
            if match := pattern.match(text, word.start()):
                pieces += [text[done : match.start()], replace(match)]
                done = at = match.end()
        return "".join([*pieces, text[done:]])


class Rule(NamedTuple):
    label: str
    pattern: Pattern
    """Masks its group `value` if it has one, else the whole match."""
    hint: str
    """An RE2 pattern that finds at least as much in serialized data."""
    identify: Callable[[re.Match[str]], str | None] | None = None
    """The value in its canonical spelling, or None for a false alarm."""


def ascii_pattern(source: str) -> Pattern:
    return LazyPattern(source, re.ASCII)


def is_stand_in(text: str) -> bool:
    """What a manual shows in a secret's place, such as YOUR_API_KEY or sk-xxxxxxxx."""
    words = r"(?:[a-z]{1,12}[-_ ]){0,3}(?:key|token|secret|password)(?:[-_ ]here)?\.?"
    return len(text) < 80 and bool(
        re.fullmatch(rf"(?i)(?:sk-)?(?:your[-_ ]{words}|<{words}>|x{{8,}}|\*{{3,}}|\.{{3}})", text)
    )


def looks_random(text: str) -> bool:
    """Tells a key from a word."""
    return (
        len(text) >= 16
        or "_" in text
        or any(char.isdigit() for char in text)
        or any(char.isupper() for char in text[1:])
    )
