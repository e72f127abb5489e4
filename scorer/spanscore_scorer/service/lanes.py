"""The kinds of continuous work. Each has a thread and a pace of its own, so trouble in one holds up no other."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Selection, Store, tables
from spanscore_scorer.calling.cores import model_threads
from spanscore_scorer.engine import Engine, Plan, start_engine
from spanscore_scorer.judging.client import Judge
from spanscore_scorer.judging.faults import JudgeFailed
from spanscore_scorer.result import Score, is_provisional
from spanscore_scorer.sampling.design import Sample
from spanscore_scorer.scoring.due import Due
from spanscore_scorer.scoring.of_store import LOCAL_BATCH
from spanscore_scorer.service.daily_budget import BudgetSpent
from spanscore_scorer.service.ingest_priority import wait_for_ingest
from spanscore_scorer.service.settings import ServiceSettings
from spanscore_scorer.service.watch import Watch

POLL_SECONDS = 0.5
LOOK_SHARE = 0.1
"""Looking for work holds the database, and may take this share of the time."""
LONGEST_BACK_OFF_SECONDS = 120.0
LATE_SPAN_SECONDS = 5.0
"""Exporters send this often. Judging sooner could pay for a trace and again when its last spans come."""
RETRY = timedelta(hours=1)
CASES_A_SLOT = 8
ALERT_SECONDS = 600.0
MODEL_BACKLOG = 256
"""With more cases than this waiting for a model, about half a minute's work, it samples them."""
MODEL_RATES = [2.0**-halvings for halvings in range(16)]
MODEL_PROBE_SECONDS = 60.0
_NEVER = timedelta(days=36_500)


class LaneState(Struct):
    """It is shown without a token, so it holds no message: those go to the server's log."""

    state: Literal["working", "idle", "backing_off", "budget_spent"] = "working"
    done: int = 0
    """Scores made, or drops and causes announced."""
    errors: int = 0


class ModelLaneState(LaneState):
    sample: float = 1.0
    """The share of the traffic that it keeps up with."""
    model_missing: bool = False


class Lane(ABC):
    name: str
    shortest_rest, longest_rest = POLL_SECONDS, 15.0

    def __init__(self, store: Store, *, heartbeat: float) -> None:
        """A database that has not changed is looked at only every `heartbeat` seconds, for what time has made due."""
        self._store, self._heartbeat = store, heartbeat
        self.status = LaneState()
        self.trouble: str | None = None
        self.has_stepped = False
        self._closing = threading.Event()

    @property
    def news(self) -> str | None:
        """For the server's log, whenever it changes."""
        return self.trouble and f"waits: {self.trouble}"

    @abstractmethod
    def step(self) -> bool:
        """True if there may be more to do at once."""

    def run(self, closing: threading.Event) -> None:
        back_off, self._closing = POLL_SECONDS, closing
        while not closing.is_set():
            wait_for_ingest(self._store, closing)
            started, changed_at = time.monotonic(), self._changed_at()
            try:
                has_more = self.step()
            except (SpanscoreError, OSError) as error:
                self.trouble, self.has_stepped = str(error), True
                self.status.state = "budget_spent" if isinstance(error, BudgetSpent) else "backing_off"
                back_off = min(2 * back_off, LONGEST_BACK_OFF_SECONDS)
                closing.wait(back_off)
                continue
            self.trouble, self.has_stepped, back_off = None, True, POLL_SECONDS
            self.status.state = "working" if has_more else "idle"
            if not has_more:
                self._rest(closing, time.monotonic() - started, changed_at)

    def _rest(self, closing: threading.Event, cost: float, changed_at: int) -> None:
        # Capped, because the time that a look took includes any wait for the database.
        pause = max(self.shortest_rest, min(cost / LOOK_SHARE, self.longest_rest))
        deadline = time.monotonic() + self._heartbeat
        while not closing.wait(pause):
            if self._changed_at() != changed_at or time.monotonic() > deadline:
                return
            pause = POLL_SECONDS

    def _changed_at(self) -> int:
        return self._store.path.stat().st_mtime_ns if self._store.path.exists() else 0


