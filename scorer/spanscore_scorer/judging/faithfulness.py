"""Faithfulness by a judge: a verdict on each sentence of the answer, backed by a quote that code then looks up.

A lead-in or a table's header is no claim; an item or row is read together with it. The arguments of a successful call
show that the action was taken with those values, and nothing else.
"""

from functools import cache
from typing import NamedTuple

from msgspec import structs

from spanscore_collector.case import Case
from spanscore_scorer.grounding.evidence import EvidencePassage, by_turn
from spanscore_scorer.grounding.text.claims import makes_claim
from spanscore_scorer.grounding.text.sentences import Sentence, is_question, split_sentences
from spanscore_scorer.grounding.verdicts import ClaimVerdict, Verdict, summarise
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.judging.questions import Finding, Question, decide
from spanscore_scorer.judging.quotes import Quotable, figures, quoted_pieces
from spanscore_scorer.judging.tally import unless_gap
from spanscore_scorer.judging.transcript import answer_span, transcript_gap, user_messages
from spanscore_scorer.result import Result

_LABELS = ("supported", "contradicted", "harmless", "unsupported", "no_claim")
_PASSING: dict[str, Verdict] = {"supported": "supported", "harmless": "harmless"}


class _Candidate(NamedTuple):
    sentence: Sentence
    block: Block
    gap: str | None
    looks_like_a_claim: bool


async def judge_faithfulness(case: Case, judge: Consultation, *, threshold: float, strict: bool = False) -> Result:
    evidence, candidates = _gather(case)
    worth_asking = any(candidate.looks_like_a_claim for candidate in candidates)
    claims = await _judge_claims(case, judge, evidence, candidates, strict) if worth_asking else []
    gap = next((candidate.gap for candidate in reversed(candidates) if candidate.gap), None)
    return unless_gap(summarise(claims, case, threshold=threshold, gap=gap), transcript_gap(case), passed=True)


async def _judge_claims(
    case: Case, judge: Consultation, evidence: list[Block], candidates: list[_Candidate], strict: bool
) -> list[ClaimVerdict]:
    quotable = Quotable(evidence)
    courtesies = {candidate.block.text for candidate in candidates if not candidate.looks_like_a_claim}

    def verify(finding: Finding) -> Finding:
        if finding.verdict == "harmless":
            if strict:
                return structs.replace(finding, verdict="unsupported")
            if not figures(finding.block.text) <= known_figures():
                why = "the judge found it harmless, but it has a figure that is not in the evidence"
                return structs.replace(finding, verdict="unsupported", why=why)
            has_quote = bool(quoted_pieces(finding.quote))
            return quotable.verify(finding, claimed="harmless", otherwise="unsupported") if has_quote else finding
        # Judges often call a pleasantry "supported" and have nothing to quote for it.
        otherwise = "no_claim" if finding.block.text in courtesies else "unsupported"
        return quotable.verify(finding, claimed="supported", otherwise=otherwise)

    question = Question(
        "faithfulness",
        _LABELS,
        [candidate.block for candidate in candidates],
        sources=evidence,
        background=user_messages(case),
        extra="quote",
        verify=verify,
    )
    known_figures = cache(lambda: figures("\n".join(block.text for block in (*evidence, *question.background))))
    claims = []
    for candidate, finding in zip(candidates, await decide(judge, question), strict=True):
        if finding.verdict != "no_claim":
            claims.append(_claim(candidate, finding, quotable.source_of(finding)))
        elif candidate.looks_like_a_claim and not figures(finding.block.text) <= known_figures():
            # A judge that waves a sentence through must not thereby hide a figure that came from nowhere.
            why = "the judge saw no claim in it, but it has a figure that is not in the evidence"
            claims.append(structs.replace(_claim(candidate, finding, None), verdict="unverifiable", why=why))
    return claims


def _gather(case: Case) -> tuple[list[Block], list[_Candidate]]:
    """Every sentence goes to the judge, since a question or an apology can carry a claim too."""
    evidence: list[Block] = []
    candidates = []
    for number, turn, known in by_turn(case):
        evidence += [block for passage in known.added if (block := _evidence_block(passage, number)).text]
        for sentence in split_sentences(turn.output or ""):
            block = Block("claim", sentence.text, "", number, answer_span(turn))
            candidates.append(_Candidate(sentence, block, known.gap, makes_claim(sentence.text)))
    return evidence, candidates


def _evidence_block(passage: EvidencePassage, turn: int | None) -> Block:
    text = f"{passage.name}: {passage.text}" if passage.name else passage.text
    if passage.source == "user":  # a question supports nothing, and must not be quoted as if it did
        text = "\n".join(sentence.text for sentence in split_sentences(text) if not is_question(sentence.text))
    return Block("evidence", text, f"source={passage.source}", turn, passage.span_id)


def _claim(candidate: _Candidate, finding: Finding, source: Block | None) -> ClaimVerdict:
    verdict = _PASSING.get(finding.verdict, "unsupported")
    # What is missing from incomplete evidence may be true. What the evidence is shown to deny is not.
    if verdict == "unsupported" and candidate.gap and not (finding.verdict == "contradicted" and source):
        verdict = "unverifiable"
    return ClaimVerdict(
        text=candidate.sentence.text,
        start=candidate.sentence.start,
        end=candidate.sentence.end,
        verdict=verdict,
        evidence=finding.quote if source else None,
        span_id=source.span_id if source else None,
        turn=candidate.block.turn,
        why=finding.why,
    )
