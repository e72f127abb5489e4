"""The HTTP API of a real `serve`, and the Python client of it."""

import asyncio
import base64
import json
import os
import subprocess
import sys
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import jsonschema
import psutil
import pytest
from openapi_spec_validator import validate

import spanscore
from spanscore.errors import SpanscoreError
from spanscore.replay import session
from spanscore_collector.store import Store
from spanscore_console.api import limits
from spanscore_scorer import ConversationalGolden, Golden, evaluate, load_run, save_dataset
from spanscore_scorer.results.stored_runs import save_empty_run
from spanscore_scorer.runs import parts
from spanscore_scorer.runs.evaluation import Evaluation
from spanscore_scorer.scripted import Failure, ScriptedModel
from support.otlp import as_protobuf, chat_span, span, trace_id
from support.service import POLICY, judge_and_user, judge_options, write_config
from support.serving import serve, wait_until

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "http_api" / "client.py"
READ, SEND = "read-token", "send-token"
RIGHT = {"input": "How long?", "output": POLICY, "expected_output": POLICY}
WRONG = {**RIGHT, "output": "Refunds take a year."}
FUSE = """
import os

def blow(case):
    os._exit(70)
"""


class Api:
    def __init__(self, collector, model):
        self.collector, self.model, self.url = collector, model, collector.url
        headers = {"authorization": f"Bearer {READ}"}
        self.http = httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=120, trust_env=False)
        self.document = self.http.get("/openapi.json").json()

    def call(self, path, body=None, status=None):
        reply = self.http.get(path) if body is None else self.http.post(path, content=json.dumps(body), headers=JSON)
        assert reply.status_code == status if status else reply.is_success, reply.text
        return reply.json()

    def finished(self, run):
        return wait_until(lambda: (now := self.call(f"/runs/{run['id']}?wait=5"))["status"] in ENDED and now)

    def run(self, collection="exact", **fields):
        return self.finished(self.call("/runs", {"collection": collection, **fields}, 202))

    def verdict(self, run, **rules):
        return self.call(f"/runs/{run['id']}/gate", rules)["verdict"]

    def send(self, *spans):
        reply = self.collector.post(as_protobuf(spans), headers={"authorization": f"Bearer {SEND}"})
        assert reply.status_code == 200

    def conforms(self, data, schema):
        jsonschema.validate(data, {**self.document, "$ref": f"#/components/schemas/{schema}"})
        return data


JSON = {"content-type": "application/json"}
ENDED = ("done", "failed")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    db = write_config(folder, '[collections.fatal."fuse:blow"]\n')
    (folder / "fuse.py").write_text(FUSE)
    goldens = [{"input": "How long do refunds take?"}, {"id": "chat", "scenario": "Ask about refunds."}]
    save_dataset("refunds", goldens, db=db)
    options = ["--no-grpc", "--token", SEND, "--read-token", READ, "--redact", "email", "--daily-budget", "5"]
    with ScriptedModel(judge_and_user) as model, serve(db, *options, *judge_options(model)) as collector:
        api = Api(collector, model)
        with closing(api.http):
            yield api


@pytest.fixture
def api(served):
    served.model.reply = judge_and_user
    return served


