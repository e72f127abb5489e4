"""The process that scores traffic as it arrives. `scoring_process` starts it, and gets its reports.

It remembers nothing: what is due follows from the store, so it can be killed at any moment.

After a crash it is started again in 1 s, doubling to 5 minutes. It gives way to ingest for up to 30 s before each
batch, and judged metrics wait until a trace has been quiet for 5 s. A judge that is down is tried again after 1 s,
doubling to 2 minutes, and its error on one case each hour, after an outage and after a restart. On SIGTERM, judge calls
in flight have 10 s to finish. The webhook gets drops by hour and by version over 14 days.
"""

import os
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from filelock import FileLock, Timeout
from msgspec import to_builtins

from spanscore.errors import SpanscoreError
from spanscore_collector.case import digest
from spanscore_collector.children import Channel, join_parent
from spanscore_collector.store import Store
from spanscore_scorer.engine import plan_metrics
from spanscore_scorer.registry import choose_metrics
from spanscore_scorer.sampling.design import Sample
from spanscore_scorer.service.daily_budget import BudgetedJudge
from spanscore_scorer.service.ingest_priority import DrainedByServer
from spanscore_scorer.service.lanes import AlertLane, FreeLane, JudgedLane, Lane, ModelLane
from spanscore_scorer.service.scoring_process import Report
from spanscore_scorer.service.settings import ServiceSettings
from spanscore_scorer.service.watch import Watch

REPORT_SECONDS = 0.25
NICENESS = 5


def main() -> None:
    closing = threading.Event()
    settings, parent = join_parent(ServiceSettings, lambda message: closing.set())
    watch = Watch(settings.fatal, parent.send if settings.after_crash else None)
    try:
        store = DrainedByServer(settings.db, create=True)
        judge = settings.judge(closing)
        lanes = _lanes(store, settings, judge, watch)
        if judge:
            judge.check()
    except SpanscoreError as error:
        parent.send(Report(refusal=str(error)))
        _exit(2)
    parent.send(Report({"state": "running"}))
    if lanes:
        lock = FileLock(store.inbox / f"scoring-{digest(repr(settings.collection).encode())}.lock", mode=0o600)
        _wait_for_turn(lock, parent, closing)
        watch.start()
        _work(lanes, judge, watch, parent, closing)
    _exit(0)


def _lanes(store: Store, settings: ServiceSettings, judge: BudgetedJudge | None, watch: Watch) -> list[Lane]:
    lanes: list[Lane] = []
    if settings.collection is not None:
        Sample(rate=settings.sample)  # refuses a bad rate
        plans = plan_metrics(choose_metrics(collection=settings.collection, config=Path(settings.config)), judge)
        if free := [plan for plan in plans if not (plan.judged or plan.slow)]:
            lanes.append(FreeLane(store, settings, free, watch))
        if slow := [plan for plan in plans if plan.slow]:
            lanes.append(ModelLane(store, settings, slow, watch))
        if judge and (judged := [plan for plan in plans if plan.judged]):
            lanes.append(JudgedLane(store, settings, judged, watch, judge))
    if settings.webhook is not None:
        from spanscore_scorer.trends.webhooks import check_webhook

        check_webhook(settings.webhook)
        lanes.append(AlertLane(store, settings.webhook))
    return lanes


def _wait_for_turn(lock: FileLock, parent: Channel, closing: threading.Event) -> None:
    """Two servers on one database would each pay for the same verdicts."""
    while True:
        with suppress(Timeout):
            lock.acquire(timeout=0)
            return
        parent.send(Report({"state": "standby"}))
        if closing.wait(1):
            _exit(0)


def _work(
    lanes: list[Lane], judge: BudgetedJudge | None, watch: Watch, parent: Channel, closing: threading.Event
) -> None:
    if sys.platform != "win32":
        os.nice(NICENESS)
    threads = {lane: threading.Thread(target=_run, args=[lane, closing], daemon=True) for lane in lanes}
    for thread in threads.values():
        thread.start()
    told: dict[Lane, str | None] = dict.fromkeys(lanes)
    while not closing.wait(REPORT_SECONDS):
        if all(lane.has_stepped for lane in lanes):
            watch.announce = None  # the oldest cases come first, so those that the last process had are done
        health: dict[str, object] = {"state": "running", **{lane.name: to_builtins(lane.status) for lane in lanes}}
        if judge:
            with suppress(SpanscoreError):  # the judged lane reports a ledger that cannot be used
                health["spent_today"] = round(judge.ledger.spent(), 6)
        notes = []
        for lane in lanes:
            if (news := lane.news) != told[lane]:
                notes.append(f"Scoring ({lane.name}) {news or 'goes on.'}")
                told[lane] = news
        parent.send(Report(health, notes))
    for lane, thread in threads.items():
        if isinstance(lane, JudgedLane):  # the calls in flight are paid for, so their verdicts are worth keeping
            thread.join()


def _run(lane: Lane, closing: threading.Event) -> None:
    try:
        lane.run(closing)
    except BaseException:  # the supervisor starts afresh
        traceback.print_exc()
        _exit(1)


def _exit(code: int) -> NoReturn:
    """Without waiting for other threads, one of which is reading from the parent."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    main()
