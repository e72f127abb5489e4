import asyncio
import json
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

import spanscore
from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case, Expected
from spanscore_collector.store import Store
from spanscore_scorer import (
    ConversationalGolden,
    ExactMatch,
    Faithfulness,
    Golden,
    Judge,
    ToolCorrectness,
    Turn,
    aevaluate,
    custom_metric,
    evaluate,
    gate,
    load_run,
    pull_dataset,
    save_dataset,
)
from spanscore_scorer.scripted import ScriptedModel

CANCEL = Golden(input="Cancel order 48213", expected_tools=["lookup_order", "cancel_order"])
ECHO = [Golden(input="Hello there", expected_output="Hello there")]


@spanscore.tool
def lookup_order(order_id):
    return {"order_id": order_id, "status": "processing"}


@spanscore.tool
def cancel_order(order_id):
    return {"order_id": order_id, "status": "cancelled"}


def support(question):
    order_id = question.split()[-1]
    lookup_order(order_id)
    cancel_order(order_id)
    return f"Order {order_id} is cancelled."


def test_a_run_is_scored_from_traces_and_stored_whole():
    wrong = Golden(id="look", input="Where is order 7", expected_tools=["lookup_order"])
    run = evaluate(support, [CANCEL, wrong], metrics=[Faithfulness(), ToolCorrectness()], repeats=3, name="main")
    assert list(run.outcomes().values()) == [[True] * 3, [False] * 3]
    assert {(a.golden_id, a.first_fault.stage) for a in run.failures} == {("look", "tool_choice")}
    run.assert_pass_rate(0.5)
    with pytest.raises(AssertionError):
        run.assert_pass_rate(0.9)
    assert load_run("main") == load_run(run.id) == load_run() == run
    assert Store().query("select distinct stale from scores").to_pylist() == [{"stale": False}]
    assert Store().query("from run_traces join tool_calls using (trace_id)").num_rows == 12


def test_traces_are_captured_whatever_the_sample_rate_and_go_to_the_database_of_init():
    spanscore.init(db="app.duckdb", sample_rate=0)
    try:
        run = evaluate(support, [CANCEL], ["tool_correctness"])
        assert gate(min_pass_rate=1).run_id == run.id
    finally:
        spanscore.shutdown()
    assert run.pass_rate == 1
    assert load_run(db="app.duckdb").id == run.id


async def coroutine(question):
    await asyncio.sleep(0)
    return question


def generator(question):
    yield from (question[:3], question[3:])


async def async_generator(question):
    for piece in generator(question):
        yield piece


@pytest.mark.parametrize(
    "app",
    [
        coroutine,
        generator,
        async_generator,
        lambda question: coroutine(question),
        lambda input, turns: input,
        spanscore.agent(generator),
    ],
)
def test_any_kind_of_function_will_do_also_inside_a_running_loop(app):
    async def notebook():
        return evaluate(app, ECHO, [ExactMatch()])

    assert asyncio.run(notebook()).pass_rate == 1


def test_an_async_application_keeps_its_event_loop_from_one_evaluation_to_the_next():
    loops = []

    async def app(question):
        loops.append(asyncio.get_running_loop())
        return question

    async def notebook():
        evaluate(app, ECHO, [ExactMatch()])

    evaluate(app, ECHO, [ExactMatch()])
    asyncio.run(notebook())
    evaluate(app, ECHO, [ExactMatch()])
    assert (len(loops), len(set(loops))) == (3, 1)


def test_an_application_may_itself_evaluate():
    def app(question):
        return evaluate(str, ECHO, [ExactMatch()]).attempts[0].case.output

    assert evaluate(app, ECHO, [ExactMatch()]).pass_rate == 1


def test_calls_overlap_and_each_keeps_its_own_spans():
    together = threading.Barrier(20, timeout=60)

    def app(question):
        together.wait()
        return support(question)

    run = evaluate(app, [f"Cancel order {number}" for number in range(20)], ["faithfulness"], concurrency=20)
    assert [[call.arguments["order_id"] for call in a.case.tools_called] for a in run.attempts] == [
        [str(number)] * 2 for number in range(20)
    ]


