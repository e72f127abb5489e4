"""The local method: rules for what is exact, then fitted weights for how a claim is worded."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from spanscore_collector.case import Case
from spanscore_scorer.evidence import Evidence, by_turn
from spanscore_scorer.grounding.claims import find_abstention, is_offer, split_claims
from spanscore_scorer.grounding.fields import terms_of_key
from spanscore_scorer.grounding.flag_checks import check_flags
from spanscore_scorer.grounding.index import Occurrence, Unit
from spanscore_scorer.grounding.inquiry import Finding, Inquiry, Sources
from spanscore_scorer.grounding.language import is_english
from spanscore_scorer.grounding.negation_checks import check_alternatives, check_negation
from spanscore_scorer.grounding.reading import read
from spanscore_scorer.grounding.record_checks import check_records, check_timetable
from spanscore_scorer.grounding.sentences import Sentence, is_list_item, split_sentences
from spanscore_scorer.grounding.state_checks import check_states
from spanscore_scorer.grounding.value_checks import check_values
from spanscore_scorer.grounding.verdicts import ClaimVerdict, Verdict, shortened
from spanscore_scorer.grounding.wording import add_context, compare_wording, doubt
from spanscore_scorer.grounding.wording_checks import check_wording

_CHECKS = (check_values, check_records, check_timetable, check_flags, check_states, check_negation, check_alternatives)
OTHER_LANGUAGE = "the local method checks English only; name a judge for other languages"


@dataclass
class Examined:
    """A claim after the rules, before the weights."""

    claim: Sentence
    turn: int | None
    gap: str | None
    findings: list[Finding]
    features: dict[str, float] | None = None
    """None if its wording leaves nothing to weigh."""
    new_words: tuple[str, ...] = ()
    excerpt: str | None = None
    span_id: str | None = None
    why_supported: str = "found in the evidence"

    @property
    def decisive(self) -> Finding | None:
        decisive = [finding for finding in self.findings if finding.decisive]
        return max(decisive, key=lambda finding: finding.contradicts, default=None)

    def verdict(self, weights: Mapping[str, float]) -> ClaimVerdict:
        verdict: Verdict = "supported"
        why = self.why_supported
        finding = self.decisive
        if finding or (self.features and doubt(self.features, weights) > 0):
            why = finding.why if finding else self._why_doubted()
            verdict = "unsupported"
            if self.gap and not (finding and all(each.contradicts for each in self.findings if each.decisive)):
                verdict, why = "unverifiable", self.gap
        text, start, end = self.claim.text, self.claim.start, self.claim.end
        return ClaimVerdict(
            text=text,
            start=start,
            end=end,
            verdict=verdict,
            evidence=self.excerpt,
            span_id=self.span_id,
            turn=self.turn,
            why=why,
        )

    def _why_doubted(self) -> str:
        if self.findings:
            return self.findings[0].why
        if self.new_words:
            return f"not in the evidence: {', '.join(self.new_words[:8])}"
        return "its words are in the evidence, but not together"


def examine(case: Case) -> Iterator[Examined]:
    """Every claim of every turn, each against the evidence known by then."""
    sources = Sources()
    for number, turn, evidence in by_turn(case):
        sources.evidence.add(passage for passage in evidence.added if passage.source != "user")
        sources.user.add(passage for passage in evidence.added if passage.source == "user")
        for sentence in split_sentences(turn.input or ""):
            sources.topic.update(Inquiry(read(sentence.text), sources).keys)
        answer = turn.output or ""
        if not is_english(answer):
            yield _unverifiable(Sentence(answer, 0, len(answer)), number, OTHER_LANGUAGE)
            continue
        claims = split_claims(answer)
        if "output" in turn.cut:
            last = claims.pop() if claims else Sentence(answer, 0, len(answer))
            yield from _examine_turn(answer, claims, number, evidence, sources)
            yield _unverifiable(last, number, "the answer was cut when it was recorded")
            continue
        yield from _examine_turn(answer, claims, number, evidence, sources)
        if not claims and any(turn.retrieval_context or []) and (abstention := find_abstention(answer)):
            yield Examined(
                abstention, number, None, [], why_supported="declines to answer from the evidence, and adds nothing"
            )


def _unverifiable(claim: Sentence, number: int | None, why: str) -> Examined:
    return Examined(claim, number, why, [Finding("unverifiable", why)])


def _examine_turn(
    answer: str, claims: list[Sentence], number: int | None, evidence: Evidence, sources: Sources
) -> list[Examined]:
    examined = []
    wordings = []
    retrieved = " ".join(
        passage.text[:500]
        for passage in evidence.added
        if passage.source == "retrieval" and passage.text[0] not in "{["
    )
    gap = evidence.gap or (None if is_english(retrieved) else OTHER_LANGUAGE)
    for claim in claims:
        inquiry = Inquiry(read(claim.text), sources)
        if not inquiry.keys:
            continue
        findings = [finding for check in _CHECKS for finding in check(inquiry)]
        wording = compare_wording(inquiry, findings)
        findings += check_wording(inquiry, wording)
        if wording.is_plain and not (findings or inquiry.content or inquiry.claim.values or inquiry.nearest):
            continue  # "That is right" has nothing in it to check, and must not pass for that
        one = Examined(claim, number, gap, findings, new_words=tuple(wording.new_words))
        if not is_offer(claim.text) and not wording.is_plain:
            one.features = wording.features
        where = one.decisive.where if one.decisive else None
        nearest = inquiry.nearest or (sources.user.best_units(inquiry.keys, 1) if inquiry.is_personal else [])
        if where := where or (Occurrence(nearest[0]) if nearest else None):
            one.excerpt = where.field.shown if where.field else _excerpt(where.unit, inquiry)
            one.excerpt, one.span_id = shortened(one.excerpt), where.unit.passage.span_id
        examined.append(one)
        wordings.append(wording)
    add_context(wordings, [is_list_item(one.claim, answer) for one in examined])
    return examined


def _excerpt(unit: Unit, inquiry: Inquiry) -> str:
    fields = (unit.fields or [])[:100]
    named = [
        field for field in fields if inquiry.keys.intersection((*field.key_terms, *terms_of_key(field.value_text)))
    ]
    shown = fields if len(fields) <= 6 or not named else named
    return unit.text or ", ".join(field.shown for field in shown)
