"""`evaluate`: goldens in, a stored run out."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import UTC, datetime
from functools import update_wrapper
from numbers import Real
from pathlib import Path
from typing import Any, ParamSpec

from msgspec import structs

from spanscore.errors import SpanscoreError
from spanscore.paths import find_config, verdict_cache_path
from spanscore_collector.store import Store
from spanscore_scorer.calling.user_loop import UserLoop
from spanscore_scorer.datasets.stored import Database, open_store, pull_dataset
from spanscore_scorer.engine import Engine, start_engine
from spanscore_scorer.goldens import AnyGolden, Golden
from spanscore_scorer.judging.client import Judge, JudgeClient
from spanscore_scorer.metric import Metric
from spanscore_scorer.registry import choose_metrics, make_metric
from spanscore_scorer.results.run_record import Attempt
from spanscore_scorer.runs.apps import App
from spanscore_scorer.runs.draft import Draft, git_state
from spanscore_scorer.runs.rebuilding import MAX_SPAN_WAIT_SECONDS, attempts_of, store_spans, wait_for_spans
from spanscore_scorer.runs.replaying import Replay
from spanscore_scorer.runs.run import Run
from spanscore_scorer.runs.scoring import score_attempts
from spanscore_scorer.runs.sources import Rows, app_from, goldens_from, ready_made_attempts
from spanscore_scorer.runs.trials import Caller
from spanscore_scorer.scoring.driver import Progress, no_progress
from spanscore_scorer.scoring.golden_index import Masker
from spanscore_scorer.simulation.conversation import MAX_USER_SIMULATIONS, NextTurn

APPLICATION_LOOP = UserLoop()
P = ParamSpec("P")


@dataclass
class Evaluation:
    """Calls an application on each golden, scores the traces and stores the run.

    Args:
        app: A function of the golden's input, sync or async; or an http(s) address or `HttpApp`. For conversations
            it takes `input` and, if it wants them, `turns` and `thread_id`.
        goldens: Goldens, dicts of their fields, a dataset, or the path of a file.
        metrics: Metrics or their names. Default: the collection's, else the default ones.
        cases: Ready-made cases (dicts, or the path of a file), in place of `app` and `goldens`.
        dataset: The name of a stored dataset, or "name@3", in place of `goldens`. With `server`, one of the server's.
        timeout: Seconds for one call of the application.
        wait: Seconds to wait for an HTTP application's spans.
        simulator: The model that plays the user. Default: the judge.
        replay: Answers each tool and retriever from the golden's `recorded_calls`. One with no record does not run.
        safe_tools: Names or patterns of those that may run for real where they have no record.
        live_tools: Those that always run for real, such as a retriever that was changed.
        server: The address of a `spanscore serve`, which scores with its `collection` and plays the user.
        token: The server's read token. Default: $SPANSCORE_READ_TOKEN.
    """

    app: Callable[..., Any] | App | str | None = None
    goldens: Rows | None = None
    metrics: Iterable[Metric | str] | None = None
    _: KW_ONLY
    cases: Rows | None = None
    dataset: str | None = None
    repeats: int = 1
    concurrency: int = 8
    timeout: float | None = 300
    wait: float = 30
    judge: Judge | str | None = None
    simulator: Judge | str | None = None
    max_user_simulations: int = MAX_USER_SIMULATIONS
    collection: str | None = None
    config: str | os.PathLike[str] | None = None
    name: str | None = None
    db: Database = None
    replay: bool = False
    safe_tools: Iterable[str] = ()
    live_tools: Iterable[str] = ()
    server: str | None = None
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        sources = sum(source is not None for source in (self.goldens, self.dataset, self.cases))
        if sources != 1 or (self.cases is None) == (self.app is None):
            raise SpanscoreError("evaluate takes an application and its goldens (or dataset=), or else cases=")
        if self.cases is not None and self.repeats != 1:
            raise SpanscoreError("ready-made cases cannot be repeated: there is no application to call again")
        own = [name for name in ("metrics", "judge", "simulator", "config") if getattr(self, name) is not None]
        if self.server is not None and own:
            raise SpanscoreError(f"a server uses its own collection and judge, so leave out {own[0]}")
        if self.metrics is not None and self.collection is not None:
            raise SpanscoreError("give metrics or a collection, not both")
        for name in ("repeats", "concurrency", "max_user_simulations"):
            if not isinstance(value := getattr(self, name), int) or value < 1:
                raise SpanscoreError(f"{name} must be a whole number from 1, got {value!r}")
        if not (self.timeout is None or (isinstance(self.timeout, Real) and self.timeout > 0)):
            raise SpanscoreError(f"timeout must be a number of seconds above 0, got {self.timeout!r}")
        if not (isinstance(self.wait, Real) and self.wait >= 0):
            raise SpanscoreError(f"wait must be a number of seconds, got {self.wait!r}")
        self.replayed: Replay | None = self._replay()
        self.store: Store = open_store(self.db, create=True)
        self._config: Path = Path(self.config) if self.config else find_config(self.store.path)
        self.engine: Engine | None = None
        self.server_address: str | None = None

    def _replay(self) -> Replay | None:
        safe, live = (
            [names] if isinstance(names, str) else list(names) for names in (self.safe_tools, self.live_tools)
        )
        if not all(isinstance(name, str) for name in (*safe, *live)):
            raise SpanscoreError("safe_tools and live_tools are the names of tools, not the tools themselves")
        if not self.replay:
            if safe or live:
                raise SpanscoreError("safe and live tools are for a replayed run; without replay, every tool is live")
            return None
        if self.app is None or app_from(self.app).is_remote:
            raise SpanscoreError("replay needs the application as a function in this process, to intercept its tools")
        return Replay(safe, live)

    async def run(self, progress: Progress = no_progress, *, stored: bool = True) -> Run:
        draft = Draft(self.store, name=self.name, stored=stored)
        if self.server is not None:
            return await self._run_on(self.server, draft, progress)
        requested = self.metrics is not None or self.collection is not None
        async with start_engine(self._chosen_metrics(), self._model(self.judge), requested=requested) as self.engine:
            attempts = await self._attempts(draft, progress)
            about = {"started_at": draft.started_at, "repeats": self.repeats, **draft.about}
            run = await score_attempts(self.engine, attempts, progress, **about)
            await draft.finish(run)  # before the engine raises, if its judge has stopped
        return run

    def _chosen_metrics(self) -> list[Metric]:
        if self.metrics is None:
            return choose_metrics(collection=self.collection, config=self._config)
        given = [self.metrics] if isinstance(self.metrics, Metric | str) else self.metrics
        return [make_metric(metric) if isinstance(metric, str) else metric for metric in given]

    def _model(self, given: Judge | str | None) -> Judge | None:
        if given is None:
            return None
        model = Judge(given) if isinstance(given, str) else given
        cache = model.cache or verdict_cache_path(self.store.path)
        return replace(model, cache=cache, config=model.config or self._config)

    async def _attempts(self, draft: Draft, progress: Progress) -> list[Attempt]:
        if self.cases is not None:
            attempts = ready_made_attempts(self.cases)
            async with draft.begun(len(attempts)):
                return attempts
        goldens = _goldens(self.goldens if self.dataset is None else pull_dataset(self.dataset, db=self.store), draft)
        masker = Masker(self._config)
        async with AsyncExitStack() as stack:
            caller = await self._play(goldens, await self._simulator(stack, goldens), draft, progress)
        for trial in caller.trials:
            trial.recordings.clear()
        missing: set[str] = set()
        if caller.app.is_remote:
            missing = await asyncio.to_thread(wait_for_spans, self.store, caller.trials, self.wait)
        return await asyncio.to_thread(attempts_of, self.store, caller.trials, masker, missing)

    async def _simulator(self, stack: AsyncExitStack, goldens: Sequence[AnyGolden]) -> JudgeClient | None:
        model = self._model(self.simulator or self.judge)
        if model is None or all(isinstance(golden, Golden) or golden.user_turns is not None for golden in goldens):
            return None
        if self.engine and self.engine.client and self.engine.client.judge == model:
            return self.engine.client  # so that one spend cap covers both
        return await stack.enter_async_context(model.connect())

    async def _play(
        self, goldens: Sequence[AnyGolden], simulator: JudgeClient | NextTurn | None, draft: Draft, progress: Progress
    ) -> Caller:
        caller = Caller(
            app_from(self.app),
            goldens,
            run_id=draft.id,
            repeats=self.repeats,
            timeout=self.timeout,
            simulator=simulator,
            max_user_simulations=self.max_user_simulations,
            replay=self.replayed,
        )
        draft.about["app"] = caller.app.label
        async with draft.begun(len(caller.trials)):
            try:
                with progress("Running", len(caller.trials)) as advance:
                    await caller.play(self.concurrency, advance)
            finally:
                store_spans(self.store, caller.trials)
        return caller

    async def _run_on(self, address: str, draft: Draft, progress: Progress) -> Run:
        from spanscore_scorer.runs import parts
        from spanscore_scorer.runs.server_client import connect

        async with connect(address, self.token) as server:
            listed = await server.check_collection(self.collection)
            self.server_address = server.address
            request = {"collection": self.collection, **await asyncio.to_thread(git_state)}
            if self.cases is not None:
                entries = parts.case_entries(self.cases)
                async with draft.begun(len(entries)):
                    planned, packed = len(entries), parts.in_parts("cases", entries)
            else:
                given = self.goldens if self.dataset is None else await server.pull_dataset(self.dataset)
                goldens = _goldens(given, draft)
                caller = await self._play(goldens, server.next_user_turn if listed.judge else None, draft, progress)
                planned, packed = len(caller.trials), parts.in_parts("traces", parts.trial_entries(caller.trials))
                request.update(await_service=caller.app.is_remote, wait=min(self.wait, MAX_SPAN_WAIT_SECONDS))
            if not planned:
                raise SpanscoreError("there is nothing to submit: no goldens or cases were given")
            with progress("Scoring", planned) as advance:
                run = await server.score({**draft.about, **request, "planned": planned}, packed, advance)
        # By this machine's clock, so that it is the latest of the runs here.
        run = structs.replace(run, started_at=draft.started_at, finished_at=datetime.now(UTC))
        await draft.finish(run)
        return run


def _goldens(given: Any, draft: Draft) -> list[AnyGolden]:
    goldens, origin = goldens_from(given)
    draft.about |= origin
    return goldens


def _entry_points(
    options: Callable[P, Evaluation],
) -> tuple[Callable[P, Run], Callable[P, Coroutine[Any, Any, Run]]]:
    """Both take the fields of `Evaluation`, for type checkers and for help() alike."""

    async def aevaluate(*args: P.args, **kwargs: P.kwargs) -> Run:
        return await options(*args, **kwargs).run()

    def evaluate(*args: P.args, **kwargs: P.kwargs) -> Run:
        return APPLICATION_LOOP.run(aevaluate(*args, **kwargs))

    for function in (evaluate, aevaluate):
        update_wrapper(function, options, assigned=["__doc__"], updated=[])
    return evaluate, aevaluate


evaluate, aevaluate = _entry_points(Evaluation)
