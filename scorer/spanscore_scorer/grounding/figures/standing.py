"""Where each number, date and id of a claim comes from."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from itertools import chain, count

import numpy as np

from spanscore_scorer.grounding.figures import arithmetic, calendar
from spanscore_scorer.grounding.figures.binding import fits_another_better
from spanscore_scorer.grounding.index.evidence_index import EvidenceIndex
from spanscore_scorer.grounding.index.pieces import Piece
from spanscore_scorer.grounding.text.claims import Statement
from spanscore_scorer.grounding.text.values import Value, stated_scales

_RECENT = 40
_TIME_ZONE = re.compile(r"\b(?:UTC|GMT|[A-Z]{1,3}[SDE]?T)\b|\dZ\b|:\d\d[+-]\d\d:|[Zz]one|\btz\b")
_ENDING = re.compile(r"\b(?:end(?:s|ing)(?: in| with)?|last (?:four|4)(?: digits)?)[: *•x]+$", re.I)
_GROUP = r"[A-Z]{0,4}\d[A-Z\d]{0,40}"
_RUN = re.compile(rf"\b{_GROUP}(?:[ ()-]{{1,2}}{_GROUP}){{0,9}}")
_UNLIKELY, _POSSIBLE = 0.1, 0.5  # chances that a calculation gives a number by accident


class Standing(IntEnum):
    """Of a word or a value. The checker is given one with each token, so the numbers are fixed by its training."""

    NONE = 0
    KNOWN_WORD = 1
    NEW_WORD = 2
    FOUND = 3
    ELSEWHERE = 4
    """It is in the evidence, but seems to be given for something else."""
    FROM_USER = 5
    RESTATED = 6
    """Rounded, or in another unit."""
    COMPUTED = 7
    PLAUSIBLE = 8
    """A calculation gives it, though with some chance of coincidence."""
    REACHABLE = 9
    """Some calculation gives it, but so many are possible that this says little."""
    OTHER_UNIT = 10
    ABSENT = 11
    ABSENT_ID = 12
    ABSENT_WORDS = 13
    """A weekday, "tomorrow", "Q3" or a small number in words, which writers often work out for themselves."""
    FAR_FETCHED = 14
    """Only a calculation of two steps gives it, as it would give many others."""
    WORD_ELSEWHERE = 15
    """Another record has it in a field in which the claim's record has something else."""


