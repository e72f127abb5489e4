"""What the scores of a case say of each of its spans."""

from collections import defaultdict
from collections.abc import Iterable

from spanscore_console.web.claims import claims_in
from spanscore_scorer.result import Score

Mark = tuple[str, str]
"""A tone and a few words."""

EVIDENCE = ("plain", "evidence")


def marks_of(scores: Iterable[Score], turn: int | None = None) -> dict[str, list[Mark]]:
    """By span id. With `turn`, a conversation's failure in another turn is left out."""
    marks: defaultdict[str, dict[Mark, None]] = defaultdict(dict)
    for score in scores:
        if score.passed is False and (turn is None or score.turn in (None, turn)):
            # A span that only holds the evidence against a claim did nothing wrong.
            sources = {claim.span_id for claim in claims_in([score])} - set(score.span_ids[:1])
            blame = ("failed", "↻ repeat" if score.stage == "loop" else f"✕ {score.metric}")
            for span_id in (*score.span_ids, *filter(None, sources)):
                marks[span_id][EVIDENCE if span_id in sources else blame] = None
    return {span_id: [mark for mark in own if mark != EVIDENCE] or [EVIDENCE] for span_id, own in marks.items()}