def test_a_client_without_spanscore_pulls_converses_submits_and_gates(api):
    command = [sys.executable, "-I", "-S", EXAMPLE, api.url, "judged", "refunds"]  # -S: no installed package exists
    environment = {"SPANSCORE_READ_TOKEN": READ, "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    result = api.conforms(json.loads(done.stdout), "GateResult")
    run = load_run(result["run_id"], db=api.collector.db)
    assert (run.dataset, run.judge, run.metrics["faithfulness"].method) == ("refunds", "test-judge", "judge")
    assert [turn.input for turn in run.attempts[1].case.turns] == ["How long do refunds take?", "Thanks."]
    assert run.attempts[1].golden_id == "chat"


def test_the_openapi_document_is_valid_and_describes_the_replies(api):
    validate(api.document)
    listed = api.conforms(api.call("/collections"), "CollectionList")
    problems = {entry["name"]: entry["problem"] for entry in listed["collections"]}
    assert problems["judged"] is None and "did you mean faithfulness" in problems["misspelt"]
    assert api.conforms(api.call("/datasets"), "DatasetList")["datasets"][0]["goldens"] == 2
    api.conforms(api.call("/datasets/refunds?version=1"), "DatasetContent")
    api.conforms(api.call("/datasets/refunds?version=2", status=404), "Problem")
    request = api.conforms({"collection": "tools", "cases": [{"tools_called": ["find"], "team": "a"}]}, "NewRun")
    api.conforms(api.run(**request), "RunState")


def test_only_the_read_token_opens_the_api_and_the_pages(api):
    for path in ("/api/v1/openapi.json", "/api/v1/collections", "/traces"):
        statuses = [
            api.collector.client.get(path, headers=token and {"authorization": f"Bearer {token}"}).status_code
            for token in (None, SEND, READ)
        ]
        assert statuses == [401, 401, 200]
    foreign = api.http.post("/runs", json={}, headers={"origin": "https://example.com"})
    assert foreign.status_code == 403


def test_gates_hold_a_run_to_minimums_and_to_a_baseline(api):
    def cases(row):
        return [{**row, "id": f"q{n}", "repeat": repeat} for n in range(20) for repeat in (1, 2)]

    good, bad = api.run(name="main", cases=cases(RIGHT)), api.run(name="main", cases=cases(WRONG))
    assert (good["pass_rate"], good["run"]["repeats"], len(good["goldens"])) == (1, 2, 20)
    assert api.verdict(good, metric_minimums={"exact_match": 1}) == "pass"
    save_empty_run(Store(api.collector.db), run_id="x-unfinished", name="main", started_at=datetime.now(UTC), planned=1)
    assert api.verdict(bad, min_pass_rate=0.5) == api.verdict(bad, baseline="main") == "fail"
    assert api.call(f"/runs/{good['id']}/gate", {}, 400)["field"] == "min_pass_rate"
    assert api.call(f"/runs/{good['id']}/gate", {"metric_minimums": {"x": 1}}, 400)["field"] == "metric_minimums.x"
    api.call("/runs/main", status=404)  # a name could mean an older run than the one that the client made

    saved = api.collector.db.with_name("baseline.json")
    load_run(good["id"], db=api.collector.db).save_baseline(saved)
    assert api.call(f"/runs/{bad['id']}/gate", {"baseline": str(saved)}, 400)["field"] == "baseline"


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"collection": "os:getcwd"}, "collection"),
        ({"metrics": ["os:getcwd"]}, "metrics"),
        ({"judge": "another-model"}, "judge"),
        ({"cases": "cases.jsonl"}, "cases"),
        ({"cases": []}, "cases"),
        ({"cases": [RIGHT, {**RIGHT, "repeat": 0}]}, "cases[1].repeat"),
        ({"cases": [{**RIGHT, "expected_tools": [{"name": 3}]}]}, "cases[0].expected_tools[0].name"),
        ({"cases": [{"messages": [{"content": "Hi"}]}]}, "cases[0].messages[0].role"),
        ({"cases": [{**RIGHT, "id": "a"}] * 2}, "cases[1].id"),
        ({"cases": [{**RIGHT, "golden_id": "a"}] * 2}, "cases[1].golden_id"),
        ({"cases": [RIGHT, RIGHT], "planned": 1}, "cases"),
        ({"name": "20270101-000000-abcdef"}, "name"),
        ({"id": "latest"}, "id"),
        ({"traces": [{"trace_ids": ["abc"]}]}, "traces[0].trace_ids[0]"),
        ({"traces": [{"trace_ids": []}]}, "traces[0].trace_ids"),
        ({"traces": [{"trace_ids": [trace_id(1)], "golden": {"expected_tool": []}}]}, "traces[0].golden"),
        ({"spans": "not base64"}, "spans"),
        ({"spans": base64.b64encode(as_protobuf([span()])).decode()}, "spans"),
    ],
)
def test_a_bad_request_names_its_field(api, fields, field):
    problem = api.call("/runs", {"collection": "exact", "cases": [RIGHT], **fields}, 400)
    assert problem["field"] == field and problem["message"].startswith(field)


