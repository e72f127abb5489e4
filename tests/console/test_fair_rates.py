"""What must not move a pass rate: an outage, feedback, a second look, or another service."""

import asyncio
import sys
from datetime import timedelta
from pathlib import Path

import pytest

import spanscore
from spanscore_collector.records import Resource
from spanscore_collector.store import Store
from spanscore_scorer import AnswerRelevancy, Judge, custom_metric, evaluate, gate
from spanscore_scorer.engine import plan_metrics, start_engine
from spanscore_scorer.judging.scripted import verdicts_by
from spanscore_scorer.scoring.due import Due
from spanscore_scorer.scripted import Failure, ScriptedModel
from support.otlp import START_NS, chat_span
from support.pages import read, reader_of
from support.runs import run_of
from support.service import webhook_server
from support.stores import rows, send
from support.traffic import CHECKS, answer, json_rows

GOOD = ("--metric", "fair_checks:good")
OTHERS = """
def flaky(case):
    return 1 / (not case.input.endswith("later"))

def strict(case):
    return False
"""
DAY = 86_400
relevant = verdicts_by(lambda *_: "relevant")


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("fair_checks.py").write_text(CHECKS + OTHERS)
    return Store(create=True)


@pytest.fixture
def trends(cli):
    return lambda *args: json_rows(cli("trends", "--format", "jsonl", *args))


def judged(cli, url, **expecting):
    return cli("score", "--metric", "answer_relevancy", "--judge", "m", "--judge-url", url, **expecting)


def test_an_address_that_is_no_judge_stops_the_command_and_leaves_the_verdicts(store, cli, trends):
    send(store, [answer(number) for number in range(1, 31)])
    with ScriptedModel(relevant) as model:
        judged(cli, model.base_url)
    with webhook_server() as page:
        assert "sent no chat completion" in judged(cli, page.url, code=2).stderr
    assert [(row["pass_rate"], row["passed"], row["unchecked"]) for row in trends()] == [(1, 30, 0)] * 2


def test_an_error_replaces_a_stale_verdict_but_no_fresh_one(store, cli):
    send(store, [answer(number) for number in range(1, 4)])
    with ScriptedModel(relevant) as model, ScriptedModel(lambda _: "Not JSON.") as confused:
        judged(cli, model.base_url)
        send(store, [answer(3, id=2, parent=1)])
        assert "in place of 2 of the errors" in judged(cli, confused.base_url).stderr
    assert rows(store, "SELECT status FROM scores ORDER BY case_id") == [("scored",), ("scored",), ("error",)]


def test_the_server_does_not_ask_again_at_once_where_an_error_was_withheld(store, cli):
    send(store, [answer(1)])

    async def score(judge):
        async with start_engine([AnswerRelevancy()], judge) as engine:
            return [one.status async for scores in Due(store).score(engine) for one in scores]

    with ScriptedModel(relevant) as model, ScriptedModel(lambda _: Failure(400)) as other:
        judged(cli, model.base_url)
        judge = Judge("other", base_url=other.base_url)
        plans = plan_metrics([AnswerRelevancy()], judge)
        assert asyncio.run(score(judge)) == ["error"]
        assert (Due(store).exists(plans), Due(store, retry=timedelta(0)).exists(plans)) == (False, True)
        other.reply = relevant
        cli("score", "--metric", "answer_relevancy", "--judge", "other", "--judge-url", other.base_url)
    assert not Due(store, retry=timedelta(0)).exists(plans)
    assert rows(store, "SELECT judge_model, status FROM scores") == [("other", "scored")]


@pytest.mark.parametrize(("failures", "drops"), [(10, []), (60, ["good", None])])
def test_an_outage_is_lost_coverage_and_hides_no_real_drop(store, cli, trends, failures, drops):
    def day(number, question, failing):
        start = START_NS + number * DAY * 10**9
        replies = ["Bad."] * failing + ["Good."] * (100 - failing)
        return [chat_span(question, text, trace=number * 100 + n, start_ns=start) for n, text in enumerate(replies)]

    send(store, [*day(1, "now", 10), *day(2, "later", failures)])
    cli("score", *GOOD, "--metric", "fair_checks:flaky", "--show", "none")
    found = trends()
    assert [row["metric"] for row in found if row["dropped"]] == drops
    assert [(row["pass_rate"], row["unchecked_share"]) for row in found if row["metric"] == "flaky"] == [
        (1, 0),
        (None, 1),
    ]


@pytest.mark.parametrize("by", [(), ("--by", "model")])
@pytest.mark.parametrize(("crashes", "drops"), [(10, []), (60, ["flaky", None])])
def test_the_usual_crashes_are_no_drop_while_a_metric_is_out(store, cli, trends, crashes, drops, by):
    def day(number, question, crashing):
        start = START_NS + number * DAY * 10**9
        spans = [chat_span(question, "Good.", trace=number * 100 + n, start_ns=start) for n in range(100)]
        for place, span in enumerate(spans):
            span.attributes["gen_ai.response.model"] = f"model-{number}"
            span.status_code = 2 if place < crashing else 0
        return spans

    send(store, [*day(1, "now", 10), *day(2, "later", crashes)])
    cli("score", "--metric", "fair_checks:flaky", "--show", "none")
    assert [row["metric"] for row in trends(*by) if row["dropped"]] == drops


