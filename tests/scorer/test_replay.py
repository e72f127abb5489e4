"""Replay of decorated tools and retrievers. `REAL` notes each call that ran for real."""

import asyncio
import json
import multiprocessing
import queue
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import httpx
import pytest
import requests
from pydantic import BaseModel

import spanscore
from spanscore.errors import SpanscoreError
from spanscore.tracing import interception
from spanscore.tracing.interception import NoRecord
from spanscore_scorer import Golden, evaluate, gate, pull_dataset, read_goldens
from spanscore_scorer.scripted import Failure, ScriptedModel, tool_call
from support.replaying import goldens, harvested, no_replay_left, replayed  # noqa: F401

REAL = []


@pytest.fixture(autouse=True)
def nothing_real():
    REAL.clear()


@spanscore.tool
def look(order):
    REAL.append(order)
    return {"order": order, "status": "real"}


@spanscore.tool
async def look_later(order):
    REAL.append(order)
    await asyncio.sleep(0)
    return f"{order} is real"


@spanscore.tool
def refund(order):
    REAL.append(f"refund {order}")
    Path("refunded").touch()
    return "refunded"


def golden(*calls, **fields):
    """Each call is its name, its argument and its result."""
    recorded = [{"name": name, "arguments": {"order": order}, "result": result} for name, order, result in calls]
    return Golden(input="Go", recorded_calls=recorded, **fields)


class Status(Enum):
    OPEN = "open"


@dataclass(frozen=True, slots=True)
class Line:
    price: Decimal
    status: Status


class Order(BaseModel):
    placed: date
    lines: list[Line]


class Page(NamedTuple):
    title: str
    text: str


class Plain:
    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        return self.text == other.text


class OutOfStock(LookupError):
    def __init__(self, item, left):
        super().__init__(f"{left} of {item}")


ORDER = Order(placed=date(2026, 5, 1), lines=[Line(Decimal("9.90"), Status.OPEN)])
RESULTS = [None, 0, "", '{"a": 1}', ORDER, {"day": date(2026, 1, 2)}, (1, {"a"}), [Page("t", "x")], Plain("x"), b"hi"]
RESULTS += [{7: Page("t", "x"), 8: None}, {date(2026, 1, 2): 3}]
FOUND = [
    ["a", "b"],
    "one text",
    [],
    [{"id": "a", "content": "b"}],
    [{"doc_id": 7, "text": "a", "title": "T"}, {"doc_id": 8, "text": "b", "title": "U"}],
    [Page("T", "a")],
    [(Page("T", "a"), 0.5)],
    {"results": [{"body": "a"}], "total": 40},
]


@pytest.mark.parametrize(("decorator", "values"), [(spanscore.tool, RESULTS), (spanscore.retriever, FOUND)])
def test_the_application_gets_the_objects_that_it_got_then(decorator, values):
    @decorator
    def fetch(query):
        REAL.append(query)
        return values[int(query)]

    def app(question):
        got[:] = [fetch(str(at)) for at in range(len(values))]

    got = []
    given = harvested(app, "Go")
    REAL.clear()
    assert replayed(app, given).fault is None
    assert (got, list(map(type, got)), REAL) == (values, list(map(type, values)), [])


def test_rows_and_http_responses_can_be_read_again_and_so_can_an_errors_status():
    @spanscore.tool
    def fetch(what):
        REAL.append(what)
        if what == "row":
            con = sqlite3.connect(":memory:")
            con.row_factory = sqlite3.Row
            return con.execute("SELECT 7 AS id, 'Al' AS name").fetchall(), con.close()
        with ScriptedModel(lambda _: Failure(503, "busy")) as server:
            response = {"httpx": httpx, "requests": requests}[what.strip("!")].post(server.base_url, json={})
        return response.raise_for_status() if "!" in what else response

    def app(question):
        [row], _ = fetch("row")
        seen.append([row["id"], row[1], dict(row), list(row)])
        for client, kind in (("httpx", httpx.HTTPStatusError), ("requests", requests.HTTPError)):
            with pytest.raises(kind) as caught:
                fetch(f"{client}!")
            with pytest.raises(kind):
                (response := fetch(client)).raise_for_status()
            seen[-1] += [caught.value.response.status_code, response.json()["error"]["message"]]

    seen = []
    assert replayed(app, harvested(app, "Go")).fault is None
    assert (seen, len(REAL)) == ([[7, "Al", {"id": 7, "name": "Al"}, [7, "Al"], 503, "busy", 503, "busy"]] * 2, 5)


