"""Finds and marks, in an answer, the claims that a score did not find supported."""

from collections.abc import Iterable, Iterator

import msgspec
from markupsafe import Markup

from spanscore_console.escaping import for_terminal
from spanscore_scorer.grounding import ClaimVerdict
from spanscore_scorer.result import Score

_MARK = Markup('<mark class="{0}" title="{0}: {1}">{2}</mark>')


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
    order = ("unsupported", "unverifiable", "harmless", "supported")
    return sorted(wanted.values(), key=lambda claim: order.index(claim.verdict))


def marked(text: str, claims: Iterable[ClaimVerdict], offset: int = 0) -> Markup:
    """As HTML. `offset` is where the text starts in its answer."""
    html = []
    for piece, claim in highlighted(text, claims, offset):
        visible = for_terminal(piece.replace("\r\n", "\n"))
        html.append(_MARK.format(claim.verdict, for_terminal(claim.why), visible) if claim else visible)
    return Markup().join(html)


def highlighted(
    answer: str, claims: Iterable[ClaimVerdict], offset: int = 0
) -> Iterator[tuple[str, ClaimVerdict | None]]:
    """The whole answer in pieces, each with the doubtful claim that covers it, if any."""
    doubtful = [claim for claim in claims if claim.verdict != "supported" and claim.start is not None and claim.end]
    done = 0
    for claim in sorted(doubtful, key=lambda claim: claim.start or 0):
        start, end = max((claim.start or 0) - offset, done), min((claim.end or 0) - offset, len(answer))
        if start < end:
            yield answer[done:start], None
            yield answer[start:end], claim
            done = end
    yield answer[done:], None
