"""Runs metrics over cases. The one place where a metric's exception becomes an `error` result."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from msgspec import json, structs

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case, Expected, case_digest, digest
from spanscore_scorer.calling.blocking import run_blocking
from spanscore_scorer.calling.cores import model_pool, model_threads
from spanscore_scorer.judging.client import Judge, JudgeClient
from spanscore_scorer.judging.families import same_family
from spanscore_scorer.judging.faults import DryRun, JudgeFailed, JudgeStopped
from spanscore_scorer.judging.prompts import version_of
from spanscore_scorer.metric import LOCAL_MODEL, DualMetric, JudgedMetric, LocalMetric, Metric
from spanscore_scorer.metrics.custom import FunctionMetric
from spanscore_scorer.metrics.tools.tool_calls import CALLS_NOT_RECORDED
from spanscore_scorer.registry import make_metric
from spanscore_scorer.result import Result, Score, Scores, errored, is_provisional, not_applicable

Earlier = Mapping[tuple[str, str], Score]
"""Scores made before, by case id and metric key."""

_NO_EXPECTATIONS = Expected()
# The turns that are left would pass far more often than the whole.
_TURNS_MISSING = not_applicable(
    'The application sampled this conversation turn by turn, so turns are missing. Set sample_by="session".',
    evidence_missing=True,
)
_METRIC_FAULTS = (Exception, SystemExit)  # a sys.exit(0) in the user's metric would end a gate as if it had passed
_encode = json.Encoder(enc_hook=str).encode
_decode_result = json.Decoder(Result).decode


@dataclass(frozen=True)
class Plan:
    """A metric with its method decided."""

    metric: Metric
    method: str
    key: str
    settings: dict[str, Any]
    prompt_version: str | None
    reusable: bool
    """False for the user's own code, which can change with no sign of it in the key and costs nothing to run."""
    requested: bool = True
    """False for a default metric that nobody named."""

    @property
    def judged(self) -> bool:
        return self.method == "judge"

    @property
    def slow(self) -> bool:
        """It runs a trained model on this machine."""
        return LOCAL_MODEL in self.settings


def plan_metrics(metrics: Iterable[Metric], judge: Judge | None, *, requested: bool = True) -> list[Plan]:
    """Refuses, before any work, what could not be scored as asked."""
    plans = [_plan(metric, judge, requested) for metric in metrics]
    if not plans:
        raise SpanscoreError("no metrics were given")
    if twice := [name for name, count in Counter(plan.metric.name for plan in plans).items() if count > 1]:
        raise SpanscoreError(f"two metrics are named {twice[0]}; give one another `name`")
    return plans


def _plan(metric: Metric, judge: Judge | None, requested: bool) -> Plan:
    if not isinstance(metric, LocalMetric | JudgedMetric):
        raise SpanscoreError(f"{metric!r} is not a metric; pass one such as Faithfulness(), or use @custom_metric")
    method = "judge" if isinstance(metric, JudgedMetric) else "local"
    if isinstance(metric, DualMetric):
        method = metric.method or ("judge" if judge else "local")
    settings = {**metric.model_dump(mode="json", exclude={"name", "method"}, fallback=repr), "version": metric.version}
    prompt_version = identity = None
    if method == "judge":
        if judge is None:
            raise SpanscoreError(f"{metric.name} needs a judge: name a model with --judge (in Python, judge=)")
        prompt_version, identity = version_of(cast(JudgedMetric, metric).prompts), judge.identity
    elif model := cast(LocalMetric, metric).local_model:
        settings[LOCAL_MODEL] = model
    key = digest(json.encode([type(metric).__name__, metric.name, settings, prompt_version, identity], order="sorted"))
    built_in = type(metric).__module__.startswith("spanscore_scorer.") and not isinstance(metric, FunctionMetric)
    reusable = built_in or method == "judge" or LOCAL_MODEL in settings
    return Plan(metric, method, key, settings, prompt_version, reusable, requested)


