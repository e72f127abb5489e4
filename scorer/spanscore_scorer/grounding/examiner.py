"""Takes a case through the local method, and gives a verdict on each claim."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from spanscore_collector.case import Case
from spanscore_scorer.grounding.checker.base import ModelUnavailable
from spanscore_scorer.grounding.checker.loading import CHECKER
from spanscore_scorer.grounding.evidence import by_turn
from spanscore_scorer.grounding.figures.faults import Fault, faults_in
from spanscore_scorer.grounding.index.pieces import Piece
from spanscore_scorer.grounding.inquiry import Inquiry, Reading, Session
from spanscore_scorer.grounding.plain import is_plain
from spanscore_scorer.grounding.text.claims import find_abstention
from spanscore_scorer.grounding.text.language import is_english
from spanscore_scorer.grounding.text.sentences import Sentence
from spanscore_scorer.grounding.text.words import terms_in
from spanscore_scorer.grounding.verdicts import ClaimVerdict, Verdict, shortened

if TYPE_CHECKING:
    from spanscore_scorer.grounding.checker.network import Doubt

THRESHOLD = 2.35
"""The log-odds above which a statement is unsupported. training/README.md says how it was chosen."""

_FOR_SUSPICION = 1.5  # added to the log-odds when code finds a figure wrong, or no evidence but the user's words
_MOST_STATEMENTS = 400  # of one answer; the model takes about 50 ms for each
_OTHER_LANGUAGE = "outside English the local method checks only figures, dates and ids; name a judge for the wording"
_NO_MODEL = "the checker's model is missing ({}); get it with `spanscore download`"

Ask = Callable[[Reading], list["Doubt"]]


class Examination:
    def __init__(self, case: Case, ask: Ask = CHECKER.doubts) -> None:
        self.lacked_model = False
        self._session, self._ask = Session(), ask
        self.claims: list[ClaimVerdict] = []
        """Of every turn, each against the evidence known by then."""
        for number, turn, evidence in by_turn(case):
            self._session.add_turn(evidence.added)
            if turn.output is not None:
                self.claims += self._answer(_Turn(number, evidence.gap), turn, turn.output)

    def _answer(self, turn: "_Turn", case: Case, answer: str) -> Iterator[ClaimVerdict]:
        if not answer.strip():
            yield turn.verdict(Sentence(answer, 0, len(answer)), "unverifiable", "the answer is empty")
            return
        is_foreign = not is_english(answer)
        inquiries = self._session.inquire(answer, is_foreign=is_foreign, most=_MOST_STATEMENTS)
        unread = self._unread(inquiries, case, answer)
        plain = {inquiry for inquiry in inquiries if is_plain(inquiry, self._session.index)}
        rest = [inquiry for inquiry in inquiries if inquiry not in plain]
        doubts, why_not = ({}, _OTHER_LANGUAGE) if is_foreign else self._doubts(rest)
        claims = []
        for inquiry in inquiries:
            if inquiry in plain:
                claims.append(turn.supported(inquiry, "is in the evidence as it stands"))
            elif claim := self._decide(turn, inquiry, doubts.get(inquiry), why_not, is_foreign):
                claims.append(claim)
        if not claims and any(case.retrieval_context or []) and (abstention := find_abstention(answer)):
            claims = [turn.verdict(abstention, "supported", "declines to answer from the evidence, and adds nothing")]
        yield from claims
        if unread:
            yield turn.verdict(unread[0], "unverifiable", unread[1])

    def _unread(self, inquiries: list[Inquiry], case: Case, answer: str) -> tuple[Sentence, str] | None:
        """The end of an answer that is too long or was cut, which is taken out of the inquiries."""
        is_long = len(inquiries) == _MOST_STATEMENTS
        if not (is_long or "output" in case.cut):
            return None
        last = inquiries.pop().statement.sentence if inquiries else Sentence(answer, 0, len(answer))
        return (
            last,
            f"only an answer's first {_MOST_STATEMENTS - 1} sentences are checked"
            if is_long
            else "the answer was cut when it was recorded",
        )

    def _doubts(self, inquiries: list[Inquiry]) -> tuple[dict[Inquiry, "Doubt"], str]:
        doubts: dict[Inquiry, Doubt] = {}
        try:
            for reading in self._session.readings(inquiries):
                doubts |= zip(reading.inquiries, self._ask(reading), strict=True)
        except ModelUnavailable as error:
            self.lacked_model = True
            return doubts, _NO_MODEL.format(error)
        return doubts, ""

    def _decide(
        self, turn: "_Turn", inquiry: Inquiry, doubt: "Doubt | None", why_not: str, is_foreign: bool
    ) -> ClaimVerdict | None:
        statement = inquiry.statement
        near = [*inquiry.best, *sorted(self._session.index.premise(inquiry.best), key=lambda piece: piece.place)]
        faults = list(faults_in(statement.text, inquiry.figures, near, is_foreign=is_foreign))
        if not statement.is_claim:  # a question may propose an amount, but takes an id for granted
            faults = [fault for fault in faults if fault.is_id and fault.rival]
        in_other_language = any(map(_is_foreign_prose, near[:3]))
        if in_other_language and not is_foreign:  # it may spell the figure out
            faults = [fault for fault in faults if fault.is_id or fault.rival]
        is_suspect = bool(faults) or (statement.is_claim and self._session.index.has_only_the_user)
        if doubt and doubt.odds + _FOR_SUSPICION * is_suspect <= THRESHOLD:
            faults = [fault for fault in faults if fault.is_id]
        elif doubt and in_other_language:
            doubt, why_not = None, _OTHER_LANGUAGE
        elif doubt and not faults:
            faults = [Fault(_why_doubted(inquiry, doubt), False, None)]
        if faults:
            return turn.unsupported(inquiry, faults[0])
        if not statement.is_claim:
            return None
        return (
            turn.supported(inquiry, "follows from the evidence")
            if doubt
            else turn.verdict(statement.sentence, "unverifiable", why_not)
        )


@dataclass
class _Turn:
    number: int | None
    gap: str | None
    """Why the evidence is incomplete, if it is."""

    def supported(self, inquiry: Inquiry, why: str) -> ClaimVerdict:
        return self.verdict(inquiry.statement.sentence, "supported", why, _nearest(inquiry))

    def unsupported(self, inquiry: Inquiry, fault: Fault) -> ClaimVerdict:
        """What incomplete evidence lacks may be true. What it contradicts is not."""
        if self.gap and not _is_contradicted(inquiry, fault):
            return self.verdict(inquiry.statement.sentence, "unverifiable", self.gap, _nearest(inquiry))
        return self.verdict(inquiry.statement.sentence, "unsupported", fault.why, fault.rival or _nearest(inquiry))

    def verdict(self, sentence: Sentence, verdict: Verdict, why: str, piece: Piece | None = None) -> ClaimVerdict:
        return ClaimVerdict(
            text=sentence.text,
            start=sentence.start,
            end=sentence.end,
            verdict=verdict,
            evidence=_excerpt(piece) if piece else None,
            span_id=piece.passage.span_id if piece else None,
            turn=self.number,
            why=why,
        )


def _is_foreign_prose(piece: Piece) -> bool:
    return piece.passage.is_foreign and piece.passage.source != "user" and not piece.fields


def _is_contradicted(inquiry: Inquiry, fault: Fault) -> bool:
    """One piece of evidence has all of the claim's words and values, but for a figure for which it has another."""
    keys = {key for piece in inquiry.best[:1] for each in piece.lineage for key in each.keys}
    other_figures = [value for value, _ in inquiry.figures if keys.isdisjoint(value.readings)]
    has_rival = fault.rival in inquiry.best[:1] and not fault.is_id
    terms = set(terms_in(inquiry.statement.text)).difference(*(terms_in(value.text) for value in other_figures))
    return bool(terms) and terms <= keys and len(other_figures) <= has_rival


def _nearest(inquiry: Inquiry) -> Piece | None:
    given = (piece for piece in inquiry.best if piece.passage.source not in ("user", "tool_call"))
    return next(given, inquiry.best[0] if inquiry.best else None)


def _excerpt(piece: Piece) -> str:
    return shortened(piece.text.rstrip(";:"))


def _why_doubted(inquiry: Inquiry, doubt: "Doubt") -> str:
    text = inquiry.statement.text
    start, end = doubt.words or (0, len(text))
    start, end = text.rfind(" ", 0, start + 1) + 1, (text + " ").find(" ", max(end - 1, start + 1))
    words = text[start:end].strip(" .,;:!()")
    subject = f'"{words}" is ' if 0 < len(words) < 0.7 * len(text) else ""  # the claim itself is quoted beside this
    nearest = _nearest(inquiry)
    return f"{subject}not borne out by " + (f'"{_excerpt(nearest)}"' if nearest else "the evidence")
