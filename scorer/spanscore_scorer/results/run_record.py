"""The record of one evaluation: its attempts, their scores and their rates."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import Any

from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case
from spanscore_scorer.result import Score, Scores
from spanscore_scorer.results.outcomes import (
    Fault,
    Outcome,
    Standing,
    case_standing,
    crash_of,
    first_fault,
    outcome_of,
    standing_of,
)
from spanscore_scorer.results.rates import Rate, Tally, Totals
from spanscore_scorer.statistics import repeats
from spanscore_scorer.statistics.intervals import Estimate
from spanscore_scorer.statistics.weighted import weighted_rate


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
        """passed, failed or unchecked."""
        return outcome_of(self.standing())

    @property
    def passed(self) -> bool:
        """False also if it is unchecked."""
        return self.standing() == "passed"

    def standing(self, metric: str | None = None) -> Standing:
        """On one metric, or on all together."""
        crashed = bool(self.app_error)
        if metric is None:
            return "error" if self.fault and not crashed else case_standing(self.scores, crashed=crashed)
        if score := next((score for score in self.scores if score.metric == metric), None):
            return standing_of(score, crashed=crashed)
        return "crashed" if crashed else "error"

    @property
    def origin(self) -> Fault | None:
        """Where its failure starts, which may be a crash."""
        crash = crash_of(self.case) or Fault("application", len(self.case.turns) or None)
        return first_fault(self.scores, crash if self.app_error else None)

    @property
    def first_fault(self) -> Score | None:
        """The score at which its failure starts; None if that is a crash."""
        return fault.score if (fault := self.origin) else None

    @property
    def reason(self) -> str | None:
        """Why it did not pass."""
        if self.passed:
            return None
        doubtful = (score for score in self.scores if score.status == "error" or score.evidence_missing)
        if (worst := self.first_fault) is None and (problem := self.app_error or self.fault):
            return problem
        worst = worst or next(doubtful, None)
        return f"{worst.metric}: {worst.reason}" if worst else "no metric applied"

    @property
    def trace_ids(self) -> list[str]:
        """Its trace or, for a conversation, that of each turn."""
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
    def scores(self) -> Scores:
        """Those of all the attempts."""
        return Scores(score for attempt in self.attempts for score in attempt.scores)

    @property
    def failures(self) -> list[Attempt]:
        """Every attempt that did not pass, for whatever reason."""
        return [attempt for attempt in self.attempts if not attempt.passed]

    def by_golden(self) -> dict[str, list[Attempt]]:
        """The attempts under each golden's id."""
        grouped: defaultdict[str, list[Attempt]] = defaultdict(list)
        for attempt in self.attempts:
            grouped[attempt.golden_id].append(attempt)
        return dict(grouped)

    def counts(self, metric: str | None = None) -> Counter[Standing]:
        """How many attempts passed, failed, crashed, errored, lacked evidence or were not applicable."""
        self.check_metric(metric)
        return Counter(attempt.standing(metric) for attempt in self.attempts)

    def outcomes(self, metric: str | None = None) -> dict[str, list[bool]]:
        """Whether each repeat that was checked passed, by golden."""
        self.check_metric(metric)
        found: defaultdict[str, list[bool]] = defaultdict(list)
        for attempt in self.attempts:
            if (outcome := outcome_of(attempt.standing(metric))) != "unchecked":
                found[attempt.golden_id].append(outcome == "passed")
        return dict(found)

    def check_metric(self, metric: str | None) -> None:
        if metric is not None and metric not in self.metrics:
            raise SpanscoreError(f"the run has no metric {metric!r}; it has {', '.join(self.metrics)}")

    def rate(self, metric: str | None = None) -> Rate:
        """The pass rate with its interval and counts, and the share of attempts that were not checked."""
        totals = self._totals(metric)
        return totals.as_rate(self.metrics[metric].method if metric else None)

    @property
    def pass_rate(self) -> float | None:
        """The share of the checked attempts that passed; None if none was checked. A gate also counts the others."""
        totals = self._totals(None)
        return totals.passed / totals.checked if totals.checked else None

    def interval(self, metric: str | None = None, *, confidence: float = 0.95) -> Estimate | None:
        """The pass rate as (value, low, high), with repeats clustered by golden. None if nothing was checked."""
        return weighted_rate(self._totals(metric).sums, confidence)

    def _totals(self, metric: str | None) -> Totals:
        self.check_metric(metric)
        tally = Tally(metric)
        for attempt in self.attempts:
            tally.add(attempt.standing(metric), cluster=attempt.golden_id)
        return tally.totals()

    def pass_shares(self, metric: str | None = None) -> dict[str, float]:
        """The share of its checked repeats that each golden passed."""
        return repeats.pass_shares(self.outcomes(metric))

    def flaky(self, metric: str | None = None) -> list[str]:
        """The goldens that passed some repeats and failed others."""
        return repeats.flaky(self.outcomes(metric))

    def pass_at_k(self, k: int, metric: str | None = None) -> float | None:
        """pass@k, the chance that one of k tries of a golden passes. None if there were fewer repeats."""
        return repeats.pass_at_k(self.outcomes(metric), k)

    def pass_hat_k(self, k: int, metric: str | None = None) -> float | None:
        """pass^k, the chance that all of k tries of a golden pass. None if there were fewer repeats."""
        return repeats.pass_hat_k(self.outcomes(metric), k)
