"""The record of one evaluation: its attempts, their scores and their rates."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case
from spanscore_scorer.result import Score
from spanscore_scorer.results.summary import Outcome, case_outcome, first_fault, outcome
from spanscore_scorer.statistics import repeats
from spanscore_scorer.statistics.intervals import Estimate

Standing = Literal["passed", "failed", "crashed", "error", "no_evidence", "not_applicable"]
"""An outcome that also tells a crash of the application, and evidence that should be there and is not."""
UNSCORED: tuple[Standing, ...] = ("error", "no_evidence")


class Attempt(Struct, frozen=True, kw_only=True):
    """One golden, tried once."""

    golden_id: str
    """The golden's `id`, else a digest of its input: what pairs it with the same golden in another run."""
    repeat: int = 1
    case: Case
    scores: tuple[Score, ...] = ()
    app_error: str | None = None
    """The application raised or timed out, which fails the case."""
    fault: str | None = None
    """Trouble that is not the application's, such as a simulator fault or a missing trace: an error, not a failure."""
    stop_reason: str | None = None
    """Why a conversation ended."""

    @property
    def outcome(self) -> Outcome:
        if self.app_error or self.fault:
            return "failed" if self.app_error else "error"
        outcome = case_outcome(self.scores)
        lacks_evidence = any(score.evidence_missing for score in self.scores)
        return "not_applicable" if outcome == "passed" and lacks_evidence else outcome

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    def standing(self, metric: str | None = None) -> Standing:
        """On one metric, or on all together."""
        if metric is None:
            found, lacking = self.outcome, any(score.evidence_missing for score in self.scores)
        elif score := next((score for score in self.scores if score.metric == metric), None):
            found, lacking = outcome(score), score.evidence_missing
        else:
            found, lacking = "error", False
        if found == "not_applicable":
            return "no_evidence" if lacking else found
        return "crashed" if self.app_error else found

    @property
    def first_fault(self) -> Score | None:
        return first_fault(self.scores)

    @property
    def reason(self) -> str | None:
        """Why it did not pass."""
        if self.passed:
            return None
        doubtful = (score for score in self.scores if score.status == "error" or score.evidence_missing)
        worst = self.first_fault or next(doubtful, None)
        return self.app_error or self.fault or (f"{worst.metric}: {worst.reason}" if worst else "no metric applied")

    @property
    def trace_ids(self) -> list[str]:
        return [turn.trace_id for turn in self.case.turns or (self.case,) if turn.trace_id]


class MetricRecord(Struct, frozen=True):
    method: str
    key: str
    """Equal for two runs only if the metric's version, its settings and the judge are."""
    settings: dict[str, Any]
    requested: bool = True
    """False for a default metric that nobody named, which may apply to no case without failing a gate."""


class RunRecord(Struct, frozen=True, kw_only=True):
    id: str
    name: str | None = None
    app: str | None = None
    started_at: datetime
    finished_at: datetime
    git_commit: str | None = None
    git_dirty: bool | None = None
    dataset: str | None = None
    dataset_version: int | None = None
    goldens_digest: str | None = None
    judge: str | None = None
    metrics: dict[str, MetricRecord]
    repeats: int = 1
    planned: int
    """The number of attempts that were made. A stored run has fewer once some of its traces are pruned."""
    attempts: tuple[Attempt, ...]

    def __repr__(self) -> str:
        return f"<Run {self.id}: {sum(attempt.passed for attempt in self.attempts)} of {self.planned} passed>"

    @property
    def scores(self) -> list[Score]:
        return [score for attempt in self.attempts for score in attempt.scores]

    @property
    def failures(self) -> list[Attempt]:
        """Every attempt that did not pass, for whatever reason."""
        return [attempt for attempt in self.attempts if not attempt.passed]

    def by_golden(self) -> dict[str, list[Attempt]]:
        grouped: defaultdict[str, list[Attempt]] = defaultdict(list)
        for attempt in self.attempts:
            grouped[attempt.golden_id].append(attempt)
        return dict(grouped)

    def counts(self, metric: str | None = None) -> Counter[Standing]:
        self.check_metric(metric)
        return Counter(attempt.standing(metric) for attempt in self.attempts)

    def outcomes(self, metric: str | None = None) -> dict[str, list[bool]]:
        """Whether each repeat passed, by golden. A metric's leave out only the cases to which it does not apply."""
        self.check_metric(metric)
        found: defaultdict[str, list[bool]] = defaultdict(list)
        for attempt in self.attempts:
            standing = attempt.standing(metric)
            if metric is None or standing != "not_applicable":
                found[attempt.golden_id].append(standing == "passed")
        return dict(found)

    def check_metric(self, metric: str | None) -> None:
        if metric is not None and metric not in self.metrics:
            raise SpanscoreError(f"the run has no metric {metric!r}; it has {', '.join(self.metrics)}")

    @property
    def pass_rate(self) -> float:
        """The share of all attempts that passed."""
        return sum(attempt.passed for attempt in self.attempts) / self.planned if self.planned else 0.0

    def interval(self, metric: str | None = None, *, confidence: float = 0.95) -> Estimate | None:
        """The pass rate as (value, low, high), with repeats clustered by golden. None if there is no case."""
        return repeats.pass_rate(self.outcomes(metric), confidence)

    def pass_shares(self, metric: str | None = None) -> dict[str, float]:
        """The share of its repeats that each golden passed."""
        return repeats.pass_shares(self.outcomes(metric))

    def flaky(self, metric: str | None = None) -> list[str]:
        """The goldens that passed some repeats and not others."""
        return repeats.flaky(self.outcomes(metric))

    def pass_at_k(self, k: int, metric: str | None = None) -> float | None:
        """pass@k, the chance that one of k tries of a golden passes. None if there were fewer repeats."""
        return repeats.pass_at_k(self.outcomes(metric), k)

    def pass_hat_k(self, k: int, metric: str | None = None) -> float | None:
        """pass^k, the chance that all of k tries of a golden pass. None if there were fewer repeats."""
        return repeats.pass_hat_k(self.outcomes(metric), k)