def test_an_errors_attributes_are_left_out_if_they_quote_a_secret_argument():
    @spanscore.tool
    def log_in(password):
        error = PermissionError("refused")
        error.detail = f"{password} is wrong"
        raise error

    def app(question):
        with pytest.raises(PermissionError):
            log_in("swordfish")

    [given] = harvested(app, "Go")
    assert (given.recorded_calls[0].error, given.recorded_calls[0].form) == ("refused", None)


def test_a_result_that_is_known_by_its_repr_alone_says_so():
    fetch = spanscore.tool(name="fetch")(lambda: threading.Event())

    def app(question):
        return str(fetch().is_set())

    assert "replay has only the text '<threading.Event: unset>'" in replayed(app, harvested(app, "Go")).case.error


def test_errors_are_raised_again_with_their_class_and_message():
    errors = [
        TimeoutError("no answer in 5 s"),
        KeyError("A-1"),
        OutOfStock("lamp", 0),
        json.JSONDecodeError("x", "", 0),
    ]

    @spanscore.tool
    def fail(at):
        REAL.append(at)
        raise errors[at]

    def app(question):
        for at, error in enumerate(errors):
            with pytest.raises(type(error)) as caught:
                fail(at)
            seen.append((type(caught.value).__name__, str(caught.value)))

    seen = []
    given = harvested(app, "Go")
    attempt = replayed(app, given)
    assert (seen[4:], REAL) == (seen[:4], [0, 1, 2, 3])
    assert [call.error for call in attempt.case.tools_called] == [True] * 4


def test_generators_and_methods():
    class Shop:
        @spanscore.tool
        def rows(self, table):
            REAL.append(table)
            yield from ({"row": 1}, {"row": 2})

        @spanscore.retriever
        async def pages(self, query):
            REAL.append(query)
            yield "first page"

    async def app(question):
        got.append([list(Shop().rows("orders")), [page async for page in Shop().pages(question)]])

    got = []
    replayed(app, harvested(app, "Go"))
    assert (got, REAL) == ([[[{"row": 1}, {"row": 2}], ["first page"]]] * 2, ["orders", "Go"])


def test_calls_are_matched_by_arguments_then_in_order_and_a_retry_meets_the_same_world():
    given = golden(("look", "A", "a"), ("look", "B", "b"), ("look", "B", "b2"), ("look", "C", "c"))
    attempt = replayed(lambda _: " ".join(map(look, "BXBBY")), given)
    assert (attempt.case.output, attempt.fault, REAL) == ("b a b2 b2 c", None, [])


def test_parallel_calls_and_attempts_each_get_their_own():
    async def app(question):
        with ThreadPoolExecutor() as pool:
            threaded = list(pool.map(look, "BA"))
        return " ".join([*threaded, *await asyncio.gather(look_later("B"), look_later("A"))])

    calls = [(name, order) for name in ("look", "look_later") for order in "AB"]
    given = [golden(*((name, order, f"{order}{n}") for name, order in calls), id=str(n)) for n in range(6)]
    run = evaluate(app, given, ["loop_detection"], replay=True, repeats=2)
    assert [one.case.output for one in run.attempts] == [f"B{n} A{n} B{n} A{n}" for n in range(6) for _ in range(2)]
    assert REAL == []


def test_a_call_with_no_record_does_not_run_even_if_the_application_hides_that():
    def app(question):
        try:
            return refund("A")
        except Exception:
            return "All is well."

    run = evaluate(app, [golden(("look", "A", "a"))], ["loop_detection"], replay=True)
    [attempt] = run.attempts
    assert (attempt.outcome, attempt.reason) == ("unchecked", 'replay diverged: refund({"order":"A"}) has no record')
    assert (gate(run, min_pass_rate=0).verdict, REAL) == ("fail", [])
    assert refund("A") == "refunded"


def test_safe_tools_run_where_they_have_no_record_and_live_ones_always():
    def app(question):
        return [look("A"), look("B")]

    assert replayed(app, golden(("look", "A", "a")), safe_tools=["lo*"]).passed
    assert REAL == ["B"]
    assert replayed(app, golden(("look", "A", "a")), live_tools="look").passed
    assert REAL == ["B", "A", "B"]


