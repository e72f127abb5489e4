"""The one rule by which scores make a case passed, failed or unchecked.

SQL has the same rule in the macros `standing_rank` and `fault_order`, and a property test holds the two together.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from spanscore_collector.case import Case
from spanscore_scorer.result import STAGES, Result, Score, Stage

Outcome = Literal["passed", "failed", "unchecked"]

Standing = Literal["not_applicable", "passed", "no_evidence", "error", "failed", "crashed"]
"""An outcome with its cause, on one metric or on all."""
STANDINGS: tuple[Standing, ...] = ("not_applicable", "passed", "no_evidence", "error", "failed", "crashed")
"""By rank. A case stands as the highest of its scores does."""
FAILED: tuple[Standing, ...] = ("failed", "crashed")
UNSCORED: tuple[Standing, ...] = ("error", "no_evidence")

Verdict = Literal["passed", "failed", "error", "not_applicable"]
"""What one score says by itself."""

Origin = Stage | Literal["application", "none"]
"""Where a failure starts: at a stage, in a crash or time-out, or at no one stage, as a budget's does."""
ORIGINS: tuple[Origin, ...] = ("application", *STAGES, "none")
"""Within a turn a crash comes first, since what it cut short cannot be blamed for what is missing."""

_RANKS = {standing: rank for rank, standing in enumerate(STANDINGS)}


class Fault(NamedTuple):
    origin: Origin
    turn: int | None = None
    score: Score | None = None
    """None for a crash."""


def verdict_of(result: Result) -> Verdict:
    if result.status != "scored":
        return result.status
    return "passed" if result.passed else "failed"


def standing_of(result: Result, *, crashed: bool = False) -> Standing:
    return after_crash("no_evidence" if result.evidence_missing else verdict_of(result), crashed)


def after_crash(found: Standing, crashed: bool) -> Standing:
    """A crash fails every metric but those that have nothing to check in the case."""
    return "crashed" if crashed and found != "not_applicable" else found


def case_standing(results: Iterable[Result], *, crashed: bool = False) -> Standing:
    return "crashed" if crashed else highest(map(standing_of, results))


def highest(standings: Iterable[Standing]) -> Standing:
    return max(standings, key=_RANKS.__getitem__, default="not_applicable")


def outcome_of(standing: Standing) -> Outcome:
    return "passed" if standing == "passed" else "failed" if standing in FAILED else "unchecked"


def case_outcome(results: Iterable[Result], crashed: bool = False) -> Outcome:
    return outcome_of(case_standing(results, crashed=crashed))


def crash_of(case: Case) -> Fault | None:
    if case.error is None:
        return None
    return Fault("application", next((number for number, turn in enumerate(case.turns, 1) if turn.error), None))


def first_fault(scores: Iterable[Score], crash: Fault | None = None) -> Fault | None:
    """Where the trouble starts: in the earliest turn, then at the earliest stage."""
    faults = [Fault(score.stage or "none", score.turn, score) for score in scores if score.passed is False]
    return min([crash, *faults] if crash else faults, key=_position, default=None)


def first_failed_score(scores: Iterable[Score]) -> Score | None:
    return fault.score if (fault := first_fault(scores)) else None


def by_case(scores: Iterable[Score]) -> dict[str, list[Score]]:
    grouped: defaultdict[str, list[Score]] = defaultdict(list)
    for score in scores:
        grouped[score.case_id].append(score)
    return grouped


def _position(fault: Fault) -> tuple[float, int]:
    return fault.turn or float("inf"), ORIGINS.index(fault.origin)