def test_input_past_the_limits_is_refused(api):
    def status(content, headers=JSON):
        return api.http.post("/runs", content=content, headers=headers).status_code

    def nested(depth):
        return '{"collection": "exact", "cases": [{"input": "a", "deep": %s}]}' % ("[" * depth + "]" * depth)

    assert [status(nested(depth)) for depth in (limits.MAX_DEPTH - 3, limits.MAX_DEPTH - 2, 10**5)] == [202, 400, 400]
    assert status(json.dumps({"collection": "exact", "cases": [{"tools_called": [], "metadata": "[" * 10**5}]})) == 400
    assert status(b" " * (limits.MAX_BODY_BYTES + 1)) == 413
    assert status(json.dumps({"cases": [{}] * (limits.MAX_ATTEMPTS_A_REQUEST + 1)})) == 413
    assert status(json.dumps({"cases": [{"many": [0] * limits.MAX_VALUES}]})) == 413
    commas = json.dumps({"collection": "absent", "cases": [{"input": '\\"' + "," * limits.MAX_VALUES}]})
    assert "no such collection" in api.http.post("/runs", content=commas, headers=JSON).text
    assert [status(body) for body in (b"", b"[]", b"\xff", b'{"wait": NaN}')] == [400] * 4
    assert status(b"{}", {"content-type": "text/plain"}) == 415
    assert api.http.delete("/runs").headers["allow"] == "POST"
    assert api.run(cases=[{**RIGHT, "input": "half \ud83e"}])["run"]["attempts"][0]["case"]["input"] == "half ?"


def test_submitted_text_is_redacted_before_the_judge_and_the_disk(api):
    address, said = "canary@example.com", "Write to canary@example.com."
    reference = {"trace_ids": [trace_id(70)], "golden": {"expected_output": said}, "golden_id": address}
    case = {"input": said, "output": said, "retrieval_context": [said], "tools_called": []}
    run = api.run(
        "judged",
        name=address,
        cases=[{**case, "password": "canary-word", address: 1}],
        traces=[reference],
        spans=base64.b64encode(as_protobuf([chat_span(said, said, trace=70)])).decode(),
    )
    assert run["goldens"][0]["passed"] == 1 and "[email:" in run["run"]["attempts"][1]["case"]["output"]
    assert "canary" not in json.dumps([run, api.model.requests])
    assert "canary" not in repr(api.collector.store.spans(trace_id(70)))
    for file in api.collector.db.parent.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):  # lock files come and go
            assert b"canary" not in file.read_bytes(), file


def test_a_run_in_parts_has_no_verdict_until_the_last_has_come(api):
    first = {"collection": "exact", "id": "20270101-000000-00000a", "planned": 3, "cases": [RIGHT]}
    run = api.call("/runs", first, 202)
    assert api.call("/runs", first, 409)["field"] == "id"
    api.call(f"/runs/{run['id']}/attempts", {"cases": [RIGHT, {}]}, 400)
    assert api.call(f"/runs/{run['id']}/attempts", {"cases": [RIGHT]})["received"] == 2
    assert "still open" in api.call(f"/runs/{run['id']}/gate", {"min_pass_rate": 0}, 409)["message"]
    api.call(f"/runs/{run['id']}/attempts", {"cases": [{**RIGHT, "app_error": "timed out"}]})
    assert [golden["passed"] for golden in api.finished(run)["goldens"]] == [1, 1, 0]
    api.call(f"/runs/{run['id']}/attempts", {"cases": [RIGHT]}, 409)


def test_traces_sent_by_otlp_are_awaited_and_a_missing_one_never_passes(api):
    expecting = {"expected_output": "It ships today."}
    api.send(chat_span(trace=11), chat_span(trace=13), chat_span(trace=14, answer="Bye."))
    references = [
        {"trace_ids": [trace_id(11).upper()], "golden": expecting},
        {"trace_ids": [trace_id(12)], "golden": expecting},
        {"trace_ids": [trace_id(13), trace_id(14)]},
    ]
    run = api.call("/runs", {"collection": "exact", "traces": references})
    api.send(chat_span(trace=12))
    run = api.finished(run)
    assert [golden["passed"] for golden in run["goldens"][:2]] == [1, 1]
    assert [turn["output"] for turn in run["run"]["attempts"][2]["case"]["turns"]] == ["It ships today.", "Bye."]

    lost = api.run(traces=[references[0], {"trace_ids": [trace_id(99)], "golden": expecting}], wait=0)
    assert "did not reach the server" in lost["goldens"][1]["reason"]
    assert api.verdict(lost, min_pass_rate=0.5) == "fail"


