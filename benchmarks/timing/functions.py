"""A job for each public Python name, called in this process."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from functools import cache, partial

from msgspec import structs

import spanscore
import spanscore_collector
import spanscore_scorer as scorer
from spanscore.inbox import write_request
from spanscore_collector import Selection, Store
from spanscore_collector.case import Case, Chunk, Expected, ExpectedTool, Retrieval, ToolCall, conversation
from spanscore_scorer.registry import BUILT_IN, metric_class
from spanscore_scorer.scripted import ScriptedModel
from timing.bench import Bench
from timing.jobs import Grows, Job
from timing.stores import LARGE_TRACE, LONG_CONVERSATION
from timing.traffic import TOOLS

NOT, INPUT, STORE = Grows
TURNS, CALLS, TEXT_BYTES = 20, 100, 10_000
SETTINGS = {
    "cost_budget": {"max_usd": 1},
    "latency_budget": {"max_ms": 1000},
    "token_budget": {"max_tokens": 1000},
    "regex_match": {"pattern": r"\d{12}"},
    "rubric": {"criteria": "Is polite."},
    "role_adherence": {"role": "A parcel service's assistant."},
    "policy_adherence": {"policy": "Never promise a date."},
}
NOT_TIMED = {
    *("Attempt", "Block", "Case", "Chunk", "Expected", "ExpectedTool", "Failure", "Metric", "ModelCall", "Passage"),
    *("Rate", "Reply", "Request", "Retrieval", "Scores", "ToolCall", "ToolDefinition"),  # plain data
    *("ScriptedModel", "read_blocks", "tool_call", "user_says", "verdicts_by"),  # stand-ins for tests
    *("adapt_callback", "compare", "converse", "import_paths", "next_user_turn", "read_trends"),  # as commands
    *("record", "Cause", "cases_of", "causes_of_run", "find_causes"),
}


def names() -> set[str]:
    """Exceptions do no work. The methods of Store and Run count one by one."""
    public = {
        name: getattr(module, name) for module in (spanscore, spanscore_collector, scorer) for name in module.__all__
    }
    working = {name for name, value in public.items() if not (inspect.isclass(value) and issubclass(value, Exception))}
    return working - NOT_TIMED | {
        f"{owner.__name__}.{name}" for owner in (Store, scorer.Run) for name in _methods(owner)
    }


def _methods(owner: type) -> list[str]:
    members = inspect.getmembers_static(owner)
    works = (name for name, value in members if inspect.isfunction(value) or isinstance(value, property))
    return [name for name in works if not name.startswith("_")]


def jobs(bench: Bench) -> Iterator[Job]:
    for group in _store_jobs, _metric_jobs, _run_jobs, _tracing_jobs:
        yield from group(bench)


def _job(covers: str, about: str, work: Callable[[], object], grows: Grows = NOT, **options: object) -> Job:
    return Job(f"{covers.split()[0]}: {about}", work, grows, covers=tuple(covers.split()), **options)


def _store_jobs(bench: Bench) -> Iterator[Job]:
    store, request = bench.store, bench.new_request(1000 * bench.scale)

    def enter(turn: Callable) -> None:
        with turn():
            pass

    def drain() -> None:
        write_request(store.inbox, request)
        store.drain()

    def load(batches: Callable, **selection: object) -> Callable[[], int]:
        return lambda: sum(map(len, batches(Selection(**selection))))

    yield _job("Store.check Store", "a current file", lambda: Store(store.path).check())
    for turn in store.read, store.write, store.exclusive:
        yield _job(f"Store.{turn.__name__}", "open and close", partial(enter, turn))
    yield _job(
        "Store.query", "one trace", lambda: store.query("FROM spans WHERE trace_id = ?", [bench.long_prompt_trace])
    )
    yield _job("Store.spans", "a 100 KB prompt", lambda: store.spans(bench.long_prompt_trace))
    yield _job("Store.spans", "a large trace", lambda: store.spans(LARGE_TRACE))
    yield _job("Store.logs", "one trace", lambda: store.logs(bench.long_prompt_trace))
    yield _job("Store.cases Selection StoredCase", "one", load(store.cases, trace_ids=[bench.long_prompt_trace]))
    yield _job("Store.cases", "the latest", load(store.cases, since=bench.lately))
    yield _job(
        "Store.conversations", "a long one", load(store.conversations, where=f"session_id = '{LONG_CONVERSATION}'")
    )
    yield _job("Store.conversations", "all", load(store.conversations), STORE)
    yield _job("Store.rebuild_long_traces", "none is due", store.rebuild_long_traces)
    yield _job("Store.drain", "new spans", drain, INPUT, once=True)


def _turn(bench: Bench, number: int, size: int, calls: int) -> Case:
    passages = [bench.traffic.prose(250) for _ in range(size // 250)]
    answer = "".join(passages[::10]) + bench.traffic.prose(size // 20)
    called = tuple(
        ToolCall(TOOLS[n % 4], {"parcel": n % (calls - 1)}, f"depot {n}", error=n % 50 == 1) for n in range(calls)
    )
    wanted = tuple(ExpectedTool(call.name, call.arguments) for call in reversed(called))
    return Case(
        id=str(number),
        input=bench.traffic.prose(size // 10),
        output=answer,
        retrievals=(Retrieval(tuple(map(Chunk, passages))),),
        tools_called=called,
        expected=Expected(output=answer, tools=wanted, context=tuple(passages[::3])),
    )


def _metric_jobs(bench: Bench) -> Iterator[Job]:
    turns = [_turn(bench, number, 750, 2) for number in range(TURNS * bench.scale)]
    cases = {
        "a long conversation": structs.replace(conversation("chat", turns), expected=turns[0].expected),
        "a large turn": _turn(bench, 0, TEXT_BYTES * bench.scale, CALLS * bench.scale),
    }
    judge = scorer.Judge("scripted", base_url=bench.model_url)

    def score(case: Case, metric: object, judge: scorer.Judge | None) -> None:
        [result] = scorer.score_cases([case], [metric], judge=judge)
        if result.status == "error":
            raise RuntimeError(result.reason)

    for name in BUILT_IN:
        metric = metric_class(name)(**SETTINGS.get(name, {}))
        for kind, used in (scorer.LocalMetric, None), (scorer.JudgedMetric, judge):
            covers = f"{type(metric).__name__} {kind.__name__} score_cases Score {'Judge' if used else ''}"
            for about, case in cases.items() if isinstance(metric, kind) else ():
                yield _job(covers, f"{about}, judged" if used else about, partial(score, case, metric, used), INPUT)

    @scorer.custom_metric
    def is_even(case: Case) -> scorer.Result:
        return scorer.not_applicable("Odd.") if int(case.id) % 2 else scorer.scored(1, passed=True, reason="Even.")

    covers = "custom_metric scored not_applicable Result"
    yield _job(covers, "many cases", lambda: scorer.score_cases(bench.cases, [is_even]), INPUT)


def _run_jobs(bench: Bench) -> Iterator[Job]:
    track = spanscore.tool(name=TOOLS[0])(lambda question: question)
    goldens = [scorer.Golden(**golden) for golden in bench.goldens]
    script = [bench.traffic.prose(200) for _ in range(TURNS * bench.scale)]
    chat = scorer.ConversationalGolden(scenario="Sucht ein Paket", user_turns=script)
    evaluate = partial(scorer.evaluate, db=bench.store)
    run = cache(partial(evaluate, track, goldens, ["tool_correctness", "loop_detection"], name="timed"))

    def call_service() -> None:
        with ScriptedModel(lambda request: "Unterwegs.") as service:
            evaluate(scorer.HttpApp(service.base_url), goldens, wait=0)

    yield _job("read_goldens", "a file", lambda: scorer.read_goldens("goldens.jsonl"), INPUT)
    yield _job("read_cases", "a file", lambda: scorer.read_cases("cases.jsonl"), INPUT)
    yield _job("save_dataset", "goldens", lambda: scorer.save_dataset("timed", goldens, db=bench.store), INPUT)
    yield _job("pull_dataset", "orders", lambda: scorer.pull_dataset("orders", db=bench.store))
    yield _job("evaluate Golden Run", "goldens", lambda: evaluate(track, goldens), INPUT)
    yield _job(
        "evaluate ConversationalGolden Turn",
        "a long conversation",
        lambda: evaluate(lambda input: track(input), [chat]),
        INPUT,
    )
    yield _job("aevaluate", "cases", lambda: asyncio.run(scorer.aevaluate(cases=bench.cases, db=bench.store)), INPUT)
    yield _job("HttpApp", "goldens", call_service, INPUT)
    yield _job(
        "assert_test",
        "one golden",
        lambda: scorer.assert_test(goldens[0], ["tool_correctness"], app=track, db=bench.store),
    )
    arguments = {"pass_at_k": (1,), "pass_hat_k": (1,), "check_metric": (None,), "assert_pass_rate": (0.5,)}
    arguments["save_baseline"] = ("baseline.json",)

    def use(name: str) -> object:
        member = getattr(run(), name)
        if name == "assert_no_regression":
            return member(structs.replace(run(), id="other"))
        return member(*arguments.get(name, ())) if callable(member) else member

    for name in _methods(scorer.Run):
        yield _job(f"Run.{name}", "many goldens", partial(use, name), INPUT, prepare=run)
    yield _job("load_run", "a stored run", lambda: scorer.load_run("after", db=bench.store))
    yield _job(
        "gate GateResult",
        "two runs",
        lambda: scorer.gate(run(), baseline=structs.replace(run(), id="other")),
        INPUT,
        prepare=run,
    )


def _tracing_jobs(bench: Bench) -> Iterator[Job]:
    text = bench.traffic.prose(TEXT_BYTES * bench.scale)

    def traced(work: Callable[[], object], times: int) -> None:
        spanscore.init(db="traced.duckdb")
        for _ in range(times):
            work()
        if not spanscore.flush() or spanscore.stats().dropped:
            raise RuntimeError(f"spans were lost: {spanscore.stats()}")
        spanscore.shutdown()

    def annotated() -> None:
        with spanscore.session("chat", user_id="user-1"), spanscore.span("request", input="こんにちは"):
            spanscore.annotate(metadata={"request": spanscore.trace_id()})
            spanscore.feedback(True, trace=spanscore.trace_reference())

    yield _job("init flush stats shutdown", "and shut down", partial(traced, annotated, 0))
    for decorator in "agent", "guardrail", "llm", "retriever", "step", "tool":
        echo = getattr(spanscore, decorator)(lambda said: [said])
        yield _job(decorator, "20 calls with a long text", partial(traced, partial(echo, text), 20), INPUT)
    covers = "span session annotate feedback trace_id trace_reference"
    yield _job(covers, "many annotated traces", partial(traced, annotated, CALLS * bench.scale), INPUT)
