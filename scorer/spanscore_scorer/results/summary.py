"""From scores to verdicts on cases, and from verdicts to rates."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal
from zlib import crc32

from spanscore_scorer.result import STAGES, Result, Score, Stage
from spanscore_scorer.sampling.design import Chance
from spanscore_scorer.statistics.intervals import wilson
from spanscore_scorer.statistics.weighted import Sums, pooled, sums_of_clusters, weighted_rate

Outcome = Literal["passed", "failed", "error", "not_applicable"]

MOST_SESSIONS = 50_000
"""Further sessions are pooled at random into this many groups, which bounds memory. Groups of whole
sessions are as independent as sessions are, so the interval still holds."""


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
    _weighed: Counter[Outcome] = field(default_factory=Counter)
    """Those of the counts that have a weight other than 1, or a session."""
    _alone: Counter[tuple[float, bool]] = field(default_factory=Counter)
    _sessions: dict[str | int, tuple[float, float]] = field(default_factory=dict)

    def weigh(self, verdict: Outcome, weight: float, session_id: str | None) -> None:
        """Says of a case that is already counted how many it stands for, and which others it tends to agree with."""
        if verdict == "not_applicable":
            return
        self._weighed[verdict] += 1
        if session_id is None:
            self._alone[weight, verdict == "passed"] += 1
            return
        has_room = len(self._sessions) < MOST_SESSIONS or session_id in self._sessions
        group = session_id if has_room else crc32(session_id.encode()) % MOST_SESSIONS
        total, passed = self._sessions.get(group, (0.0, 0.0))
        self._sessions[group] = total + weight, passed + weight * (verdict == "passed")

    @property
    def judged(self) -> int:
        """The denominator of the pass rate. Errors stay in it, so that a failing judge cannot lift the rate."""
        return self.counts["passed"] + self.counts["failed"] + self.counts["error"]

    @property
    def sums(self) -> Sums:
        plain = self.counts - self._weighed
        alone = self._alone + Counter({(1.0, True): plain["passed"], (1.0, False): plain["failed"] + plain["error"]})
        alike = [
            Sums(*(count * part for part in sums_of_clusters([(weight, weight * passed)])))
            for (weight, passed), count in alone.items()
        ]
        return pooled([sums_of_clusters(self._sessions.values()), *alike])

    @property
    def pass_rate(self) -> float | None:
        sums = self.sums
        return sums.y / sums.w if sums.w else None

    @property
    def interval(self) -> tuple[float, float] | None:
        if not self._weighed:
            return wilson(self.counts["passed"], self.judged) if self.judged else None
        estimate = weighted_rate(self.sums)
        return (estimate.low, estimate.high) if estimate else None


@dataclass
class Summary:
    """Running totals, of bounded size."""

    cases: Tally = field(default_factory=Tally)
    metrics: defaultdict[tuple[str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    """By metric and method."""
    first_stages: Counter[Stage | None] = field(default_factory=Counter)
    """Failed cases by their first faulty stage; None where the metric, such as a budget, blames no stage."""
    stage_weights: defaultdict[Stage | None, float] = field(default_factory=lambda: defaultdict(float))
    """How many failed cases those stand for."""
    represented: float = 0.0
    """How many cases all the scored ones stand for."""
    unknown_upstream: int = 0
    """Cases whose application did not say at what rate it kept traces."""

    def add(self, scores: Sequence[Score], chances: Mapping[str, Chance] | None = None) -> None:
        """All the scores of a case must come in one call. With `chances`, by case id, the rates are weighted."""
        for score in scores:
            tally = self.metrics[score.metric, score.method]
            tally.counts[outcome(score)] += 1
            tally.evidence_missing += score.evidence_missing
        for case_id, own in by_case(scores).items():
            verdict, weight = case_outcome(own), 1.0
            self.cases.counts[verdict] += 1
            if chances:
                chance, session_id = chances[case_id], own[0].session_id
                self.unknown_upstream += chance.upstream is None
                if (weight := chance.weight) != 1 or session_id is not None:
                    self.cases.weigh(verdict, weight, session_id)
                    for score in own:
                        self.metrics[score.metric, score.method].weigh(outcome(score), weight, session_id)
            self.represented += weight
            if verdict == "failed" and (fault := first_fault(own)):
                self.first_stages[fault.stage] += 1
                self.stage_weights[fault.stage] += weight
