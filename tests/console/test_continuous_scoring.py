"""`serve --collection`, as real processes."""

import json
import threading
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from spanscore.inbox import write_request
from spanscore_collector.store import Store
from spanscore_scorer.judging.scripted import read_blocks, verdicts_by
from spanscore_scorer.scripted import Failure, ScriptedModel
from spanscore_scorer.service.daily_budget import Ledger
from support.otlp import as_protobuf, chat_span, trace_id
from support.service import judge_options, webhook_server, write_config
from support.serving import serve, wait_until

LIVE = ("--no-grpc", "--collection", "live", "--idle", "1s")
JSONL = ("--format", "jsonl")
relevant = verdicts_by(lambda block, blocks: "relevant")


def traffic(numbers, **fields):
    return as_protobuf([chat_span(f"Question {n}?", f"Answer {n}.", trace=n, **fields) for n in numbers])


def question_of(request):
    return next(block.text for block in read_blocks(request) if block.tag == "user")


def scoring(collector):
    return collector.health()["scoring"]


def wait_for(collector, lane, **wanted):
    wait_until(lambda: wanted.items() <= scoring(collector).get(lane, {}).items())


def scores(store, metric):
    query = "SELECT case_id, status, stale, sample_rate, scored_at FROM scores WHERE metric = ? ORDER BY ALL"
    return store.query(query, [metric]).to_pylist()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_after_a_kill_in_the_middle_each_sampled_trace_is_scored_once(tmp_path, cli):
    db, answered, hanging, killed = write_config(tmp_path), [], [], threading.Event()

    def reply(request):
        if len(answered) >= 20 and not killed.is_set():  # one batch is stored by now, and the next is partly judged
            hanging.append(request)
            killed.wait(60)
            return Failure(500)
        answered.append(question_of(request))
        return relevant(request)

    with ScriptedModel(reply) as model:
        options = [*LIVE, *judge_options(model), "--sample", "0.5", "--judge-concurrency", "2", "--daily-budget", "1"]
        with serve(db, *options) as first:
            first.post(traffic(range(1, 81)))
            wait_until(lambda: len(hanging) == 2)
            children = psutil.Process(first.process.pid).children()
            first.process.kill()  # the server alone
            wait_until(lambda: all(map(has_ended, children)))
        killed.set()
        before = scores(Store(db), "answer_relevancy")
        assert 0 < len(before) < len(answered)
        with serve(db, *options) as second:
            wait_for(second, "judged", state="idle")
            wait_for(second, "free", state="idle")
            assert scoring(second)["spent_today"] > 0
            assert second.stop() == 0

        judged, asked = scores(Store(db), "answer_relevancy"), len(model.requests)
        chosen = cli("score", "--metric", "answer_relevancy", "--sample", "0.5", *judge_options(model), *JSONL)
        assert len(model.requests) == asked
    sampled = sorted(json.loads(line)["case_id"] for line in chosen.stdout.splitlines())
    assert 25 < len(sampled) < 55 and [row["case_id"] for row in judged] == sampled
    assert {(row["status"], row["sample_rate"]) for row in judged} == {("scored", 0.5)}
    assert all(row in judged for row in before)
    assert Counter(answered) == {f"Question {int(one, 16)}?": 1 for one in sampled}
    assert len(scores(Store(db), "latency_budget")) == 80


def test_a_second_server_stands_by_and_sigterm_keeps_the_verdict_in_flight(tmp_path):
    db, release = write_config(tmp_path), threading.Event()
    with ScriptedModel(lambda request: release.wait(60) and relevant(request)) as model:
        options = [*LIVE, *judge_options(model), "--judge-concurrency", "1"]
        with serve(db, *options) as first:
            first.post(traffic([1, 2]))
            wait_until(lambda: model.requests)
            with serve(db, *options) as second:
                wait_until(lambda: scoring(second)["state"] == "standby")
                first.process.terminate()
                threading.Timer(1, release.set).start()
                assert first.process.wait(60) == 0
                wait_for(second, "judged", state="idle")
    assert [row["status"] for row in scores(Store(db), "answer_relevancy")] == ["scored"] * 2
    assert len(model.requests) == 2