class FreeLane(Lane):
    name = "free"

    def __init__(self, store: Store, settings: ServiceSettings, plans: Sequence[Plan], watch: Watch) -> None:
        super().__init__(store, heartbeat=min(settings.idle_seconds, LATE_SPAN_SECONDS))
        self._settings, self._plans, self._watch = settings, watch.over(plans), watch

    def step(self) -> bool:
        due = find_due(self._store, self._settings, self._plans)
        engine = Engine(self._plans, None)
        return due is not None and self._watch.run(_score_due(engine, due, LOCAL_BATCH, self.status))


class ModelLane(Lane):
    """For metrics that run a trained model here, and so may be slower than the traffic.

    It works at the highest rate at which little is due, and spends what time is left on the next higher one. Samples
    are nested, so nothing is scored twice, and when the traffic lets up the rate climbs back to 1.
    """

    name = "model"
    status: ModelLaneState

    def __init__(self, store: Store, settings: ServiceSettings, plans: Sequence[Plan], watch: Watch) -> None:
        super().__init__(store, heartbeat=min(settings.idle_seconds, LATE_SPAN_SECONDS))
        self.status = ModelLaneState()
        self._settings, self._watch = settings, watch
        self._engine = Engine(watch.over(plans), None, threads=model_threads(0.5))  # the other cores are for ingest
        self._has_model_since: datetime | None = None
        self._next_probe = 0.0

    @property
    def news(self) -> str | None:
        if self.trouble:
            return super().news
        if self.status.model_missing:
            return "lacks its model, so some claims go unchecked until `spanscore download` has fetched it."
        if self.status.sample < 1:
            return "cannot keep up, so it scores a weighted sample, and the rest as time allows. /healthz has the rate."
        return None

    def step(self) -> bool:
        retry = datetime.now(UTC) - self._has_model_since if self._has_model_since else _NEVER
        if (due := _arrived(self._store, self._settings, retry)) is None:
            self.status.sample = 1.0
            return False
        if self._has_model_since is None and time.monotonic() >= self._next_probe and self._probe(due):
            return True
        backlog = due.backlog(self._engine.plans, MODEL_RATES)
        rate = self.status.sample = next((one for one in MODEL_RATES if backlog[one] <= MODEL_BACKLOG), MODEL_RATES[-1])
        has_scored = backlog[rate] > 0 and self._score(due, rate, MODEL_BACKLOG)
        if rate < 1:
            self._score(due, 2 * rate, MODEL_BACKLOG // 2)
        return has_scored or rate < 1

    def _probe(self, due: Due) -> bool:
        """Tries one case, with provisional scores counting as none. If it gets a final score, all those are due."""
        self._next_probe = time.monotonic() + MODEL_PROBE_SECONDS
        self._has_model_since = datetime.now(UTC)  # until a provisional score shows otherwise
        has_scored = self._score(replace(due, retry=timedelta(0)), 1.0, 1)
        self.status.model_missing = self._has_model_since is None
        return has_scored

    def _score(self, due: Due, rate: float, limit: int) -> bool:
        due = replace(due, sample=Sample(rate=rate))
        return self._watch.run(_score_due(self._engine, due, limit, self.status, self._after_batch))

    def _after_batch(self, scores: list[Score]) -> None:
        if any(map(is_provisional, scores)):
            self.status.model_missing, self._has_model_since = True, None
        wait_for_ingest(self._store, self._closing)


class JudgedLane(Lane):
    """A judge's errors are tried again after a restart, after an outage, and otherwise every `RETRY`."""

    name = "judged"

    def __init__(
        self, store: Store, settings: ServiceSettings, plans: Sequence[Plan], watch: Watch, judge: Judge
    ) -> None:
        self._quiet_seconds = min(settings.idle_seconds, LATE_SPAN_SECONDS)
        super().__init__(store, heartbeat=self._quiet_seconds)
        self._settings, self._plans, self._watch, self._judge = settings, plans, watch, judge
        self._is_down = False
        self._up_since = datetime.now(UTC)

    def step(self) -> bool:
        due = self._find(min(RETRY, datetime.now(UTC) - self._up_since))
        if due is None and self._is_down:  # a new case is the better probe, in case it was the old ones' own fault
            due = self._find(timedelta(0))
        return due is not None and self._watch.run(self._score(due))

    def _find(self, retry: timedelta) -> Due | None:
        return find_due(self._store, self._settings, self._plans, retry=retry, quiet_seconds=self._quiet_seconds)

    async def _score(self, due: Due) -> bool:
        was_down = self._is_down
        async with start_engine([plan.metric for plan in self._plans], self._judge) as engine:
            engine.plans = self._watch.over(engine.plans)
            limit = 1 if was_down else CASES_A_SLOT * self._judge.concurrency
            has_scored = await _score_due(engine, due, limit, self.status)
            outage = engine.outage
        self._is_down = bool(outage)
        if outage:
            raise JudgeFailed(outage)
        if was_down:
            self._up_since = datetime.now(UTC)
        return has_scored


class AlertLane(Lane):
    name = "webhook"
    shortest_rest, longest_rest = 10.0, ALERT_SECONDS

    def __init__(self, store: Store, webhook: str) -> None:
        super().__init__(store, heartbeat=ALERT_SECONDS)
        self._webhook = webhook

    def step(self) -> bool:
        from spanscore_scorer.failures import announce_causes, find_causes
        from spanscore_scorer.feedback import feedback_trends
        from spanscore_scorer.trends.alerts import announce_drops
        from spanscore_scorer.trends.rates import read_trends

        recent, hour = Selection(since="14d"), timedelta(hours=1)
        with self._store.read(drain=False) as con:
            trends = read_trends(con, recent, every=hour, by="version")
            trends.series += feedback_trends(con, recent, every=hour, by="version").series
        self.status.done += len(announce_drops(self._store, trends, self._webhook))
        self.status.done += len(announce_causes(self._store, find_causes(self._store, recent), self._webhook))
        return False


def find_due(
    store: Store,
    settings: ServiceSettings,
    plans: Sequence[Plan],
    *,
    retry: timedelta = RETRY,
    quiet_seconds: float = 0,
) -> Due | None:
    due = _arrived(store, settings, retry, quiet_seconds)
    return due if due and due.exists(plans) else None


def _arrived(store: Store, settings: ServiceSettings, retry: timedelta, quiet_seconds: float = 0) -> Due | None:
    """By when traces arrived, not when they began: an import, or a late span, brings an old trace back in."""
    now, idle = datetime.now(UTC), timedelta(seconds=settings.idle_seconds)
    first, last = now - idle - timedelta(seconds=settings.catch_up_seconds), now - timedelta(seconds=quiet_seconds)
    arrived = f"received_at BETWEEN '{first}' AND '{last}'"
    with store.read(drain=False) as con:
        oldest = tables.scalar(con, f"SELECT min(start_time) FROM trace_rows WHERE {arrived}")
    if oldest is None:
        return None
    return Due(store, Sample(rate=settings.sample), Selection(arrived, since=oldest), idle=idle, retry=retry)


async def _score_due(
    engine: Engine,
    due: Due,
    limit: int,
    status: LaneState,
    after_batch: Callable[[list[Score]], None] = lambda scores: None,
) -> bool:
    before = status.done + status.errors
    if status.state == "idle":
        status.state = "working"
    async for scores in due.score(engine, limit=limit):
        errors = sum(score.status == "error" for score in scores)
        status.done += len(scores) - errors
        status.errors += 0 if engine.stopped else errors  # after a stop they are not kept, and their cases stay due
        after_batch(scores)
    return status.done + status.errors > before