def test_a_crash_or_a_time_out_is_a_failed_case_with_its_trace():
    release = threading.Event()

    def app(question):
        lookup_order("1")
        if question == "hang":
            release.wait(60)
        if question == "exit":
            sys.exit(3)
        if question == "stop":
            next(iter(()))
        raise KeyError("no key sk-" + "a1B2" * 10)

    run = evaluate(app, ["raise", "hang", "exit", "stop"], ["loop_detection"], timeout=2)
    release.set()
    assert [attempt.outcome for attempt in run.attempts] == ["failed"] * 4
    assert [len(attempt.case.tools_called) for attempt in run.attempts] == [1] * 4
    for attempt, cause in zip(run.attempts, ["no key", "within 2 s", "SystemExit", "StopIteration"], strict=True):
        assert cause in attempt.reason
    assert "a1B2" not in repr(run.attempts)
    assert run.outcomes("loop_detection") == run.outcomes()


def test_an_answer_that_comes_after_the_time_out_was_caught_still_fails():
    async def app(question):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        return question

    [attempt] = evaluate(app, ECHO, [ExactMatch()], timeout=0.01).attempts
    assert (attempt.outcome, "no answer within" in attempt.reason) == ("failed", True)


@pytest.mark.parametrize(
    ("nothing", "output"), [(None, ""), ([], "[]"), ({}, "{}"), ('event: error\ndata: {"code": 500}\n\n', "")]
)
def test_an_application_that_drops_the_models_reply_is_not_scored_on_it(nothing, output):
    def app(question):
        spanscore.llm(lambda prompt: prompt)(question)
        return nothing

    [attempt] = evaluate(app, ECHO, [ExactMatch()]).attempts
    assert (attempt.outcome, attempt.case.output) == ("failed", output)


def test_an_empty_list_can_be_the_right_answer():
    assert evaluate(lambda text: [], [Golden(input="No names here.", expected_output="[]")], ["json_match"]).pass_rate


def test_an_interrupted_run_fails_the_gate_and_is_passed_over_as_a_baseline():
    async def interrupted():
        async def app(question):
            task.cancel()
            await asyncio.sleep(60)

        task = asyncio.create_task(aevaluate(app, ECHO, [ExactMatch()], name="main"))
        with pytest.raises(asyncio.CancelledError):
            await task

    first = evaluate(str, ECHO, [ExactMatch()], name="main")
    asyncio.run(interrupted())
    for reference in ("latest", "main"):
        assert "cut short" in str(gate(reference, min_pass_rate=0))
    evaluate(str, ECHO, [ExactMatch()], name="main")
    assert gate(baseline="main").comparison.run_id == first.id
    assert Store().query("select passed from runs order by started_at")["passed"].to_pylist() == [1, 0, 1]


def test_an_application_that_makes_no_spans_cannot_show_that_it_called_no_tool():
    run = evaluate(lambda question: "Done.", [Golden(input="Hi", expected_tools=[])], [ToolCorrectness()])
    assert (run.pass_rate, run.scores[0].evidence_missing) == (None, True)


def test_an_empty_run_never_passes():
    with pytest.raises(AssertionError):
        evaluate(support, [], [ToolCorrectness()]).assert_pass_rate(0)


def test_ready_made_cases_can_be_evaluated():
    cases = [{"id": "a", "output": "4", "expected_output": "4"}, {"id": "b", "output": "5", "expected_output": "4"}]
    run = evaluate(cases=cases, metrics=[ExactMatch()])
    assert run.outcomes() == load_run().outcomes() == {"a": [True], "b": [False]}


def test_a_row_that_says_nothing_of_tools_owes_no_calls_to_the_default_metrics():
    text = "Unworn items can be returned within 30 days."
    row = {"input": "How long do I have?", "output": text, "retrieval_context": [text]}
    evaluate(cases=[row]).assert_pass_rate(1)
    for run in (
        evaluate(cases=[row | {"expected_tools": ["search"]}]),
        evaluate(cases=[row], metrics=["loop_detection"]),
    ):
        with pytest.raises(AssertionError, match="Tool calls were not recorded"):
            run.assert_pass_rate(1)