def test_an_outage_holds_up_only_the_judged_metrics_which_then_catch_up(tmp_path):
    db = write_config(tmp_path, "[collections.live.turn_relevancy]\n")
    down = Failure(503, headers={"retry-after-ms": "1"})
    with ScriptedModel(lambda request: down) as model, serve(db, *LIVE, *judge_options(model)) as collector:
        collector.post(traffic([1, 2], attributes={"gen_ai.conversation.id": "chat"}))
        wait_for(collector, "judged", state="backing_off")
        assert collector.post(traffic([3])).status_code == 200
        wait_for(collector, "free", done=3)
        assert "Scoring (judged) waits: the judge kept failing" in collector.stderr.read_text()

        model.reply = relevant
        wait_for(collector, "judged", state="idle", done=4)
        assert [row["status"] for row in scores(collector.store, "answer_relevancy")] == ["scored"] * 3
        assert [row["case_id"] for row in scores(collector.store, "turn_relevancy")] == ["chat"]

        collector.post(as_protobuf([chat_span("Question 3?", "A later answer.", trace=3, id=2, parent=1, ms=5)]))
        wait_for(collector, "free", done=4)
        wait_for(collector, "judged", done=5)
        assert not collector.store.query("FROM scores WHERE stale").num_rows


def test_the_daily_budget_outlives_a_restart_and_covers_the_api(tmp_path):
    db = write_config(tmp_path)
    with ScriptedModel(relevant) as model:
        options = [*LIVE, *judge_options(model), "--daily-budget", "0.006"]
        with serve(db, *options) as first:
            first.post(traffic(range(1, 41)))
            wait_for(first, "judged", state="budget_spent")
            assert first.stop() == 0
        calls = len(model.requests)
        with serve(db, *options) as second:
            wait_for(second, "judged", state="budget_spent")
            refused = second.client.post("/api/v1/user-turns", json={"golden": {"scenario": "Ask. " * 200}})
            assert refused.status_code == 409 and "daily budget" in refused.json()["message"]
            spent = scoring(second)["spent_today"]
        assert 0 < calls == len(model.requests) < 40
    [stored] = (
        Store(db).query("SELECT sum(judge_cost) AS cost, count(*) AS n FROM scores WHERE method = 'judge'").to_pylist()
    )
    assert stored["n"] == calls and spent == pytest.approx(stored["cost"], abs=1e-6) and spent <= 0.006


def test_runs_that_are_scored_at_once_share_the_daily_budget(tmp_path):
    db = write_config(tmp_path)

    def run(number):
        cases = [{"input": f"Question {number}.{n}?", "output": "Yes."} for n in range(30)]
        return collector.client.post("/api/v1/runs", json={"collection": "live", "cases": cases}).json()["id"]

    def status(run_id):
        return collector.client.get(f"/api/v1/runs/{run_id}?wait=30").json()["status"]

    with ScriptedModel(relevant) as model:
        with serve(db, "--no-grpc", *judge_options(model), "--daily-budget", "0.012") as collector:
            assert list(map(status, [run(number) for number in range(4)])) == ["failed"] * 4
        assert 5 < len(model.requests) < 120 and 0.006 < Ledger(db).spent() <= 0.012


def test_a_scorer_that_crashes_is_started_again_and_a_drop_is_announced(tmp_path):
    db = write_config(tmp_path, '[collections.fragile."fragile:check"]\n')
    (tmp_path / "fragile.py").write_text(
        "import os, pathlib\n"
        "def check(case):\n"
        "    print('chatter')\n"
        "    if not (mark := pathlib.Path('crashed')).exists():\n"
        "        mark.touch()\n"
        "        os._exit(70)\n"
        "    return case.output == 'good'\n"
    )

    def hour(ago, answer):
        start_ns = time.time_ns() - ago * 3600 * 10**9
        return [chat_span(answer=answer, trace=100 * ago + n, start_ns=start_ns) for n in range(40)]

    with webhook_server() as hook:
        spans = [span for ago in range(1, 7) for span in hour(ago, "good" if ago > 2 else "bad")]
        write_request(Store(db, create=True).inbox, as_protobuf(spans))
        with serve(db, "--no-grpc", "--collection", "fragile", "--webhook", hook.url) as collector:
            wait_until(lambda: "The scoring process ended with code 70" in collector.stderr.read_text())
            assert collector.post(traffic([1])).status_code == 200
            wait_for(collector, "free", done=241)
            assert scoring(collector)["restarts"] == 1
            wait_until(lambda: any("before" in post for post in hook.posts))
            children = psutil.Process(collector.process.pid).children()
            assert "secret-path" not in str([collector.health(), *(child.cmdline() for child in children)])
            assert collector.stop() == 0
            wait_until(lambda: all(map(has_ended, children)))
    assert next((post["before"], post["after"]) for post in hook.posts if "before" in post) == (1, 0)
    assert scores(Store(db), "check")[0]["case_id"] == trace_id(1)


