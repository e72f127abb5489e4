"""Tells a golden that asks what another does, though in other words."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from spanscore_scorer.goldens import AnyGolden, Golden
from spanscore_scorer.judging.quotes import figures, telling_words

_ALIKE = 0.6
_COMPARED = 200


class _Gist(NamedTuple):
    asked: frozenset[str]
    answered: frozenset[str]


class Seen:
    def __init__(self, goldens: Iterable[AnyGolden]) -> None:
        self._asked: set[frozenset[str]] = set()
        self._by_figures: defaultdict[frozenset[str], list[_Gist]] = defaultdict(list)
        for golden in goldens:
            self._note(*_read(golden))

    def admit(self, golden: AnyGolden) -> bool:
        """False if one before it has the same words in its question, or the same figures and mostly the same words."""
        numbers, gist = _read(golden)
        if gist.asked in self._asked or any(
            _overlap(gist.asked, other.asked) >= _ALIKE and _overlap(gist.answered, other.answered) >= _ALIKE
            for other in self._by_figures[numbers][-_COMPARED:]
        ):
            return False
        self._note(numbers, gist)
        return True

    def _note(self, numbers: frozenset[str], gist: _Gist) -> None:
        self._asked.add(gist.asked)
        self._by_figures[numbers].append(gist)


def _read(golden: AnyGolden) -> tuple[frozenset[str], _Gist]:
    if isinstance(golden, Golden):
        asked, answered = golden.input, golden.expected_output or ""
    else:
        asked, answered = golden.scenario, golden.expected_outcome or ""
    return frozenset(figures(f"{asked}\n{answered}")), _Gist(telling_words(asked), telling_words(answered))


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / max(len(one | other), 1)
