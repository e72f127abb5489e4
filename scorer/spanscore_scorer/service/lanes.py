"""The three kinds of continuous work. Each has a thread and a pace of its own, so trouble in one holds up no other."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Selection, Store, tables
from spanscore_scorer.engine import Engine, Plan, start_engine
from spanscore_scorer.judging.client import Judge
from spanscore_scorer.judging.faults import JudgeFailed
from spanscore_scorer.sampling.design import Sample
from spanscore_scorer.scoring.due import Due
from spanscore_scorer.scoring.of_store import LOCAL_BATCH
from spanscore_scorer.service.daily_budget import BudgetSpent
from spanscore_scorer.service.ingest_priority import wait_for_ingest
from spanscore_scorer.service.settings import ServiceSettings
from spanscore_scorer.service.watch import Watch

POLL_SECONDS = 0.5
LOOK_SHARE = 0.1
"""Looking for work holds the database, and may take this share of a core."""
LONGEST_BACK_OFF_SECONDS = 120.0
LATE_SPAN_SECONDS = 5.0
"""Exporters send this often. Judging sooner could pay for a trace and again when its last spans come."""
RETRY = timedelta(hours=1)
CASES_A_SLOT = 8
ALERT_SECONDS = 600.0


class LaneState(Struct):
    """It is shown without a token, so it holds no message: those go to the server's log."""

    state: Literal["working", "idle", "backing_off", "budget_spent"] = "working"
    done: int = 0
    """Scores made, or drops announced."""
    errors: int = 0


class Lane(ABC):
    name: str
    shortest_rest, longest_rest = POLL_SECONDS, 15.0

    def __init__(self, store: Store, *, heartbeat: float) -> None:
        """A database that has not changed is looked at only every `heartbeat` seconds, for what time has made due."""
        self._store, self._heartbeat = store, heartbeat
        self.status = LaneState()
        self.trouble: str | None = None
        self.has_stepped = False

    @abstractmethod
    def step(self) -> bool:
        """True if there may be more to do at once."""

    def run(self, closing: threading.Event) -> None:
        back_off = POLL_SECONDS
        while not closing.is_set():
            wait_for_ingest(self._store, closing)
            started, changed_at = time.process_time(), self._changed_at()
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
                self._rest(closing, time.process_time() - started, changed_at)

    def _rest(self, closing: threading.Event, cost: float, changed_at: int) -> None:
        # Capped, because the CPU time that a look seems to cost includes that of the other lanes.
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
        from spanscore_scorer.trends.alerts import announce_drops
        from spanscore_scorer.trends.rates import read_trends

        with self._store.read(drain=False) as con:
            trends = read_trends(con, Selection(since="14d"), every=timedelta(hours=1), by="version")
        self.status.done += len(announce_drops(self._store, trends, self._webhook))
        return False


def find_due(
    store: Store,
    settings: ServiceSettings,
    plans: Sequence[Plan],
    *,
    retry: timedelta = RETRY,
    quiet_seconds: float = 0,
) -> Due | None:
    """By when traces arrived, not when they began: an import, or a late span, brings an old trace back in."""
    now, idle = datetime.now(UTC), timedelta(seconds=settings.idle_seconds)
    first, last = now - idle - timedelta(seconds=settings.catch_up_seconds), now - timedelta(seconds=quiet_seconds)
    arrived = f"received_at BETWEEN '{first}' AND '{last}'"
    with store.read(drain=False) as con:
        oldest = tables.scalar(con, f"SELECT min(start_time) FROM trace_rows WHERE {arrived}")
    if oldest is None:
        return None
    due = Due(store, Sample(rate=settings.sample), Selection(arrived, since=oldest), idle=idle, retry=retry)
    return due if due.exists(plans) else None


async def _score_due(engine: Engine, due: Due, limit: int, status: LaneState) -> bool:
    before = status.done + status.errors
    if status.state == "idle":
        status.state = "working"
    async for scores in due.score(engine, limit=limit):
        errors = sum(score.status == "error" for score in scores)
        status.done += len(scores) - errors
        status.errors += 0 if engine.stopped else errors  # after a stop they are not kept, and their cases stay due
    return status.done + status.errors > before