class Reckoning:
    """What the figures of one claim may rest on. `best` is the evidence for it, and `stated` what was said before."""

    def __init__(
        self, index: EvidenceIndex, best: Sequence[Piece], statement: Statement, stated: Sequence[Value]
    ) -> None:
        self.index, self.best, self.statement, self.text, self.stated = index, best, statement, statement.text, stated

    @cached_property
    def _pieces(self) -> list[Piece]:
        shown = self.index.premise(self.best)
        ranked = [each for piece in self.best for each in piece.lineage]
        latest = self.index.pieces[:-_RECENT:-1]
        return list(dict.fromkeys([*ranked, *sorted(shown, key=lambda piece: -piece.place), *latest]))

    @cached_property
    def _known(self) -> list[Value]:
        return [value for piece in self._pieces for value in piece.values[:_RECENT]]

    @cached_property
    def _totals(self) -> list[float]:
        heads = [head for piece in self._pieces for head in (piece, *self.index.children.get(piece, ())[:8])]
        tables = list(dict.fromkeys(head for head in heads if head.rows))[:8]
        return [total for head in tables for total in arithmetic.table_totals(self.index.children[head])]

    @cached_property
    def _scales(self) -> set[float]:
        return stated_scales(" ".join(piece.text for piece in self._pieces))

    @cached_property
    def _regrouped(self) -> list[range]:
        """Where the claim has a long id of the evidence with other gaps, as phone and account numbers are written."""
        runs = [(run, digits) for run in _RUN.finditer(self.text) if len(digits := _closed_up(run[0]).lstrip("0")) > 8]
        known = [_closed_up(run) for piece in self._pieces for run in _RUN.findall(piece.text)] if runs else []
        return [range(*run.span()) for run, digits in runs if any(each.endswith(digits) for each in known)]

    def standing(self, value: Value, others: Sequence[Value]) -> Standing:
        """`others` are the other values of the claim."""
        if value.text.isdigit() and _ENDING.search(self.text, max(value.start - 24, 0), value.start):
            return self._ending(value)
        holders = [piece for key in value.readings for piece in self.index.holders.get(key, ())[-_RECENT:]]
        given = [piece for piece in holders if piece.passage.source != "user"]
        if given and self._has_its_unit(value, given):
            headings = " ".join(heading.text for heading in self.statement.headings)
            is_misplaced = fits_another_better(value, self.text, others, headings, {*self._pieces, *given}, self.index)
            if is_misplaced and value.kind == "number" and not value.is_identifier and not value.is_small_count:
                return Standing.COMPUTED if self._number(value, others) == Standing.COMPUTED else Standing.ELSEWHERE
            return Standing.ELSEWHERE if is_misplaced else Standing.FOUND
        if len(holders) > len(given):
            return Standing.FROM_USER
        if value.kind in ("id", "number") and any(value.start in run for run in self._regrouped):
            return Standing.FOUND
        if value.kind == "id":
            spelled = value.text.lower()
            is_within = any(spelled in piece.text.lower() for piece in self._pieces)
            is_word = sum(map(str.isdigit, spelled)) < 3 and not any(sign in spelled for sign in "@/")
            return Standing.ELSEWHERE if is_within else Standing.ABSENT_WORDS if is_word else Standing.ABSENT_ID
        worked_out = self._number(value, others) if value.kind == "number" else self._moment(value, others)
        if given and worked_out in (None, Standing.REACHABLE, Standing.FAR_FETCHED):
            return Standing.OTHER_UNIT
        if value.is_identifier and worked_out in (None, Standing.FAR_FETCHED):
            return Standing.ABSENT_ID
        is_wording = value.is_small_count or value.kind == "day" or (value.kind == "time" and value.text.isalpha())
        return worked_out or (Standing.ABSENT_WORDS if is_wording else Standing.ABSENT)

    def _ending(self, value: Value) -> Standing:
        """Of the last digits of a card or an account, which are no quantity."""
        holders = self.index.holders.get(value.readings[0], ())[-_RECENT:]
        ends = re.compile(rf"{value.text}(?!\d|\.\d)")
        sources = {piece.passage.source for piece in (*holders, *self._pieces) if ends.search(piece.text)}
        return Standing.FOUND if sources - {"user"} else Standing.FROM_USER if sources else Standing.ABSENT_ID

    def _has_its_unit(self, value: Value, holders: list[Piece]) -> bool:
        if not value.unit:
            return True
        units = [
            other.unit or piece.unit_of_kind(value.unit)
            for piece in holders
            for other in piece.values
            if other.number == value.number
        ]
        return not units or None in units or value.unit in units

    def _number(self, value: Value, others: Sequence[Value]) -> Standing | None:
        low, high = arithmetic.range_meant(value, self.text)
        said = [other for other in (*others, *self.stated) if other.number != value.number]
        restated = np.fromiter(arithmetic.restatements(value, [*said, *self._known]), float)
        restated = np.multiply.outer(restated, [1, *self._scales]).ravel()
        least = arithmetic.chance_of(restated, low, high)
        if least is not None and least < _POSSIBLE:
            return Standing.RESTATED
        stated, known = (arithmetic.operands_for(value, values) for values in (said, self._known))
        spans = np.fromiter(calendar.spans_between(value, [*said, *self._known]), float)
        short = chain([spans], arithmetic.results(value, self.text, stated, known, self._totals))
        tried, at_worst = count(), Standing.REACHABLE
        with np.errstate(all="ignore"):
            for ways in (short, arithmetic.longer_results(value, self.text, stated, known)):
                for found, number in zip(ways, tried, strict=False):
                    if (chance := arithmetic.chance_of(found, low, high)) is not None:
                        least = min(chance * (1 + number / 4), least or np.inf)
                        if least < _UNLIKELY:
                            return Standing.COMPUTED
                if least is None:
                    at_worst = Standing.FAR_FETCHED
        if least is None:
            return None
        return Standing.PLAUSIBLE if least < _POSSIBLE and at_worst == Standing.REACHABLE else at_worst

    def _moment(self, value: Value, others: Sequence[Value]) -> Standing | None:
        known = [*others, *self.stated, *self._known]
        year, _, undated = value.readings[0].partition("-")
        if value.kind == "date" and year and any(other.readings[0] == f"-{undated}" for other in self._known):
            return Standing.RESTATED  # it only adds the year
        if not set(value.readings).isdisjoint(calendar.moments_reached(known)):
            return Standing.COMPUTED
        if value.kind != "time":
            return None
        hour, minutes = value.readings[0].split(":")
        if minutes == "00" and any(other.number in (int(hour), int(hour) % 12) for other in self._known):
            return Standing.PLAUSIBLE
        has_zone = any(_TIME_ZONE.search(text) for text in (self.text, *(piece.text for piece in self._pieces)))
        is_other_zone = has_zone and any(other.readings[0].endswith(f":{minutes}") for other in self._known)
        return Standing.REACHABLE if is_other_zone or arithmetic.is_hedged(value, self.text) else None


def _closed_up(run: str) -> str:
    return "".join(filter(str.isalnum, run))
