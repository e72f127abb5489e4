"""Turns verdicts on claims into a result, for the local and the judged method alike."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Literal, get_args

from msgspec import Struct, to_builtins

from spanscore_collector.case import Case, Retrieval
from spanscore_scorer.grounding.blame import blamed_spans
from spanscore_scorer.result import Result, not_applicable, scored

Verdict = Literal["supported", "unsupported", "unverifiable", "harmless"]
"""Only a judge says "harmless", of a sentence that adds no more than tone or general advice."""

_QUOTED_CLAIMS = 3
_LONGEST_QUOTE = 300


class ClaimVerdict(Struct, frozen=True, kw_only=True):
    text: str
    start: int | None
    end: int | None
    """Offsets in the output of the claim's turn."""
    verdict: Verdict
    evidence: str | None = None
    """The part of the evidence that supports it, contradicts it or is most like it."""
    span_id: str | None = None
    """The span that holds that evidence."""
    turn: int | None = None
    why: str = ""


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + "…"


def summarise(claims: Sequence[ClaimVerdict], case: Case, *, threshold: float, gap: str | None = None) -> Result:
    """The score is the share of claims that are supported. `gap` says why some are unverifiable.

    If passing or failing depends on how the unverifiable claims would turn out, there is no score. A harmless claim
    counts as supported if the rest of it is, and otherwise not at all.
    """
    if not claims:
        return not_applicable("The answer makes no claim: it only greets, asks, offers or declines.")
    details = {"claims": to_builtins(list(claims))}
    supported, unsupported, unverifiable, harmless = (
        [claim for claim in claims if claim.verdict == verdict] for verdict in get_args(Verdict)
    )
    supported += [claim for claim in harmless if claim.evidence]
    if not (claims := [claim for claim in claims if claim.verdict != "harmless" or claim.evidence]):
        return not_applicable(f"The answer makes no claim to check.{_beyond(harmless)}", details=details)
    score = len(supported) / len(claims)
    if score < threshold <= (len(supported) + len(unverifiable)) / len(claims):
        reason = f'Cannot check "{shortened(unverifiable[0].text)}": {gap or unverifiable[0].why}.'
        return not_applicable(reason, evidence_missing=True, details=details)
    reason = f"{len(supported)} of {len(claims)} claims supported."
    if unsupported:
        quotes = [
            f'"{shortened(claim.text)}"' + (f" ({claim.why})" if claim.why else "")
            for claim in unsupported[:_QUOTED_CLAIMS]
        ]
        more = f"; and {len(unsupported) - _QUOTED_CLAIMS} more" if len(unsupported) > _QUOTED_CLAIMS else ""
        reason += f" Unsupported: {'; '.join(quotes)}{more}."
    if unverifiable:
        reason += f" {len(unverifiable)} could not be checked."
    reason += _beyond(harmless)
    passed = score >= threshold
    blamed = claims if passed else unsupported
    turns = [case.turns[claim.turn - 1] if claim.turn else case for claim in blamed]
    if passed:
        span_ids = [*(turn.answer_span_id for turn in turns), *(claim.span_id for claim in blamed)]
    else:
        span_ids = [span for number, some in groupby(blamed, attrgetter("turn")) for span in _blame(case, number, some)]
    empty = () if passed else _empty_retrievals(turns[0])
    return scored(
        score,
        passed=passed,
        reason=f"Nothing was retrieved. {reason}" if empty else reason,
        span_ids=[*(found.span_id for found in empty), *span_ids],
        stage="retrieval" if empty else "generation",
        turn=blamed[0].turn,
        details=details,
    )


def _beyond(harmless: Sequence[ClaimVerdict]) -> str:
    more = f" and {len(harmless) - 1} more" if len(harmless) > 1 else ""
    return f' Beyond the evidence, but harmless: "{shortened(harmless[0].text)}"{more}.' if harmless else ""


def _blame(case: Case, number: int | None, claims: Iterable[ClaimVerdict]) -> list[str | None]:
    turn = case.turns[number - 1] if number else case
    return blamed_spans(turn, [(claim.text, claim.evidence) for claim in claims])


def _empty_retrievals(turn: Case) -> tuple[Retrieval, ...]:
    """Its retrievals, if they found nothing and no tool gave anything either. The fault then starts there."""
    has_result = any(not call.error for call in turn.tools_called or ())
    found_some = any(chunk.text is None or chunk.text.strip() for chunk in turn.chunks)
    return () if has_result or found_some else turn.retrievals or ()
