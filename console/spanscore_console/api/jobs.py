"""Submitted runs, from their first request to the store.

A run enters `runs` whole or not at all. Until then the store has only a note that it was submitted, so one that a
restart has cut short can be told from one that never was, and has nothing that a gate could pass.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError
from spanscore.redaction.redactor import Redactor
from spanscore_collector.receivers import Refusal
from spanscore_collector.store import Store
from spanscore_console.api import limits
from spanscore_console.api.bodies import BadField
from spanscore_console.api.requests import NewRun, RunPart
from spanscore_console.api.submission import Submission
from spanscore_scorer.engine import start_engine
from spanscore_scorer.judging import Judge
from spanscore_scorer.metric import Metric
from spanscore_scorer.results import Attempt, save_run, view_of
from spanscore_scorer.runs import Run, RunState, RunStatus, load_run, new_run_id, score_attempts
from spanscore_scorer.service import Watch, note_failure, note_submission, read_submission

log = logging.getLogger("spanscore.serve")

RUNS_AT_ONCE = 4
INTERRUPTED = "the run was interrupted, by a restart or a crash, before it was scored; submit it again"

_ABOUT = {"name", "app", "git_commit", "git_dirty", "dataset", "dataset_version", "goldens_digest"}


@dataclass
class _Job:
    id: str
    about: dict[str, Any]
    metrics: list[Metric]
    submission: Submission
    size: int
    status: RunStatus = "open"
    scores_made: int = 0
    heard_at: float = field(default_factory=time.monotonic)
    adding: threading.Lock = field(default_factory=threading.Lock)
    ended: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        def count(scores: int) -> None:
            self.scores_made += scores

        yield count

    def state(self) -> RunState:
        planned = self.submission.planned
        progress = self.scores_made / (planned * len(self.metrics))
        return RunState(
            id=self.id, status=self.status, planned=planned, received=len(self.submission), progress=progress
        )


class Jobs:
    def __init__(self, store: Store, config: Path, judge: Judge | None, redactor: Redactor, watch: Watch) -> None:
        self._store, self._config, self._judge, self._redactor = store, config, judge, redactor
        self._patient_store = Store(store.path, timeout=math.inf)
        self._unfinished: dict[str, _Job] = {}
        self._admitting = threading.Lock()
        self._watch = watch
        self._threads = ThreadPoolExecutor(RUNS_AT_ONCE, thread_name_prefix="run")

    def create(self, request: NewRun, metrics: list[Metric], size: int) -> RunState:
        now = datetime.now(UTC)
        about = {**request.model_dump(include=_ABOUT), "started_at": now}
        job = _Job(request.id or new_run_id(now), about, metrics, Submission(request), size)
        job.submission.add(request, self._redactor)
        with job.adding:
            with self._admitting:
                self._make_room(size, runs=1)
                if not note_submission(self._store, job.id, request.collection, now, job.submission.planned):
                    raise BadField("id", f"there is already a run {job.id}", status=409)
                self._unfinished[job.id] = job
            return self._start_if_whole(job)

    def add(self, run_id: str, part: RunPart, size: int) -> RunState:
        with self._admitting:
            self._make_room(size, runs=0)
        if job := self._unfinished.get(run_id):
            with job.adding:
                if job.status == "open":
                    job.submission.add(part, self._redactor)
                    job.size, job.heard_at = job.size + size, time.monotonic()
                    return self._start_if_whole(job)
        state = self.state(run_id)
        raise Refusal(409, state.error or f"run {run_id} has all its attempts, and is {state.status}")

    def state(self, run_id: str, *, wait: float = 0) -> RunState:
        with self._admitting:
            self._drop_abandoned()
            job = self._unfinished.get(run_id)
        if job and not job.ended.wait(wait):
            return job.state()
        planned, error, is_stored = read_submission(self._store, run_id)
        if planned is not None and (error or not is_stored):
            return RunState(id=run_id, status="failed", planned=planned, received=0, error=error or INTERRUPTED)
        if not is_stored:
            raise Refusal(404, "there is no run with that id")
        return _finished(load_run(run_id, db=self._store))

    def _make_room(self, size: int, *, runs: int) -> None:
        self._drop_abandoned()
        jobs = list(self._unfinished.values())
        held = sum(job.size for job in jobs)
        if len(jobs) + runs > limits.MAX_UNFINISHED_RUNS or held + size > limits.MAX_UNFINISHED_BYTES:
            raise Refusal(503, "the server holds as much unscored work as it can; send this again shortly")

    def _drop_abandoned(self) -> None:
        for job in list(self._unfinished.values()):
            if job.status == "open" and time.monotonic() - job.heard_at > limits.OPEN_SECONDS:
                self._note_failure(job, f"it got {len(job.submission):,} attempts, and the rest never came")
                job.status = "failed"
                self._end(job)

    def _start_if_whole(self, job: _Job) -> RunState:
        if len(job.submission) == job.submission.planned:
            job.status = "queued"
            self._threads.submit(self._work, job)
        return job.state()

    def _work(self, job: _Job) -> None:
        job.status = "running"
        try:
            self._watch.run(self._score(job, job.submission.attempts(self._patient_store, self._config)))
        except SpanscoreError as error:
            self._note_failure(job, str(error))
        except BaseException:  # a metric may even call sys.exit
            log.exception("Run %s failed.", job.id)
            self._note_failure(job, "internal error; the server's log has the cause")
        finally:
            self._end(job)

    async def _score(self, job: _Job, attempts: list[Attempt]) -> None:
        async with start_engine(job.metrics, self._judge) as engine:
            engine.plans = self._watch.over(engine.plans)
            repeats = max(attempt.repeat for attempt in attempts)
            run = await score_attempts(engine, attempts, job.progress, id=job.id, repeats=repeats, **job.about)
        # A run whose judge stopped does not get here. The verdicts that were paid for are in the cache.
        save_run(self._patient_store, run)

    def _note_failure(self, job: _Job, error: str) -> None:
        note_failure(self._store, job.id, self._redactor.text(error))

    def _end(self, job: _Job) -> None:
        self._unfinished.pop(job.id, None)
        job.ended.set()


def _finished(run: Run) -> RunState:
    view = view_of(run)
    return RunState(
        id=run.id,
        status="done",
        planned=run.planned,
        received=len(run.attempts),
        progress=1.0,
        pass_rate=run.pass_rate,
        rates=view.rates,
        goldens=view.goldens,
        run=run,
    )
