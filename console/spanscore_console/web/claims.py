"""Finds, in an answer, the claims that a score did not find supported."""

from collections.abc import Iterable, Iterator

import msgspec

from spanscore_scorer.grounding.verdicts import ClaimVerdict
from spanscore_scorer.result import Score


def claims_in(scores: Iterable[Score], turn: int | None = None) -> list[ClaimVerdict]:
    """The worst first. With `turn`, of a whole conversation's claims only those made in that turn."""
    found = []
    for score in scores:
        try:
            found += msgspec.convert((score.details or {}).get("claims", ()), list[ClaimVerdict])
        except msgspec.ValidationError:
            continue  # a user's own metric may mean something else by "claims"
    wanted: dict[object, ClaimVerdict] = {}  # several scores may have found the same
    for claim in found:
        if turn is None or claim.turn in (None, turn):
            wanted.setdefault((claim.text, claim.start, claim.verdict), claim)
    return sorted(wanted.values(), key=lambda claim: ("unsupported", "unverifiable", "supported").index(claim.verdict))


def highlighted(answer: str, claims: Iterable[ClaimVerdict]) -> Iterator[tuple[str, ClaimVerdict | None]]:
    """The whole answer in pieces, each with the doubtful claim that covers it, if any."""
    doubtful = [claim for claim in claims if claim.verdict != "supported" and claim.start is not None and claim.end]
    done = 0
    for claim in sorted(doubtful, key=lambda claim: claim.start or 0):
        start, end = max(claim.start or 0, done), min(claim.end or 0, len(answer))
        if start < end:
            yield answer[done:start], None
            yield answer[start:end], claim
            done = end
    yield answer[done:], None