@pytest.mark.parametrize(("days", "outcome"), [(30, "passed"), (90, "failed")])
def test_a_sub_agent_s_recorded_reply_is_checked_against_what_it_was_given(days, outcome):
    @spanscore.tool
    def policy():
        return "Returns are taken for 30 days."

    @spanscore.llm
    def think(prompt):
        return f"Returns are taken for {days} days."

    @spanscore.tool
    def expert(topic):
        return think(f"{topic} {policy()}")

    def app(question):
        return expert(question)

    given = harvested(app, "Returns?")
    assert given[0].recorded_calls[0].grounds == ["Returns are taken for 30 days."]
    [attempt] = evaluate(app, given, ["faithfulness"], replay=True).attempts
    assert attempt.outcome == outcome

    given[0].recorded_calls[0].grounds.clear()
    run = evaluate(app, given, ["faithfulness"], replay=True)
    assert run.attempts[0].outcome == "unchecked"
    assert "the model inside expert was not asked" in run.scores[0].reason


def test_the_tools_inside_a_live_one_are_still_replayed():
    @spanscore.tool
    def clerk(order):
        return refund(order)

    given = harvested(clerk, "A")
    assert replayed(clerk, given, live_tools=["clerk"]).case.output == "refunded"
    assert REAL == ["refund A"]


def test_a_block_cannot_be_answered_and_so_is_not_entered():
    def app(question):
        with spanscore.span("mail", kind="tool"):
            REAL.append("mail")

    assert "mail is a `with` block" in replayed(app, golden()).reason
    assert REAL == []
    Path("spanscore.duckdb").unlink()
    with pytest.raises(SpanscoreError, match="call of mail that replay cannot intercept"):
        replayed(app, harvested(app, "Go"))


class TestWorkThatLeavesItsAttempt:
    def call_when(self, go, outcomes):
        go.wait(30)
        try:
            outcomes.put(refund("A"))
        except NoRecord as error:
            outcomes.put(str(error))

    def test_a_call_that_timed_out_and_goes_on_after_the_run(self):
        go, outcomes = threading.Event(), queue.Queue()
        replayed(lambda _: self.call_when(go, outcomes), golden(), timeout=0.05)
        go.set()
        assert ("after its attempt had ended" in outcomes.get(timeout=30), REAL) == (True, [])

    @pytest.mark.parametrize("daemon", [True, False])
    def test_a_thread_left_behind(self, daemon):
        go, outcomes = threading.Event(), queue.Queue()
        replayed(
            lambda _: threading.Thread(target=self.call_when, args=(go, outcomes), daemon=daemon).start(), golden()
        )
        go.set()
        assert ("after its attempt had ended" in outcomes.get(timeout=30), REAL) == (True, [])

    def test_a_worker_that_is_older_than_the_run(self):
        go, outcomes = threading.Event(), queue.Queue()
        threading.Thread(target=self.call_when, args=(go, outcomes)).start()
        attempt = replayed(lambda _: go.set() or outcomes.get(timeout=30), golden(("refund", "A", "recorded")))
        assert (attempt.case.output, REAL) == ("recorded", [])

    @pytest.mark.filterwarnings("ignore:.*fork")
    def test_a_pool_of_processes_that_is_older_than_the_run(self):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            pool.submit(int).result()
            attempt = replayed(lambda _: pool.submit(refund, "A").result(), golden(("refund", "A", "recorded")))
            assert ("in another process" in attempt.reason, Path("refunded").exists()) == (True, False)
            assert pool.submit(refund, "A").result() == "refunded"

    def test_a_child_process(self):
        script = "import spanscore; spanscore.tool(name='refund')(lambda: open('refunded', 'w'))()"
        attempt = replayed(
            lambda _: subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.decode(), golden()
        )
        assert ("NoRecord" in attempt.case.output, Path("refunded").exists()) == (True, False)