def test_a_gate_counts_what_a_rate_leaves_out():
    run = run_of("PPPPPNNNNN")
    result = gate(run, min_pass_rate=0.9, max_unscored=1)
    assert (run.pass_rate, run.rate().unchecked_share, result.verdict) == (1, 0.5, "fail")
    assert "with 5 unchecked counted as not passed, 50.0% is below" in str(result)


def test_a_crash_fails_a_gate_on_a_metric_that_finds_nothing_in_the_wreck():
    def app(question):
        return str(1 / int(question))

    def answered(case):
        return None if not case.output else True

    run = evaluate(app, [{"input": "1"}, {"input": "0"}], [custom_metric(answered)])
    assert (run.pass_rate, gate(run, metric_minimums={"answered": 0.9}).verdict) == (0.5, "fail")


def test_a_thumbs_down_leaves_the_score_fresh_and_the_rate_as_it_was(store, cli, trends):
    @spanscore.agent
    def support(question):
        references.append(spanscore.trace_reference())
        return question

    references = []
    spanscore.init(db=store.path)
    try:
        with spanscore.session("talk"):
            for reply in ("Good.", "Bad."):
                support(reply)
        spanscore.flush()
        cli("score", *GOOD)
        cli("score", *GOOD, "--conversations")
        before = trends()
        spanscore.feedback(False, comment="Wrong.", trace=references[1])
    finally:
        spanscore.shutdown()
    assert rows(store, "SELECT count(*) FROM traces WHERE metadata::VARCHAR LIKE '%feedback%'") == [(1,)]
    assert rows(store, "SELECT count(*), count(*) FILTER (stale) FROM scores") == [(3, 0)]
    assert [row for row in trends() if row["metric"] != "feedback:user"] == before


@pytest.mark.parametrize("failures", ["scores where not passed", "case_results where outcome = 'failed'"])
def test_a_second_look_at_the_failures_of_an_unsampled_store_moves_no_rate(store, cli, trends, failures):
    send(store, [answer(number, bad=number <= 3) for number in range(1, 21)])
    cli("score", *GOOD)
    before = trends()
    said = cli("score", "--metric", "fair_checks:strict", "--where", f"trace_id in (select trace_id from {failures})")
    assert "count in no trend" in said.stderr
    assert rows(store, "SELECT count(*), count(sample_rate) FROM scores WHERE metric = 'strict'") == [(3, 0)]
    assert [row for row in trends() if row["metric"] != "feedback:user"] == before


def test_versions_are_compared_within_their_service(store, cli, trends):
    releases = [("shop", "1.0", 0), ("billing", "7.3", 40), ("shop", "1.1", 40), ("billing", "1.0", 40)]
    send(
        store,
        [
            chat_span(
                "Hi",
                "Bad." if n < failing else "Good.",
                trace=1 + place * 100 + n,
                start_ns=START_NS + place * 10**9,
                resource=Resource({"service.name": service, "service.version": version}),
            )
            for place, (service, version, failing) in enumerate(releases)
            for n in range(100)
        ],
    )
    cli("score", *GOOD, "--show", "none")
    with webhook_server() as webhook:
        found = [row for row in trends("--by", "version", "--webhook", webhook.url) if row["metric"]]
    assert [(row["service"], row["version"]) for row in found if row["dropped"]] == [("shop", "1.1")]
    assert {(post["service"], post["at"]) for post in webhook.posts} == {("shop", "1.1")}
    rates = rows(store, "SELECT service, version, pass_rate FROM version_rates")
    assert sorted(rates) == sorted((row["service"], row["version"], row["pass_rate"]) for row in found)
    with reader_of(store) as client:
        text = read(client, "/", since="all").text
    assert "By version of shop the newest first Metric 1.1 1.0 good ↓ dropped 60.0%" in text
    assert "By version of billing the newest first Metric 1.0 7.3 good 60.0%" in text


def test_a_crashed_turn_fails_its_conversation_and_an_unscored_crash_counts_in_no_rate(store, cli):
    turns = [answer(number, session="crashed", error=number == 2) for number in (1, 2, 3)]
    send(store, [*turns, answer(4, error=True), answer(5, session="fine")])
    cli("score", *GOOD, "--conversations")
    query = "SELECT right(case_id, 7), outcome, first_fault, turn, weight FROM case_results ORDER BY ALL"
    assert rows(store, query) == [
        ("0000002", "failed", "application", None, None),
        ("0000004", "failed", "application", None, None),
        ("crashed", "failed", "application", 2, 1),
        ("fine", "passed", None, None, 1),
    ]