def test_a_case_that_always_hangs_or_crashes_a_metric_is_an_error_and_the_rest_are_scored(tmp_path):
    db = write_config(tmp_path, '[collections.fragile."fragile:check"]\n[collections.fragile.loop_detection]\n')
    (tmp_path / "fragile.py").write_text(
        "import os, re\n"
        "from spanscore_scorer.service import watch\n"
        "def check(case):\n"
        "    if case.output == 'Answer 2.':\n"
        "        os._exit(70)\n"
        "    if case.output == 'Answer 4.':\n"
        "        re.match('(a+)+b', 'a' * 99)\n"
        "    return True\n"
        "watch.LONGEST_SECONDS = 3\n"
    )
    write_request(Store(db, create=True).inbox, traffic(range(1, 6)))
    with serve(db, "--no-grpc", "--collection", "fragile") as collector:
        wait_for(collector, "free", state="idle", done=8, errors=2)
        assert f"gives up check on case '{trace_id(4)}'" in collector.stderr.read_text()
    assert [row["status"] for row in scores(Store(db), "check")] == ["scored", "error", "scored", "error", "scored"]


FRAGILE_JUDGED = """
import asyncio, time
import openai.resources.chat  # or a busy machine spends the short limit on loading it
from spanscore_scorer import AnswerRelevancy
from spanscore_scorer.service import watch
watch.LONGEST_SECONDS = 2

async def block():
    time.sleep(600)

class Fragile(AnswerRelevancy):
    async def ask(self, case, judge):
        result = await super().ask(case, judge)
        if case.output == "Answer 2.":
            await asyncio.gather(block())
        if case.output == "Answer 4.":
            await asyncio.Event().wait()
        return result
"""


def test_a_judged_metric_that_hangs_on_a_case_is_an_error_but_a_slow_judge_is_waited_for(tmp_path):
    db = write_config(tmp_path, '[collections.fragile."fragile:Fragile"]\n[collections.fragile.loop_detection]\n')
    (tmp_path / "fragile.py").write_text(FRAGILE_JUDGED)
    write_request(Store(db, create=True).inbox, traffic(range(1, 6)))

    def reply(request):
        time.sleep(3 if question_of(request) == "Question 5?" else 0)
        return relevant(request)

    options = ("--no-grpc", "--collection", "fragile", "--idle", "1s")
    with ScriptedModel(reply) as model, serve(db, *options, *judge_options(model)) as collector:
        wait_for(collector, "judged", state="idle", done=3, errors=2)
        assert f"gives up answer_relevancy on case '{trace_id(2)}'" in collector.stderr.read_text()
        assert scoring(collector)["restarts"] == 2
    statuses = [row["status"] for row in scores(Store(db), "answer_relevancy")]
    assert statuses == ["scored", "error", "scored", "error", "scored"]


def test_a_metric_that_hangs_fails_its_submitted_run_and_frees_the_api(tmp_path):
    db = write_config(tmp_path, '[collections.stuck."stuck:check"]\n')
    (tmp_path / "stuck.py").write_text(
        "import time\n"
        "from spanscore_scorer.service import watch\n"
        "def check(case):\n"
        "    watch.LONGEST_SECONDS = 1\n"
        "    time.sleep(600)\n"
    )
    with serve(db, "--no-grpc") as collector:
        run = collector.client.post("/api/v1/runs", json={"collection": "stuck", "cases": [{"output": "Hi."}]}).json()
        wait_until(lambda: collector.client.get(f"/api/v1/runs/{run['id']}?wait=5").json().get("status") == "failed")
        assert "stuck.py" in collector.stderr.read_text()


@pytest.mark.parametrize(
    ("options", "cap"),
    [("test-judge", 10), ("test-judge --daily-budget inf", None), ("unpriced --judge-url http://localhost:1", None)],
)
def test_a_judge_with_a_price_is_capped_by_default(cli, monkeypatch, options, cap):
    write_config(Path.cwd())
    started = []
    monkeypatch.setattr("spanscore_console.commands.serve.run_collector", lambda settings, _: started.append(settings))
    cli("serve", "--judge", *options.split())
    assert started[0].service.judge().max_cost == cap


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--collection absent", "no collection 'absent'"),
        ("--collection live", "answer_relevancy needs a judge"),
        ("--collection live --judge test-judge", "needs a key"),
        ("--judge unpriced --judge-url http://127.0.0.1:1 --daily-budget 1", "needs a price"),
        ("--judge unpriced", "cannot be capped"),
        ("--collection exact --sample 0.1", "need --judge"),
        ("--collection exact --idle soon", "--idle takes an age"),
    ],
)
def test_what_cannot_be_scored_is_refused_at_start(cli, options, message):
    write_config(Path.cwd())
    assert message in cli("serve", "--port", "0", "--no-grpc", *options.split(), code=2).stderr