class _Question(NamedTuple):
    """A score that waits for the judge, or for a model's thread."""

    place: int
    plan: Plan
    case: Case
    about: dict[str, Any]


class Engine:
    """Made by `start_engine`. All its batches share one connection to the judge, and so one spend cap."""

    def __init__(self, plans: Sequence[Plan], client: JudgeClient | None, *, threads: int | None = None) -> None:
        self.plans = plans
        self._threads = threads or model_threads()
        self.client = client
        self.stopped: JudgeStopped | None = None
        """Why the judge can be asked nothing more. What it had not answered by then is an error."""
        self.related_models: set[str] = set()
        """Judged models of the judge's own family, which it may favour."""
        self.on_progress: Callable[[int], None] = lambda scores: None

    @property
    def dry_run(self) -> bool:
        return self.client is not None and self.client.judge.dry_run

    @property
    def outage(self) -> str | None:
        """What went wrong, if the judge was asked and has answered nothing."""
        return self.client.endpoint.outage if self.client and self.client.endpoint else None

    async def score(
        self,
        cases: Sequence[Case],
        *,
        plans: Sequence[Plan] | None = None,
        digests: Sequence[str] | None = None,
        earlier: Earlier | None = None,
    ) -> list[Score]:
        """One score for each case and metric, in that order. A fresh one from `earlier` is returned as it is."""
        plans = self.plans if plans is None else plans
        scores: list[Any] = []
        questions: list[_Question] = []
        slow: list[_Question] = []
        for case, content in zip(cases, digests or map(case_digest, cases), strict=True):
            about = _about(case, content)
            fresh = content, about["expected_digest"]
            for plan in plans:
                old = earlier.get((case.id, plan.key)) if earlier and plan.reusable else None
                if old and (old.case_digest, old.expected_digest) == fresh and _is_final(old):
                    scores.append(old)
                elif "turns" in case.cut:
                    scores.append(_record(_TURNS_MISSING, plan, about))
                elif plan.judged or plan.slow:
                    (slow if plan.slow else questions).append(_Question(len(scores), plan, case, about))
                    scores.append(None)
                else:
                    scores.append(_record(_measure(plan, case), plan, about))
        self.on_progress(len(scores) - len(questions) - len(slow))
        work = [self._measure_aside(question, scores) for question in slow]
        if questions and self.client:
            # More workers than the client lets through, so that a free slot never waits for a prompt to be built.
            pending, workers = iter(questions), min(len(questions), 2 * self.client.judge.concurrency)
            work += (self._work(self.client, pending, scores) for _ in range(workers))
        if work:
            await asyncio.gather(*work)
        return scores

    def refuse(self, case: Case, reason: str, plans: Sequence[Plan]) -> list[Score]:
        """An error for each of these metrics, for a case that is not worth measuring by them."""
        self.on_progress(len(plans))
        return [_record(errored(reason), plan, _about(case, case_digest(case))) for plan in plans]

    async def _measure_aside(self, question: _Question, scores: list[Any]) -> None:
        place, plan, case, about = question
        result = await asyncio.wrap_future(model_pool(self._threads).submit(_measure, plan, case))
        scores[place] = _record(result, plan, about)
        self.on_progress(1)

    async def _work(self, client: JudgeClient, questions: Iterator[_Question], scores: list[Any]) -> None:
        model = client.judge.model
        for place, plan, case, about in questions:
            consultation = client.consult()
            try:
                result = _checked(await cast(JudgedMetric, plan.metric).ask(case, consultation), case)
            except DryRun:
                result = not_applicable("dry run: the judge was not asked", evidence_missing=True)
            except JudgeStopped as stop:
                self.stopped = self.stopped or stop
                result = errored(f"not judged: {stop}")
            except _METRIC_FAULTS as error:
                result = _failure(error)
            self.related_models.update(c.model for c in case.model_calls if c.model and same_family(model, c.model))
            judged = {
                "judge_model": model,
                "prompt_version": plan.prompt_version,
                "judge_input_tokens": consultation.input_tokens,
                "judge_output_tokens": consultation.output_tokens,
                "judge_cost": consultation.cost,
            }
            scores[place] = _record(result, plan, about | judged)
            self.on_progress(1)


