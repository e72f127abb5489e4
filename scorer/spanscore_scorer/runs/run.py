"""The record of one evaluation."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case
from spanscore_scorer.result import Score
from spanscore_scorer.summary import Outcome, case_outcome, first_fault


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


class Run(Struct, frozen=True, kw_only=True):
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

    def outcomes(self, metric: str | None = None) -> dict[str, list[bool]]:
        """Whether each repeat passed, by golden. A metric's leave out only the cases to which it does not apply."""
        if metric is not None and metric not in self.metrics:
            raise SpanscoreError(f"the run has no metric {metric!r}; it has {', '.join(self.metrics)}")
        found: defaultdict[str, list[bool]] = defaultdict(list)
        for attempt in self.attempts:
            if metric is None:
                found[attempt.golden_id].append(attempt.passed)
            for score in attempt.scores:
                if score.metric == metric and (score.status != "not_applicable" or score.evidence_missing):
                    found[attempt.golden_id].append(bool(score.passed))
        return dict(found)

    @property
    def pass_rate(self) -> float:
        """The share of all attempts that passed."""
        return sum(attempt.passed for attempt in self.attempts) / self.planned if self.planned else 0.0

    def assert_pass_rate(self, minimum: float) -> None:
        if not self.attempts or self.pass_rate < minimum:
            raise AssertionError(f"pass rate {self.pass_rate:.1%} is below {minimum:.1%}")
