"""Gives recorded cases the expectations of their goldens.

Inputs are compared ignoring spacing and curly quotes. A session takes the conversational golden that opens with the
same message, and each of its turns a single-turn golden. Two goldens that match one case and disagree are an error.
Scoring without goldens leaves in place the stored scores that needed them.
"""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from msgspec import convert, json, structs, to_builtins

from spanscore.config import read_section
from spanscore.errors import SpanscoreError
from spanscore.redaction.config import RedactSection
from spanscore.redaction.redactor import Redactor
from spanscore.redaction.sensitive import PERSONAL
from spanscore_collector.case import Case, Expected
from spanscore_scorer.engine import expected_digest
from spanscore_scorer.goldens import AnyGolden, Golden
from spanscore_scorer.matching.masks import masked_kinds

_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")
_EVERY_RULE = frozenset([*PERSONAL, "redacted"])


class Masker:
    """Masks a golden as a trace was masked. The trace's placeholders show which rules the application had on."""

    def __init__(self, config: Path | None = None) -> None:
        self._patterns = tuple(read_section(config, "redact", RedactSection).patterns) if config else ()
        self._redactors: dict[frozenset[str], Redactor] = {}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_redactors": {}}

    def _redactor(self, labels: frozenset[str]) -> Redactor:
        if labels not in self._redactors:
            rules = [*(labels & PERSONAL.keys()), *(self._patterns if "redacted" in labels else ())]
            self._redactors[labels] = Redactor(rules)
        return self._redactors[labels]

    def fully(self, text: str) -> str:
        """The same for a text and for any masked form of it."""
        return self._redactor(_EVERY_RULE).text(text)

    def could_change(self, expected: Expected) -> bool:
        plain = to_builtins(expected)
        return json.encode(self._redactor(_EVERY_RULE).value(plain)) != json.encode(plain)

    def expecting(self, case: Case, expected: Expected) -> Case:
        if labels := masked_kinds(json.encode(case).decode()):
            expected = convert(self._redactor(labels).value(to_builtins(expected)), Expected)
        return structs.replace(case, expected=expected)


class GoldenIndex:
    """Finds a case's golden by id (of the trace, the session or the row), else by input. Spacing is ignored."""

    def __init__(self, goldens: Sequence[AnyGolden], config: Path | None = None) -> None:
        self._masker = Masker(config)
        self._expected = [golden.expected for golden in goldens]
        self.matched: set[int] = set()
        """The numbers of the goldens that were used."""
        self._is_maskable: dict[int, bool] = {}
        self._digests: dict[int, str | None] = {}
        self._by_id: dict[str, list[int]] = {}
        self._by_input: dict[str, list[int]] = {}
        self._by_masked_input: dict[str, list[int]] = {}
        self._single_turn = [isinstance(golden, Golden) for golden in goldens]
        for number, golden in enumerate(goldens):
            described, opening = _subject(golden)
            if case_id := described or golden.id:
                self._by_id.setdefault(case_id, []).append(number)
            if opening and not described:
                self._by_input.setdefault(_spaced(opening), []).append(number)
                self._by_masked_input.setdefault(_spaced(self._masker.fully(opening)), []).append(number)

    def apply(self, case: Case) -> Case:
        """The turns of a stored session are traces, so each may have a golden of its own."""
        if is_session := len(case.turns) > 1 and any(turn.trace_id for turn in case.turns):
            case = structs.replace(case, turns=tuple(map(self.apply, case.turns)))
        number = self._find(case.id, case.input, is_session=is_session, has_turns=bool(case.turns))
        if number is None:
            return case
        expected = self._expected[number]
        if number not in self._is_maskable:  # few are, and searching each case for placeholders is slow
            self._is_maskable[number] = self._masker.could_change(expected)
        if self._is_maskable[number]:
            return self._masker.expecting(case, expected)
        return structs.replace(case, expected=expected)

    @property
    def case_ids(self) -> list[str]:
        """Those that a golden names. Any other case is matched by its input alone."""
        return list(self._by_id)

    def digest_for(self, trace_id: str, text: str | None) -> str | None:
        """That of what is expected of a trace with this input, before any masking."""
        if (number := self._find(trace_id, text, is_session=False, has_turns=False)) is None:
            return None
        if number not in self._digests:
            self._digests[number] = expected_digest(self._expected[number])
        return self._digests[number]

    def _find(self, case_id: str, text: str | None, *, is_session: bool, has_turns: bool) -> int | None:
        # A conversation and its first turn begin alike, but neither can be held to what is expected of the other.
        found = self._by_id.get(case_id) or [
            number
            for number in self._with_input(text or "")
            if (not is_session if self._single_turn[number] else has_turns)
        ]
        if not found:
            return None
        self.matched.update(found)
        first = self._expected[found[0]]
        if other := next((number for number in found[1:] if self._expected[number] != first), None):
            raise SpanscoreError(
                f"goldens {found[0] + 1} and {other + 1} both match case {case_id} but expect different things; "
                "remove one, or give each a trace_id"
            )
        return found[0]

    def _with_input(self, text: str) -> list[int]:
        found = self._by_input.get(_spaced(text), [])
        if not found and masked_kinds(text):
            return self._by_masked_input.get(_spaced(self._masker.fully(text)), [])
        return found

    def report(self) -> str:
        """Empty if every golden was used."""
        if not (unmatched := set(range(len(self._expected))) - self.matched):
            return ""
        first = min(unmatched) + 1
        return f"{len(unmatched):,} of {len(self._expected):,} goldens matched no case; the first is number {first}."


def _subject(golden: AnyGolden) -> tuple[str | None, str | None]:
    """The stored trace or session that it names, and the user's first message."""
    if isinstance(golden, Golden):
        return golden.trace_id and golden.trace_id.lower(), golden.input
    said = [turn.content for turn in golden.turns if turn.role == "user"] + (golden.user_turns or [])
    return golden.session_id, said[0] if said else None


def _spaced(text: str) -> str:
    """Also undoes what a Mac or a word processor does to accents and quotes."""
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", text).translate(_PLAIN_QUOTES)).split())