def _is_final(score: Score) -> bool:
    return score.status != "error" and not is_provisional(score)


def _about(case: Case, content: str) -> dict[str, Any]:
    return {
        "case_id": case.id,
        "case_digest": content,
        "expected_digest": _expected_digest(case),
        "trace_id": case.trace_id,
        "session_id": case.session_id,
    }


def _expected_digest(case: Case) -> str | None:
    if any(turn.expected != _NO_EXPECTATIONS for turn in case.turns):
        return digest(_encode([case.expected, *(turn.expected for turn in case.turns)]))
    return expected_digest(case.expected)


def expected_digest(expected: Expected) -> str | None:
    return None if expected == _NO_EXPECTATIONS else digest(_encode(expected))


def _measure(plan: Plan, case: Case) -> Result:
    try:
        result = _checked(cast(LocalMetric, plan.metric).measure(case), case)
    except _METRIC_FAULTS as error:
        return _failure(error)
    if result.evidence_missing and not plan.requested and _owes_no_calls(case, result):
        return structs.replace(result, evidence_missing=False)
    return result


def _owes_no_calls(case: Case, result: Result) -> bool:
    """A ready-made case that says nothing of tools owes no calls to a metric that nobody named."""
    is_traced = any(turn.trace_id for turn in case.turns or (case,))
    expects_calls = case.expected.tools is not None or bool(case.expected.forbidden_tools)
    return result.details == CALLS_NOT_RECORDED.details and not is_traced and not expects_calls


def _checked(result: Result, case: Case) -> Result:
    if not isinstance(result, Result):
        raise TypeError(f"a metric returns a Result, not {type(result).__name__}")
    result = _decode_result(_encode(result))  # what cannot be stored must fail here, alone, and not with its batch
    if result.status == "scored" and not result.span_ids and case.root_span_id:
        return structs.replace(result, span_ids=(case.root_span_id,))  # it is about the trace as a whole
    return result


def _failure(error: BaseException) -> Result:
    reason = str(error) if isinstance(error, JudgeFailed) else f"{type(error).__name__}: {error}"
    return errored(reason.encode(errors="replace").decode())


def _record(result: Result, plan: Plan, about: dict[str, Any]) -> Score:
    return Score(
        **structs.asdict(result),
        **about,
        metric=plan.metric.name,
        method=plan.method,
        metric_key=plan.key,
        settings=plan.settings,
    )


@asynccontextmanager
async def start_engine(
    metrics: Iterable[Metric], judge: Judge | str | None = None, *, requested: bool = True
) -> AsyncIterator[Engine]:
    """If the judge stopped, that is raised on leaving the block: the caller first gets to keep what was finished."""
    judge = Judge(judge) if isinstance(judge, str) else judge
    plans = plan_metrics(metrics, judge, requested=requested)
    async with AsyncExitStack() as stack:
        asked = judge is not None and any(plan.judged for plan in plans)
        engine = Engine(plans, await stack.enter_async_context(judge.connect()) if judge and asked else None)
        yield engine
    if engine.stopped:
        raise engine.stopped


def score_cases(
    cases: Iterable[Case | Mapping[str, Any]], metrics: Iterable[Metric | str], *, judge: Judge | str | None = None
) -> Scores:
    """One score for each case (or dict of a row's fields) and metric (or name), in that order. Nothing is stored."""
    given: list[Any] = list(cases)
    if not all(isinstance(case, Case) for case in given):
        from spanscore_scorer.datasets.case_files import as_cases

        given = as_cases(given)
    made = [make_metric(metric) if isinstance(metric, str) else metric for metric in metrics]

    async def work() -> list[Score]:
        async with start_engine(made, judge) as engine:
            return await engine.score(given)

    return Scores(run_blocking(work()))