def test_a_reader_cannot_add_spans_to_a_finished_trace(api):
    api.send(chat_span(trace=21))
    forged = base64.b64encode(as_protobuf([span("forged", trace=21, id=2, parent=1)])).decode()
    api.run(traces=[{"trace_ids": [trace_id(21)]}], spans=forged, wait=0)
    assert len(api.collector.store.spans(trace_id(21))) == 1


def test_a_judge_that_stops_fails_the_run_and_the_simulated_user(api):
    api.model.reply = lambda request: Failure(401)
    run = api.run("judged", cases=[{"output": "Shipping is free.", "retrieval_context": [POLICY]}])
    assert run["status"] == "failed" and "refused the API key" in run["error"]
    api.call(f"/runs/{run['id']}/gate", {"min_pass_rate": 0}, 409)
    asking = {"golden": {"scenario": "Ask."}}
    api.call("/user-turns", asking, 409)
    api.model.reply = lambda request: "not JSON"
    api.call("/user-turns", asking, 424)
    assert api.call("/user-turns", {**asking, "turns": [{"role": "user", "content": "Hi"}]}, 400)["field"] == "turns"


def test_a_crash_in_a_metric_interrupts_runs_but_not_the_receivers(api):
    release, before = threading.Event(), len(api.model.requests)
    api.model.reply = lambda request: release.wait(60) and judge_and_user(request)
    slow = api.call("/runs", {"collection": "judged", "cases": [{"output": "It is red.", "retrieval_context": ["x"]}]})
    wait_until(lambda: len(api.model.requests) > before)
    api.send(chat_span(trace=31))
    assert api.call(f"/runs/{slow['id']}")["status"] == "running"
    children = psutil.Process(api.collector.process.pid).children()
    [worker] = [one for one in children if "spanscore_console.api.worker" in one.cmdline()]

    api.http.post("/runs", json={"collection": "fatal", "cases": [RIGHT]})
    wait_until(lambda: not worker.is_running())
    release.set()
    api.send(chat_span(trace=32))
    assert "interrupted" in api.call(f"/runs/{slow['id']}")["error"]
    api.call(f"/runs/{slow['id']}/gate", {"min_pass_rate": 0}, 409)


@spanscore.retriever
def search(query):
    return [POLICY]


def help_desk(input):
    if "crash" in input:
        raise ValueError("no such order")
    return search(input)[0] if "lie" not in input else search(input) and "Refunds take a year."


def test_evaluate_scores_on_the_server_and_keeps_the_run_in_both_places(api, cli, monkeypatch):
    monkeypatch.setattr(parts, "PART_ATTEMPTS", 3)
    goldens = ["How long?", "Tell a lie", "Now crash", ConversationalGolden(scenario="Ask about refunds.")]
    run = evaluate(help_desk, goldens, server=api.url, collection="judged", token=READ, repeats=2, name="branch")
    assert [attempt.outcome for attempt in run.attempts[::2]] == ["passed", "failed", "failed", "passed"]
    assert run.attempts[2].first_fault.method == "judge" and "no such order" in run.attempts[4].app_error
    assert (run.attempts[6].stop_reason, len(run.attempts[6].case.turns)) == ("outcome_reached", 2)
    run.assert_pass_rate(0.5)
    cli("gate", "--min-pass-rate", "0.5")
    cli("gate", "branch", "--min-pass-rate", "0.6", code=1)
    assert load_run(run.id, db=api.collector.db).attempts == load_run().attempts
    for page in (f"/traces/{run.attempts[0].trace_ids[0]}", f"/runs/{run.id}"):
        assert api.http.get(api.url + page).status_code == 200


