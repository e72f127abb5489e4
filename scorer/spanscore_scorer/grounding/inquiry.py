"""Sets each statement of an answer beside its evidence, and gathers statements that can share one reading of it."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from spanscore_scorer.grounding.evidence import EvidencePassage
from spanscore_scorer.grounding.figures.binding import words_of_other_records
from spanscore_scorer.grounding.figures.standing import Reckoning, Standing
from spanscore_scorer.grounding.index.evidence_index import WHOLE, EvidenceIndex
from spanscore_scorer.grounding.index.pieces import Piece
from spanscore_scorer.grounding.index.selection import best_for
from spanscore_scorer.grounding.text.claims import Statement, split_statements
from spanscore_scorer.grounding.text.notation import in_english_notation
from spanscore_scorer.grounding.text.sentences import is_question
from spanscore_scorer.grounding.text.values import Value, find_values
from spanscore_scorer.grounding.text.words import WORD, term_of, terms_in

_MOST_STATED = 24
_MOST_CHARACTERS = 1400  # of statements in one reading
_PADDED = 280
_FOR_THE_IDLE = 2  # pieces of evidence


@dataclass(eq=False, slots=True)
class Inquiry:
    statement: Statement
    best: list[Piece]
    """The evidence that bears on it, the nearest first."""
    figures: list[tuple[Value, Standing]]
    marks: list[tuple[int, int, Standing]]
    """Places in the statement's text. A later mark overrides an earlier one."""

    @property
    def is_idle(self) -> bool:
        """It seems to assert nothing, so it is checked only along with statements that do."""
        return not (self.statement.is_claim or self.figures)


@dataclass(slots=True)
class Reading:
    """One run of the checker."""

    premise: str
    inquiries: list[Inquiry]

    @property
    def statements(self) -> list[Statement]:
        """Those inquired into, and those that they must be read with."""
        asked = [inquiry.statement for inquiry in self.inquiries]
        needed = {each for one in asked for each in (*one.headings, one.previous, one) if each}
        return sorted(needed, key=lambda statement: statement.sentence.start)


class Session:
    """What is known in a conversation so far."""

    def __init__(self) -> None:
        self.index = EvidenceIndex()
        self._stated: deque[Value] = deque(maxlen=_MOST_STATED)
        """Figures that the user or earlier answers gave, the latest first: the likeliest to be calculated with."""
        self._worked_out: set[str] = set()

    def add_turn(self, passages: Sequence[EvidencePassage]) -> None:
        self.index.add_turn(passages)
        for passage in passages:
            if passage.source == "user":
                self._stated.extendleft(find_values(passage.text))

    def inquire(self, answer: str, *, is_foreign: bool = False, most: int | None = None) -> list[Inquiry]:
        statements = list(islice(split_statements(answer), most))
        for statement in statements if is_foreign else ():
            statement.text, statement.is_claim = in_english_notation(statement.text), not is_question(statement.text)
        return [self._inquire(statement) for statement in statements]

    def _inquire(self, statement: Statement) -> Inquiry:
        values = list(find_values(statement.text))
        best = best_for(self.index, _wanted(statement))[: None if statement.is_claim or values else _FOR_THE_IDLE]
        reckoning = Reckoning(self.index, best, statement, self._stated)
        figures = []
        for value in values:
            standing = reckoning.standing(value, [other for other in values if other is not value])
            if standing == Standing.COMPUTED:
                self._worked_out.add(value.readings[0])
            elif standing in (Standing.PLAUSIBLE, Standing.REACHABLE, Standing.FAR_FETCHED, Standing.ABSENT):
                standing = Standing.COMPUTED if value.readings[0] in self._worked_out else standing
            figures.append((value, standing))
        self._stated.extendleft(
            value for value, standing in figures if standing < Standing.ABSENT and not value.is_identifier
        )
        misplaced = words_of_other_records(statement.text, best, self.index)
        marks = [
            (*word.span(), Standing.WORD_ELSEWHERE if term in misplaced else self._standing_of(term))
            for word in WORD.finditer(statement.text)
            if (term := term_of(word[0]))
        ]
        return Inquiry(statement, best, figures, marks + [(each.start, each.end, how) for each, how in figures])

    def _standing_of(self, term: str) -> Standing:
        return Standing.KNOWN_WORD if term in self.index.holders else Standing.NEW_WORD

    def readings(self, inquiries: Sequence[Inquiry]) -> Iterator[Reading]:
        groups: list[tuple[set[Piece], list[Inquiry]]] = [(set(), [])]
        for inquiry in inquiries:
            own, (shown, group) = self.index.premise(inquiry.best), groups[-1]
            characters = sum(len(each.statement.text) for each in (*group, inquiry))
            if group and (sum(piece.size for piece in shown | own) > WHOLE or characters > _MOST_CHARACTERS):
                groups.append((own, [inquiry]))
            else:
                shown |= own
                group.append(inquiry)
        return (self._reading(shown, group) for shown, group in groups if not all(each.is_idle for each in group))

    def _reading(self, shown: set[Piece], inquiries: list[Inquiry]) -> Reading:
        pieces = sorted(self.index.padded(shown, _PADDED), key=lambda piece: piece.place)
        return Reading(" ".join(map(_as_shown, pieces)), inquiries)


def _as_shown(piece: Piece) -> str:
    text = piece.text if piece.text[-1] in ".:;!?" else f"{piece.text};"
    return f"Earlier, {text}" if piece.successor else text


def _wanted(statement: Statement) -> dict[str, float]:
    """The keys to look for. Those of its headings and of the sentence before say which record it is about."""
    weights: dict[str, float] = {}
    for each, weight in (
        (statement.previous, 0.25),
        *((heading, 0.4) for heading in statement.headings),
        (statement, 1),
    ):
        if each:
            weights |= dict.fromkeys(terms_in(each.text), weight)
            weights |= {key: 2 * weight for value in find_values(each.text) for key in value.readings}
    return weights
