"""`cases`, `show` and `score`, from decorated functions to what is printed and stored."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import spanscore
from spanscore.inbox import write_request
from spanscore_collector.store import Store
from spanscore_scorer.scripted import Failure, ScriptedModel
from support.otlp import START_NS, as_protobuf, chat_span, span, trace_id

TEN_LINES = """
import spanscore
spanscore.init()
@spanscore.retriever
def search(query): return ["Unworn items can be returned within 30 days."]
@spanscore.agent
def answer(question):
    search(question)
    return "Unworn items can be returned within 90 days."
answer("How long do I have?")
"""


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def sql(cli):
    return lambda query: [tuple(row.values()) for row in rows(cli("sql", query, "--format", "jsonl"))]


@pytest.fixture
def score(cli):
    return lambda *args, **options: rows(cli("score", "--format", "jsonl", *args, **options))


def send(*spans):
    write_request(Store(create=True).inbox, as_protobuf(spans))


def tool_span(name, **fields):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.arguments": "{}"}
    return span(f"execute_tool {name}", attributes, **fields)


def write_lines(name, *items):
    Path(name).write_text("".join(json.dumps(item) + "\n" for item in items))
    return name


def test_a_ten_line_script_needs_no_server_and_no_key(cli, sql, score):
    subprocess.run([sys.executable, "-c", TEN_LINES], check=True)
    assert sql("select kind from spans order by start_time") == [("agent",), ("retriever",)]
    [row] = score("--metric", "faithfulness")
    assert (row["status"], row["passed"], row["method"]) == ("scored", False, "local")
    assert "90 days" in row["reason"]
    assert ("faithfulness", "agent") in sql("select metric, kind from span_scores where not passed")
    shown = cli("show", row["case_id"][:6].upper()).stdout
    assert "✗ faithfulness" in shown
    assert "First faulty stage: generation" in shown


def test_a_fresh_score_is_reused_and_a_late_span_makes_it_stale(cli, sql, score):
    send(chat_span(), tool_span("poll", id=2, parent=1))
    first = score("--metric", "loop_detection")
    made = sql("select scored_at, stale from scores")
    assert score("--metric", "loop_detection") == first
    assert sql("select scored_at, stale from scores") == made

    send(*(tool_span("poll", id=2 + n, parent=1, start_ns=START_NS + n * 10**8) for n in range(1, 5)))
    assert sql("select passed, stale from scores") == [(True, True)]
    assert "Stale" in cli("show", trace_id(1)).stdout
    assert [row["passed"] for row in score("--metric", "loop_detection")] == [False]
    assert sql("select passed, stale from scores") == [(False, False)]


def test_an_unfinished_trace_is_listed_but_not_scored(cli, score):
    send(chat_span(id=2, parent=1))
    assert "(unfinished)" in cli("cases").stdout
    result = cli("score", "--format", "jsonl")
    assert (result.stdout, "1 unfinished" in result.stderr) == ("", True)
    send(span("POST /chat"))
    assert len(score("--metric", "faithfulness")) == 1


def test_goldens_join_by_trace_id_or_input_and_a_changed_one_is_scored_again(cli, sql, score):
    for number, question in enumerate(["Cancel it", "Refund  it ", "Hello"], 1):
        send(chat_span(question, trace=number), tool_span("cancel", trace=number, id=2, parent=1))
    goldens = [
        {"input": "Cancel it", "expected_tools": ["refund"]},
        {"trace_id": trace_id(1), "expected_tools": ["cancel"]},
        {"input": "Refund it", "expected_tools": ["refund"]},
        {"input": "Never asked", "expected_tools": []},
    ]
    tools = ("--metric", "tool_correctness")
    result = cli("score", *tools, "--goldens", write_lines("g.jsonl", *goldens), "--format", "jsonl")
    assert [row["passed"] for row in rows(result)] == [True, False, None]
    assert "2 of 4 goldens matched no case" in result.stderr

    assert {row["status"] for row in score(*tools)} == {"not_applicable"}
    assert sql("select passed from scores order by case_id") == [(True,), (False,), (None,)]

    changed = write_lines("g.jsonl", {"input": "Refund it", "expected_tools": ["cancel"]})
    assert score(*tools, "--goldens", changed)[1]["passed"] is True


def test_goldens_that_disagree_about_one_input_are_refused(cli):
    send(chat_span("a"))
    goldens = write_lines("g.jsonl", {"input": "a", "expected_tools": []}, {"input": "a", "expected_tools": ["x"]})
    assert "expect different things" in cli("score", "--goldens", goldens, code=2).stderr


def test_goldens_are_masked_as_the_traces_were(score):
    @spanscore.tool
    def notify(address, phone, api_key):
        return "sent"

    @spanscore.agent
    def agent(question):
        return notify("pat@example.com", "+1 415 555 0134", "hunter2-secret")

    spanscore.init(redact=["email"])
    agent("Write to pat@example.com")
    spanscore.shutdown()

    for address, passed in [("pat@example.com", True), ("sam@example.com", False)]:
        arguments = {"address": address, "phone": "+1 415 555 0134", "api_key": "hunter2-secret"}
        golden = {"input": "Write to pat@example.com", "expected_tools": [{"name": "notify", "arguments": arguments}]}
        assert score("--metric", "tool_correctness", "--goldens", write_lines("g.jsonl", golden))[0]["passed"] is passed


def test_sessions_are_scored_as_conversations_and_a_new_turn_makes_that_stale(cli, sql, score):
    def turn(number):
        at = START_NS + number * 10**9
        send(chat_span(f"Turn {number}", trace=number, start_ns=at, attributes={"gen_ai.conversation.id": "talk"}))

    turn(2)
    turn(1)
    [case] = rows(cli("cases", "--conversations", "--format", "jsonl"))
    assert [message["content"] for message in case["messages"]][::2] == ["Turn 1", "Turn 2"]
    assert [row["case_id"] for row in score("--conversations", "--metric", "loop_detection")] == ["talk"]
    assert sql("select trace_id, stale from scores") == [(None, False)]
    turn(3)
    assert sql("select stale from scores") == [(True,)]


def test_a_file_of_cases_needs_no_store_and_takes_the_users_own_metric(score, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_checks.py").write_text("def short(case):\n    return len(case.output) < 5\n")
    cases = write_lines("cases.jsonl", {"id": "a", "output": "Yes"}, {"id": "b", "output": "Certainly"})
    found = score("--cases", cases, "--metric", "my_checks:short")
    assert [(row["case_id"], row["metric"], row["passed"]) for row in found] == [
        ("a", "short", True),
        ("b", "short", False),
    ]
    assert not list(Path().glob("*.duckdb*"))


def test_a_dry_run_sends_and_saves_nothing_and_a_bad_key_stops_the_run(cli, sql):
    send(*(chat_span(f"Question {number}", trace=number) for number in range(1, 60)))
    with ScriptedModel(lambda request: Failure(401, "Incorrect API key", "invalid_api_key")) as model:
        judged = ("score", "--metric", "answer_relevancy", "--judge", "gpt-4o", "--judge-url", model.base_url)
        estimate = cli(*judged, "--dry-run").stdout
        assert ("59 calls" in estimate, "same family" in estimate, model.requests) == (True, True, [])
        assert "key" in cli(*judged, "--judge-concurrency", 2, code=2).stderr
    assert 1 <= len(model.requests) <= 4
    assert sql("select count(*) from scores") == [(0,)]


def test_text_from_a_trace_cannot_drive_the_terminal(cli):
    trick = "\x1b]0;owned\x07\x9b2J"
    send(chat_span(trick, trick + " costs $5."), tool_span(trick, id=2, parent=1, status_code=2, status_message=trick))
    for command in (["score"], ["cases"], ["show", trace_id(1)]):
        assert not set(cli(*command).output) & set("\x1b\x07\x9b")


def test_show_copes_with_cycles_orphans_and_depth(cli):
    chain = [span(f"deep-{n}", id=100 + n, parent=99 + n) for n in range(1500)]
    send(chat_span(), span("a", id=2, parent=3), span("b", id=3, parent=2), *chain)
    assert cli("show", trace_id(1)).stdout.count(" ms") == 1503


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["score", "--db", "none.duckdb"], "there is no store"),
        (["cases", "--db", "none.duckdb"], "there is no store"),
        (["show", "abc", "--db", "none.duckdb"], "there is no store"),
        (["score", "--metric", "faithfullness"], "did you mean faithfulness?"),
        (["score", "--metric", "nowhere:check"], "cannot load nowhere:check"),
        (["score", "--metric", "json:lods"], "did you mean loads?"),
        (["score", "--limit", "5", "--stratify", "colour"], "cannot be split by 'colour'"),
        (["score", "--metric", "latency_budget"], "max_ms: is required"),
        (["score", "--metric", "answer_relevancy"], "needs a judge"),
        (["score", "--where", "colour = 1"], "colour"),
        (["score", "--since", "lately"], "not a time"),
        (["score", "--cases", "broken.jsonl"], "broken.jsonl: line 1"),
        (["show", "fff"], "no trace fff"),
        (["show", "0"], "several traces"),
    ],
)
def test_bad_input_gives_one_message_and_exit_code_2(cli, args, message):
    send(chat_span(trace=1), chat_span(trace=2))
    Path("broken.jsonl").write_text("{")
    result = cli(*args, code=2)
    assert message in result.stderr
    assert (result.stderr.count("Error:") >= 1, "Traceback" in result.output) == (True, False)
    assert not list(Path().glob("none*"))


def test_recorded_traces_give_their_cases_and_only_the_loop_fails(cli, score, shared):
    folder = shared / "traces" / "openinference-openai"
    cli("import", folder)
    expected = [case for file in folder.glob("*/expected.json") for case in json.loads(file.read_text())["cases"]]
    found = {row["trace_id"]: row for row in rows(cli("cases", "--format", "jsonl"))}
    for row in found.values():
        row["tools_called"] = [
            {key: call[key] for key in ("name", "arguments", "error")} for call in row["tools_called"]
        ]
    looping = {case["trace_id"] for case in expected if case.pop("loop")}
    assert [{key: found[case["trace_id"]][key] for key in case} for case in expected] == expected
    assert {row["case_id"] for row in score("--metric", "loop_detection") if row["passed"] is False} == looping


def test_rows_of_a_real_file_are_all_scored(score, shared):
    lines = (shared / "datasets" / "faithfulness-ragtruth-qa.jsonl").read_bytes().splitlines()
    (file := Path("rows.jsonl")).write_bytes(b"\n".join(lines[::40]))
    found = score("--cases", file, "--metric", "faithfulness")
    assert [row["status"] for row in found] == ["scored"] * len(file.read_bytes().splitlines())