def test_the_run_command_uses_a_dataset_of_the_server_even_on_its_database(api, cli, monkeypatch):
    monkeypatch.setenv("SPANSCORE_READ_TOKEN", READ)
    Path("desk.py").write_text(f"def answer(input):\n    return {POLICY!r}\n")
    options = ["--server", api.url, "--collection", "judged", "--format", "jsonl", "--db", api.collector.db]
    result = cli("run", "desk.py:answer", "--dataset", "refunds@1", *options)
    run = load_run(json.loads(result.stdout.splitlines()[0])["run_id"], db=api.collector.db)
    assert (run.dataset, run.dataset_version, len(run.attempts)) == ("refunds", 1, 2)
    assert f"{api.url}/runs/{run.id}" in result.stderr
    assert "the server's" in cli("run", "desk.py:answer", "--dataset", "x", "--judge", "m", *options, code=2).stderr


def test_an_http_application_exports_to_the_server_which_waits_for_its_spans(api):
    class Shop(BaseHTTPRequestHandler):
        def do_POST(self):
            tool = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            _, trace, parent, _ = self.headers["traceparent"].split("-")
            attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
            if tool != "silent":
                api.send(span(tool, attributes, trace=trace, parent=parent))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"Done.")

        def log_message(self, *args):
            pass

    goldens = [Golden(input=tool, expected_tools=["cancel"]) for tool in ("cancel", "refund", "silent")]
    with HTTPServer(("127.0.0.1", 0), Shop) as shop:
        threading.Thread(target=shop.serve_forever, args=[0.02], daemon=True).start()
        app = f"http://127.0.0.1:{shop.server_port}"
        run = evaluate(app, goldens, server=api.url, collection="tools", token=READ, wait=0.2)
        shop.shutdown()
    assert [attempt.outcome for attempt in run.attempts] == ["passed", "failed", "unchecked"]


def test_a_replayed_run_tells_the_server_where_it_diverged(api, request):
    request.addfinalizer(session.uninstall)
    found = {"name": "search", "kind": "retriever", "result": ["From the record."], "form": {"layout": "texts"}}
    goldens = [Golden(input="How long?", expected_output="From the record.", recorded_calls=c) for c in ([found], [])]
    run = evaluate(help_desk, goldens, replay=True, server=api.url, collection="exact", token=READ)
    assert [attempt.outcome for attempt in run.attempts] == ["passed", "unchecked"]
    assert "has no record" in run.attempts[1].reason


def test_a_replayed_run_tells_the_server_which_sub_agents_were_not_asked(api, request):
    request.addfinalizer(session.uninstall)
    expert = spanscore.tool(name="expert")(lambda question: "")
    recorded = {"name": "expert", "result": "Returns take 90 days.", "grounds": ["Returns take 30 days."]}
    goldens = [Golden(input="How long?", recorded_calls=[recorded])]
    run = evaluate(expert, goldens, replay=True, server=api.url, collection="tools", token=READ)
    assert [given.text for given in run.attempts[0].case.tool_results] == recorded["grounds"]


def test_ready_made_cases_go_to_the_server_too(api):
    there = {"server": api.url, "collection": "exact", "token": READ}
    run = evaluate(cases=[RIGHT, {**WRONG, "id": "bad", "team": "a"}], **there)
    assert [(one.golden_id, one.passed, one.case.metadata) for one in run.attempts] == [
        ("1", True, {}),
        ("bad", False, {"team": "a"}),
    ]
    unstored = asyncio.run(Evaluation(cases=[WRONG], **there).run(stored=False))
    assert (unstored.pass_rate, load_run().id) == (0, run.id)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"token": SEND}, "SPANSCORE_READ_TOKEN"),
        ({"collection": "other"}, "no collection 'other'; it has judged"),
        ({"collection": "misspelt"}, "did you mean"),
        ({"metrics": ["faithfulness"]}, "leave out metrics"),
        ({"server": "localhost:4318"}, "must look like"),
        ({"goldens": None, "dataset": "absent"}, "no dataset 'absent'"),
    ],
)
def test_a_mistake_is_refused_before_the_application_is_called(api, options, message):
    calls = []
    given = {"goldens": [Golden(input="Hi")], "server": api.url, "collection": "judged", "token": READ, **options}
    with pytest.raises(SpanscoreError, match=message):
        evaluate(calls.append, **given)
    assert calls == []
