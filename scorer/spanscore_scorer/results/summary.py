"""The rates of scores as they are made, a batch at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spanscore_collector.case import Case
from spanscore_scorer.metric import LOCAL_MODEL
from spanscore_scorer.result import Score, is_provisional
from spanscore_scorer.results.outcomes import (
    FAILED,
    Fault,
    Origin,
    Standing,
    after_crash,
    by_case,
    crash_of,
    first_fault,
    highest,
    standing_of,
)
from spanscore_scorer.results.rates import Rate, StageCount, Tally
from spanscore_scorer.sampling.design import Chance
from spanscore_scorer.statistics.weighted import Sums


class Series(NamedTuple):
    metric: str
    method: str
    settings: dict[str, Any]


class Alike(NamedTuple):
    """Cases that count in the same way."""

    standings: list[Standing]
    """By each metric, a crash aside."""
    crashed: bool
    origin: Origin | None
    unknown_upstream: bool
    cases: int
    weight: float


class Unlisted(NamedTuple):
    """The totals of cases whose stored scores were all fresh, and were not loaded."""

    series: list[Series]
    groups: list[Alike]
    sums: list[Sums]
    """Of each metric, and then of whole cases."""


class Batch(NamedTuple):
    """All the scores of some cases. The mappings are by case id."""

    scores: list[Score]
    chances: Mapping[str, Chance] = {}
    """Under the sample that was asked for; empty if every case was certain. The store may know a larger one."""
    crashes: Mapping[str, Fault] = {}
    conversations: bool = False
    """Its cases are stored sessions."""
    withheld: int = 0
    """How many of its errors were not saved, because a stored verdict was still fresh."""
    unlisted: Unlisted | None = None


def crashes_in(cases: Iterable[Case]) -> dict[str, Fault]:
    return {case.id: crash for case in cases if (crash := crash_of(case))}


@dataclass
class ModelUse:
    """What a summary says of trained models."""

    used: set[str] = field(default_factory=set)
    """The models of the metrics that gave a verdict."""
    provisional: Counter[str] = field(default_factory=Counter)
    """For each metric, the scores that were made without its model."""
    unchecked: Counter[str] = field(default_factory=Counter)
    """Those of them that have no verdict."""

    def add(self, scores: Iterable[Score]) -> "ModelUse":
        for score in scores:
            if name := score.settings.get(LOCAL_MODEL):
                if is_provisional(score):
                    self.provisional[score.metric] += 1
                    self.unchecked[score.metric] += score.evidence_missing
                elif score.passed is not None:
                    self.used.add(name)
        return self


@dataclass
class Summary:
    """Running totals, of bounded size."""

    cases: int = 0
    represented: float = 0.0
    """How many cases the scored ones stand for."""
    unknown_upstream: int = 0
    """Cases whose application did not say at what rate it kept traces."""
    withheld: int = 0
    unlisted: int = 0
    """Cases that were counted without their scores being loaded."""
    models: ModelUse = field(default_factory=ModelUse)
    _tallies: dict[tuple[str | None, str | None, bool], Tally] = field(default_factory=dict)
    _faults: Counter[tuple[Origin, bool]] = field(default_factory=Counter)
    _fault_weights: defaultdict[tuple[Origin, bool], float] = field(default_factory=lambda: defaultdict(float))

    def add(self, batch: Batch) -> None:
        self.withheld += batch.withheld
        if batch.unlisted:
            self._add_unlisted(batch.unlisted, batch)
        self.models.add(batch.scores)
        for case_id, scores in by_case(batch.scores).items():
            chance, crash = batch.chances.get(case_id), batch.crashes.get(case_id)
            weight, session_id = chance.weight if chance else 1.0, scores[0].session_id
            standings = [standing_of(score, crashed=crash is not None) for score in scores]
            for score, standing in zip(scores, standings, strict=True):
                self._tally(score.metric, score.method, batch).add(standing, weight, session_id)
            whole = "crashed" if crash else highest(standings)
            self._tally(None, None, batch).add(whole, weight, session_id)
            if whole in FAILED and (fault := first_fault(scores, crash)):
                self._faults[fault.origin, batch.conversations] += 1
                self._fault_weights[fault.origin, batch.conversations] += weight
            self.cases += 1
            self.represented += weight
            self.unknown_upstream += chance is not None and chance.upstream is None

    @property
    def rates(self) -> list[Rate]:
        """Those of the metrics, then those of whole cases."""
        ordered = sorted(self._tallies.items(), key=lambda item: item[1].metric is None)
        return [tally.totals().as_rate(method, conversations=whole) for (_, method, whole), tally in ordered]

    @property
    def first_stages(self) -> list[StageCount]:
        """The most frequent first."""
        counts = (StageCount(*key, cases, self._fault_weights[key]) for key, cases in self._faults.items())
        return sorted(counts, key=lambda count: -count.traffic)

    def _add_unlisted(self, unlisted: Unlisted, batch: Batch) -> None:
        groups = unlisted.groups
        for place, (metric, method, settings) in enumerate(unlisted.series):
            own = [(after_crash(one.standings[place], one.crashed), one.cases, one.weight) for one in groups]
            self._tally(metric, method, batch).add_counted(own, unlisted.sums[place])
            if LOCAL_MODEL in settings and any(one.standings[place] in ("passed", "failed") for one in groups):
                self.models.used.add(settings[LOCAL_MODEL])
        whole = [("crashed" if one.crashed else highest(one.standings), one.cases, one.weight) for one in groups]
        self._tally(None, None, batch).add_counted(whole, unlisted.sums[-1])
        for one in groups:
            if one.origin:
                self._faults[one.origin, batch.conversations] += one.cases
                self._fault_weights[one.origin, batch.conversations] += one.weight
            self.cases += one.cases
            self.unlisted += one.cases
            self.represented += one.weight
            self.unknown_upstream += one.cases * one.unknown_upstream

    def _tally(self, metric: str | None, method: str | None, batch: Batch) -> Tally:
        key = metric, method, batch.conversations
        return self._tallies.get(key) or self._tallies.setdefault(key, Tally(metric))