def test_a_secret_in_a_ready_made_case_is_not_stored():
    key = "sk-" + "proj-Zq81xT0pLm3VbN7cR5yW2eHa9KdJ4uFs"
    call = {"name": "log_in", "arguments": {"user": "ann", "password": "hunter2!"}}
    case = {"id": "1", "output": f"Use {key}.", "expected_output": f"Use {key}.", "tools_called": [call]}
    assert evaluate(cases=[case], metrics=[ExactMatch()]).pass_rate == 1
    stored = str(Store().query("FROM attempts").to_pylist()) + repr(load_run().attempts)
    assert "ann" in stored and key not in stored and "hunter2" not in stored


def test_an_async_metric_keeps_its_event_loop_from_one_case_to_the_next():
    loops = set()

    @custom_metric
    async def remote(case):
        loops.add(asyncio.get_running_loop())
        return True

    run = evaluate(cases=[{"id": str(number), "output": "x"} for number in range(3)], metrics=[remote])
    assert (run.pass_rate, len(loops)) == (1, 1)


def test_a_ready_made_case_whose_application_failed_does_not_pass():
    case = Case(id="a", output="4", error="ValueError: too late", expected=Expected(output="4"))
    assert evaluate(cases=[case], metrics=[ExactMatch()]).counts() == {"crashed": 1}


def test_a_run_records_the_commit_the_dataset_and_the_settings():
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    save_dataset("orders", ECHO)
    save_dataset("orders", [CANCEL])
    run = evaluate(support, pull_dataset("orders"), [ToolCorrectness(ignore=["get_*"])])
    assert run.git_commit == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert (run.git_dirty, run.dataset, run.dataset_version) == (False, "orders", 2)
    assert run.metrics["tool_correctness"].settings["ignore"] == ["get_*"]


def chat(input, turns):
    return support(input) if "Cancel" in input else f"Hello, after {len(turns)} turns."


def test_a_scripted_conversation_is_one_session_whose_tools_are_scored():
    golden = ConversationalGolden(
        scenario="Cancels an order",
        turns=[Turn(role="user", content="Hi"), Turn(role="assistant", content="Hello")],
        user_turns=["Are you there?", "Cancel order 5"],
        expected_tools=["lookup_order"],
    )
    [attempt] = evaluate(chat, [golden], [ToolCorrectness()]).attempts
    assert [turn.output for turn in attempt.case.turns] == ["Hello, after 2 turns.", "Order 5 is cancelled."]
    assert (attempt.stop_reason, attempt.first_fault.turn) == ("script_ended", 2)
    assert Store().query("select turns from sessions").to_pylist() == [{"turns": 2}]


@pytest.mark.parametrize(
    ("message", "outcome", "stop_reason"), [("Cancel order 5", "passed", "cap"), ("", "unchecked", "simulator_fault")]
)
def test_a_simulator_fault_is_never_the_agents_failure(message, outcome, stop_reason):
    golden = ConversationalGolden(scenario="Cancels an order", expected_tools=["lookup_order", "cancel_order"])
    with ScriptedModel(lambda _: json.dumps({"notes": "", "status": "continue", "message": message})) as model:
        simulator = Judge("user", base_url=model.base_url)
        run = evaluate(chat, [golden], [ToolCorrectness()], simulator=simulator, max_user_simulations=1)
    assert [(attempt.outcome, attempt.stop_reason) for attempt in load_run(run.id).attempts] == [(outcome, stop_reason)]


@pytest.mark.parametrize(
    ("app", "goldens", "options", "message"),
    [
        (lambda: "", [CANCEL], {}, "must take the golden's input"),
        (lambda text: "", [{"scenario": "s", "user_turns": ["Hi"]}], {}, "`text`"),
        (chat, [{"scenario": "s"}], {}, "name a model"),
        (support, [{"expected_output": "x"}], {}, "golden 1: field input"),
        (support, [CANCEL], {"repeats": 0}, "repeats"),
        (support, [CANCEL], {"timeout": "3"}, "timeout must be a number"),
        (support, None, {}, "its goldens"),
        ("app:answer", [CANCEL], {}, "must look like http"),
    ],
)
def test_a_mistake_is_refused_before_any_call(app, goldens, options, message):
    with pytest.raises(SpanscoreError, match=message):
        evaluate(app, goldens, **options)
