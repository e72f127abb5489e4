"""From scores to verdicts on cases, and from verdicts to rates."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from spanscore_scorer.result import STAGES, Result, Score, Stage
from spanscore_scorer.statistics.intervals import wilson

Outcome = Literal["passed", "failed", "error", "not_applicable"]


def outcome(result: Result) -> Outcome:
    if result.status != "scored":
        return result.status
    return "passed" if result.passed else "failed"


def case_outcome(scores: Iterable[Score]) -> Outcome:
    """A case passes only if some metric applied and every one that applied passed."""
    outcomes = set(map(outcome, scores))
    worst_first: tuple[Outcome, ...] = ("failed", "error", "passed")
    return next((worst for worst in worst_first if worst in outcomes), "not_applicable")


def first_fault(scores: Iterable[Score]) -> Score | None:
    """The failure where the trouble starts: in the earliest turn, then at the earliest stage."""

    def position(score: Score) -> tuple[float, int]:
        return score.turn or float("inf"), STAGES.index(score.stage) if score.stage else len(STAGES)

    return min((score for score in scores if score.passed is False), key=position, default=None)


def by_case(scores: Iterable[Score]) -> dict[str, list[Score]]:
    grouped: defaultdict[str, list[Score]] = defaultdict(list)
    for score in scores:
        grouped[score.case_id].append(score)
    return grouped


@dataclass
class Tally:
    counts: Counter[Outcome] = field(default_factory=Counter)
    evidence_missing: int = 0
    """How many of the not applicable ones lacked evidence that they should have had."""

    @property
    def judged(self) -> int:
        """The denominator of the pass rate. Errors stay in it, so that a failing judge cannot lift the rate."""
        return self.counts["passed"] + self.counts["failed"] + self.counts["error"]

    @property
    def pass_rate(self) -> float | None:
        return self.counts["passed"] / self.judged if self.judged else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return wilson(self.counts["passed"], self.judged) if self.judged else None


@dataclass
class Summary:
    """Running totals, whose size does not grow with the number of cases."""

    cases: Tally = field(default_factory=Tally)
    metrics: defaultdict[tuple[str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    """By metric and method."""
    first_stages: Counter[Stage | None] = field(default_factory=Counter)
    """Failed cases by their first faulty stage; None where the metric, such as a budget, blames no stage."""

    def add(self, scores: Sequence[Score]) -> None:
        """All the scores of a case must come in one call."""
        for score in scores:
            tally = self.metrics[score.metric, score.method]
            tally.counts[outcome(score)] += 1
            tally.evidence_missing += score.evidence_missing
        for own in by_case(scores).values():
            verdict = case_outcome(own)
            self.cases.counts[verdict] += 1
            if verdict == "failed" and (fault := first_fault(own)):
                self.first_stages[fault.stage] += 1