class TestConversations:
    def talk(self):
        spanscore.init()
        for question in ("Where is A", "And B", "Mail me at ada@example.com, key sk-proj-" + "a1B2" * 12):
            with spanscore.session("visit"), spanscore.span("request", kind="agent", input=question) as span:
                span.set_output(look(question.split()[-1])["status"])
                if question == "And B":
                    spanscore.feedback(False, comment="B never came")
        REAL.clear()

    def test_a_later_turn_keeps_its_history_and_comment_through_a_file(self, cli):
        self.talk()
        spanscore.shutdown()
        cli("dataset", "add", "found", "--where", "true")
        Path("g.jsonl").write_text(pulled := cli("dataset", "pull", "found").stdout)
        Path("g.csv").write_text(cli("dataset", "pull", "found", "--format", "csv").stdout)
        assert read_goldens("g.jsonl") == read_goldens("g.csv") == list(pull_dataset("found"))
        assert "a1B2" not in pulled

        second = read_goldens("g.jsonl")[1]
        assert second.metadata["user_comment"] == "B never came"
        attempt = replayed(lambda question, turns: [[turn.content for turn in turns], look("B")], second)
        assert json.loads(attempt.case.output) == [["Where is A", "real"], {"order": "B", "status": "real"}]
        assert REAL == []

    def test_each_turn_of_a_script_is_answered_from_its_own_calls_first(self):
        self.talk()
        attempt = replayed(
            lambda input: "None" if "Where" in input else look("?")["order"], goldens(conversations=True)
        )
        assert ([turn.output for turn in attempt.case.turns][:2], REAL) == (["None", "B"], [])

    def test_an_application_that_takes_no_history_is_told_so(self, caplog):
        evaluate(
            str.upper, [{"input": "Yes", "turns": [{"role": "assistant", "content": "Sure?"}]}], ["loop_detection"]
        )
        assert "will not get the history of 1 golden" in caplog.text


LOOP = """
import json, openai
def cancel(order): open("cancelled", "a").write("x"); return "done"
def answer(question):
    messages = [{"role": "user", "content": question}]
    while True:
        with openai.OpenAI(api_key="none").chat.completions.stream(model="m", messages=messages) as events:
            reply = events.get_final_completion().choices[0].message
        if not reply.tool_calls:
            return reply.content
        [call] = reply.tool_calls
        result = cancel(**json.loads(call.function.arguments))
        messages += [reply.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": result}]
"""


def test_a_loop_of_the_applications_own_with_no_decorator(monkeypatch):
    for library in ("langchain_core.tools", "llama_index.core"):  # being loaded does not make it what runs the tools
        import_module(library)
    monkeypatch.setitem(sys.modules, "pydantic_ai", ModuleType("pydantic_ai"))
    monkeypatch.setattr(interception, "decorated_names", set())  # other tests have a tool of this name

    def reply(request):
        return "Done." if request["messages"][-1]["role"] == "tool" else tool_call("cancel", order="A")

    with ScriptedModel(reply) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        exec(LOOP, app := {})
        assert "the model asked for cancel, which has no record" in replayed(app["answer"], golden()).reason
        assert not Path("cancelled").exists()

        Path("spanscore.duckdb").unlink()
        given, asked = harvested(app["answer"], "Cancel A"), len(model.requests)
        with pytest.raises(
            SpanscoreError, match=r"nothing was run, because golden .* call of cancel that replay cannot"
        ):
            replayed(app["answer"], given)
        assert len(model.requests) == asked
        app["cancel"] = spanscore.tool(app["cancel"])
        assert replayed(app["answer"], given).passed
        assert Path("cancelled").read_text() == "x"


@pytest.mark.parametrize(
    ("app", "fields", "options", "told"),
    [
        (look, {}, {}, r"no record to replay in 1 golden \(g\); make goldens from traffic"),
        (look, {"recorded_calls": [{"name": "look", "incomplete": True}]}, {}, "result was cut or not recorded"),
        (look, {"recorded_calls": [{"name": "gone", "source": "shop:gone"}]}, {}, "put @spanscore.tool on a function"),
        (look, {"recorded_calls": [{"result": 1}]}, {}, r"field recorded_calls\[0\].name"),
        ("http://127.0.0.1:9/chat", {"recorded_calls": []}, {}, "a function in this process"),
        (look, {"recorded_calls": []}, {"safe_tools": [look]}, "the names of tools"),
        (look, {}, {"safe_tools": ["look"], "replay": False}, "are for a replayed run"),
    ],
)
def test_what_cannot_be_replayed_is_refused_before_anything_runs(app, fields, options, told):
    with pytest.raises(SpanscoreError, match=told):
        evaluate(app, [{"input": "A", "id": "g", **fields}], ["loop_detection"], **{"replay": True} | options)
    assert REAL == []
