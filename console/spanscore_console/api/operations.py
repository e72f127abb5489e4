"""The API's operations. What one takes and returns, and its description in OpenAPI, are read from its method."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from starlette.routing import compile_path

from spanscore.errors import NotFound, SpanscoreError
from spanscore.redaction.config import read_redactor
from spanscore_collector.receivers import Refusal
from spanscore_collector.store import Store
from spanscore_console.api import limits
from spanscore_console.api.bodies import BadField
from spanscore_console.api.jobs import Jobs
from spanscore_console.api.requests import DatasetQuery, GateRequest, NewRun, RunPart, RunQuery, UserTurnRequest
from spanscore_scorer.browse import dataset_versions
from spanscore_scorer.datasets import pull_dataset
from spanscore_scorer.engine import Plan, plan_metrics
from spanscore_scorer.gating import GateResult, gate
from spanscore_scorer.goldens import golden_fields, golden_ids
from spanscore_scorer.judging import Judge, JudgeFailed, JudgeStopped
from spanscore_scorer.registry import choose_metrics, read_collections
from spanscore_scorer.results import newest_other_run
from spanscore_scorer.runs import (
    CollectionEntry,
    CollectionList,
    DatasetContent,
    DatasetEntry,
    DatasetGolden,
    DatasetList,
    MetricEntry,
    Run,
    RunState,
    load_run,
)
from spanscore_scorer.service import ServiceSettings, Watch
from spanscore_scorer.simulation import UserTurn, next_user_turn

F = TypeVar("F", bound=Callable[..., Any])


class Operation:
    """Its method's parameters are those of the path, and any of `query`, `body` and `size` (the body's, in bytes)."""

    def __init__(self, method: str, path: str, perform: Callable[..., Any], status: int = 200) -> None:
        self.method, self.path, self.perform, self.status = method, path, perform, status
        self.pattern = compile_path(path)[0]

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.perform)


OPERATIONS: list[Operation] = []


def operation(method: str, path: str, status: int = 200) -> Callable[[F], F]:
    def register(perform: F) -> F:
        OPERATIONS.append(Operation(method, path, perform, status))
        return perform

    return register


class Api:
    def __init__(self, settings: ServiceSettings, watch: Watch) -> None:
        self._store = Store(settings.db, create=True, timeout=limits.DATABASE_SECONDS)
        self._config = Path(settings.config)
        self._judge = settings.judge()
        self.redactor = read_redactor(self._store.config, Path(settings.config), rules=settings.redact)
        self._jobs = Jobs(self._store, self._config, self._judge, self.redactor, watch)

    @operation("GET", "/collections")
    def list_collections(self) -> CollectionList:
        """The sets of metrics that a run can be scored with."""
        entries = []
        for name in read_collections(self._config):
            try:
                metrics = [MetricEntry(one.metric.name, one.method, one.settings) for one in self._plans(name)]
                entries.append(CollectionEntry(name, metrics))
            except SpanscoreError as error:
                entries.append(CollectionEntry(name, [], str(error)))
        return CollectionList(entries, self._judge.model if self._judge else None)

    @operation("GET", "/datasets")
    def list_datasets(self) -> DatasetList:
        """The datasets of goldens."""
        with self._store.read(drain=False) as con:
            rows = dataset_versions(con)
        return DatasetList([DatasetEntry(*row) for row in rows])

    @operation("GET", "/datasets/{name}")
    def pull_dataset(self, name: str, query: DatasetQuery) -> DatasetContent:
        """One version of a dataset, with its goldens."""
        try:
            dataset = pull_dataset(name, query.version, db=self._store)
        except NotFound as error:
            raise Refusal(404, f"the server has no dataset {name[:100]!r}, or not in that version") from error
        pairs = zip(golden_ids(dataset), map(golden_fields, dataset), strict=True)
        return DatasetContent(dataset.name, dataset.version, [DatasetGolden(*pair) for pair in pairs])

    @operation("POST", "/runs", 202)
    def create_run(self, body: NewRun, size: int) -> RunState:
        """Submits attempts to a collection. They are scored in the background: fetch the run until it is done."""
        if body.collection not in (known := read_collections(self._config)):
            raise BadField("collection", f"the server has no such collection; it has {', '.join(known) or 'none'}")
        try:
            metrics = [plan.metric for plan in self._plans(body.collection)]
        except SpanscoreError as error:
            raise BadField("collection", f"the server cannot use it: {error}", status=409) from error
        return self._jobs.create(body, metrics, size)

    @operation("POST", "/runs/{run_id}/attempts", 202)
    def add_attempts(self, run_id: str, body: RunPart, size: int) -> RunState:
        """Adds to a run that was created with more `planned` attempts than it had."""
        return self._jobs.add(run_id, body, size)

    @operation("GET", "/runs/{run_id}")
    def fetch_run(self, run_id: str, query: RunQuery) -> RunState:
        """The state of a run and, once it is done, its pass rates, cases and scores."""
        return self._jobs.state(run_id, wait=query.wait)

    @operation("POST", "/runs/{run_id}/gate")
    def gate_run(self, run_id: str, body: GateRequest) -> GateResult:
        """The verdict on a run that is done: pass, fail or inconclusive. Any other run gets 409."""
        state = self._jobs.state(run_id)
        if (run := state.run) is None:
            raise Refusal(409, f"run {run_id} has no verdict: {state.error or f'it is still {state.status}'}")
        if unknown := body.metric_minimums.keys() - run.metrics.keys():
            raise BadField(f"metric_minimums.{min(unknown)[:100]}", f"the run's metrics are {', '.join(run.metrics)}")
        baseline = self._baseline(body.baseline, run) if body.baseline else None
        try:
            return gate(run, baseline=baseline, **body.model_dump(exclude={"baseline"}))
        except SpanscoreError as error:
            raise BadField("baseline" if baseline else "min_pass_rate", str(error)) from error

    @operation("POST", "/user-turns")
    def next_user_turn(self, body: UserTurnRequest) -> UserTurn:
        """What a simulated user says next, played by the server's judge. Nothing is stored."""
        turns = body.golden.turns if body.turns is None else body.turns
        if turns and turns[-1].role == "user":
            raise BadField("turns", "the last turn is the user's, so it is the assistant's turn to speak")
        if self._judge is None:
            raise Refusal(409, "the server has no model to play the user; start it with --judge MODEL")

        async def ask(judge: Judge) -> UserTurn:
            async with judge.connect() as client:
                return await next_user_turn(body.golden, turns, client.consult(), may_stop=body.may_stop)

        try:
            return asyncio.run(ask(self._judge))
        except JudgeStopped as error:
            raise Refusal(409, str(error)) from error
        except JudgeFailed as error:
            raise Refusal(424, str(error)) from error

    def _plans(self, collection: str) -> list[Plan]:
        return plan_metrics(choose_metrics(collection=collection, config=self._config), self._judge)

    def _baseline(self, reference: str, run: Run) -> Run:
        """Looked up here, because the gate would also take the text for the path of a file."""
        found = newest_other_run(self._store, self.redactor.text(reference), run)
        if found is None:
            raise BadField("baseline", "the server has no other run with that id or name")
        return load_run(found, db=self._store)
