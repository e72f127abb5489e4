"""The same data has the same counts, rates and intervals wherever it is shown."""

import asyncio
import itertools
import json
import re
import sys
from collections import Counter

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import spanscore
from spanscore_collector.records import Resource
from spanscore_collector.store import Selection, Store
from spanscore_scorer import Golden, evaluate, gate
from spanscore_scorer.calling import load_object
from spanscore_scorer.engine import start_engine
from spanscore_scorer.results import Summary
from spanscore_scorer.sampling import Population, Sample
from spanscore_scorer.scoring import Driver, StoreScoring
from spanscore_scorer.trends import read_trends
from spanscore_scorer.wording import percent
from support.otlp import START_NS, chat_span
from support.pages import read
from support.serving import serve
from support.stores import send
from support.traffic import json_rows

# A case is three letters. The first two tell `search` and `answer` to Pass, Fail, raise an Error, find No evidence or
# not to apply. An X in the third place is a crash.
CHECKS = """
from spanscore_scorer import custom_metric, not_applicable


def as_told(name, place, stage):
    def check(case):
        letter = case.input[place]
        if letter == "E":
            raise RuntimeError("the judge is down")
        return not_applicable("nothing", evidence_missing=letter == "N") if letter in "N-" else letter == "P"

    return custom_metric(name=name, stage=stage)(check)


search, answer = as_told("search", 0, "retrieval"), as_told("answer", 1, "generation")
"""
CONFIG = '[collections.told."told_checks:search"]\n[collections.told."told_checks:answer"]\n'
METRICS = ["search", "answer", None]
FIGURES = ("passed", "failed", "unchecked", "unchecked_share", "rate", "low", "high")

letter = st.sampled_from("PPPFEN-")
words = st.lists(st.tuples(letter, letter, st.sampled_from("....X")).map("".join), min_size=1, max_size=12)
shared_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
numbers = itertools.count(1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rates")
    (folder / "told_checks.py").write_text(CHECKS)
    (folder / "spanscore.toml").write_text(CONFIG)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder / "spanscore.duckdb", "--no-grpc") as collector:
        yield collector


@pytest.fixture
def metrics(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(folder), *sys.path])
    return [load_object(f"told_checks:{name}") for name in METRICS[:2]]


def outcome(word, metric):
    """The rule, written again. None if the metric does not apply."""
    letters = word[:2] if metric is None else word[METRICS.index(metric)]
    if metric and letters == "-":
        return None
    if "F" in letters or word[2] == "X":
        return "failed"
    return "passed" if set(letters) - {"-"} == {"P"} else "unchecked"


def first_fault(word):
    return "application" if word[2] == "X" else "retrieval" if word[0] == "F" else "generation" if "F" in word else None


def expected(cases, metric):
    counts = Counter(filter(None, (outcome(word, metric) for word in cases)))
    passed, failed, unchecked = counts["passed"], counts["failed"], counts["unchecked"]
    test = binomtest(passed, passed + failed) if passed + failed else None
    rate = (test.statistic, *test.proportion_ci()) if test else (None, None, None)
    return passed, failed, unchecked, unchecked / counts.total() if counts else None, *rate


def figures(row):
    row = row if isinstance(row, dict) else {name: getattr(row, name) for name in FIGURES}
    return tuple(row.get("pass_rate") if name == "rate" and name not in row else row[name] for name in FIGURES)


def printed(passed, failed, unchecked, share, rate, low, high):
    interval = "- -" if rate is None else f"{percent(rate)} {percent(low)} to {percent(high)}"
    return f"{interval} {passed} {failed} {unchecked}" + (f" ({percent(share)})" if unchecked else "")


def on_a_page(share):
    return "–" if share is None else percent(share).replace("100.0%", "100%") if share else "0%"


def traffic(store, cases, sessions=None):
    service = f"app-{next(numbers)}"
    resource = Resource({"service.name": service})
    spans = [
        chat_span(
            word,
            trace=(number := next(numbers)),
            start_ns=START_NS + number * 10**6,
            resource=resource,
            status_code=2 * (word[2] == "X"),
            attributes={"gen_ai.conversation.id": f"{service}-{session}"} if session else {},
        )
        for word, session in zip(cases, sessions or itertools.repeat(0), strict=False)
    ]
    send(store, spans)
    return service


def in_sql(store, condition):
    rows = store.query(f"FROM pass_rates(1, {condition}) UNION ALL BY NAME FROM case_rates(1, {condition})").to_pylist()
    return {(row["metric"], row["conversation"]): row for row in rows}


@spanscore.agent
def application(question):
    if question[2] == "X":
        raise RuntimeError("down")
    return "An answer."


@settings(shared_fixtures, max_examples=3)
@given(words)
@example(["PP."] * 9 + ["PF."])
@example(["PP."] * 5 + ["PN."] * 5)
@example(["E-.", "--X", "--.", "NFX", "FF."])
def test_every_command_page_reply_and_view_agrees(cli, server, metrics, cases):
    store, client = server.store, server.client
    service = traffic(store, cases)
    condition, db = f"service = '{service}'", ("--db", store.path)
    told = ("--metric", "told_checks:search", "--metric", "told_checks:answer")
    goldens = [Golden(id=f"g{number}", input=word) for number, word in enumerate(cases)]

    scored = cli("score", *told, "--where", condition, "--show", "none", *db).stdout
    trends = json_rows(cli("trends", "--where", condition, "--format", "jsonl", *db))
    run = evaluate(application, goldens, metrics, db=store)
    gated = cli("gate", run.id, "--min-pass-rate", 0, "--max-unscored", 1, *db, code=int(not is_sound(run))).stdout
    submitted = evaluate(application, goldens, server=server.url, collection="told", db=store)
    reply = client.get(f"/api/v1/runs/{submitted.id}").json()
    overview, run_page = read(client, "/", service=service, since="all").text, read(client, f"/runs/{run.id}").text
    sql = in_sql(store, condition)

    for metric in METRICS:
        wanted = expected(cases, metric)
        passed, failed, unchecked, share, rate, low, high = wanted
        found = [
            run.rate(metric),
            *(rate for rate in gate(run, min_pass_rate=0).rates if rate.metric == metric),
            *(row for row in [*trends, *reply["rates"]] if row["metric"] == metric),
        ]
        assert list(map(figures, found)) == [pytest.approx(wanted)] * 4
        name = f"{metric} local" if metric else "cases (all metrics)"
        for table in (scored, gated):
            assert f"{name} {printed(*wanted)}" in " ".join(table.split())
        bounds = f" {on_a_page(low)} – {on_a_page(high)}" if rate is not None else ""
        assert f"{metric or 'All metrics'} {on_a_page(rate)}{bounds} {passed} {failed} {unchecked} " in run_page
        if share is None:
            continue
        assert figures(sql[metric, False]) == pytest.approx(wanted, abs=1e-4)
        beside = f" {unchecked} unchecked ({on_a_page(share)})" if unchecked else ""
        if metric:
            assert f"{metric} {failed} failed of {passed + failed} {on_a_page(rate)}{bounds}{beside}" in overview
        elif rate is not None:
            whole = f"{on_a_page(rate)} of the {passed + failed} checked traces pass every metric ({bounds.strip()})"
            assert re.search(re.escape(whole) + r" ?\." + re.escape(beside), overview)
        for listed, count in [("failed", failed), ("unchecked", unchecked), ("passed", passed)]:
            for place in ({"service": service}, {"run": run.id}):
                assert len(read(client, "/traces", metric=metric or "", outcome=listed, **place).rows) == count

    assert run.pass_rate == reply["pass_rate"] == pytest.approx(expected(cases, None)[4])
    results = Counter((outcome(word, None), first_fault(word)) for word in cases)
    for where in (condition, f"run_id = '{run.id}'"):
        rows = store.query(f"SELECT outcome, first_fault FROM case_results WHERE {where}").to_pylist()
        assert Counter(tuple(row.values()) for row in rows) == results
    assert Counter((one.outcome, one.origin and one.origin.origin) for one in run.attempts) == results


def is_sound(run):
    return gate(run, min_pass_rate=0, max_unscored=1).passed


@settings(shared_fixtures, max_examples=12)
@given(words, st.lists(st.integers(0, 3), min_size=12), st.sampled_from([1, 0.6]), st.booleans())
def test_sessions_samples_and_conversations_agree_too(folder, metrics, cases, sessions, rate, conversations):
    store = Store(folder / "sampled.duckdb", create=True)
    condition = f"service = '{traffic(store, cases, sessions)}'"

    async def score():
        summary = Summary()
        async with start_engine(metrics) as engine:
            source = StoreScoring(engine, store, Population(Selection(condition), conversations))
            async for batch in Driver(source).batches(Sample(rate=rate)):
                summary.add(batch)
        return summary

    summary, sql = asyncio.run(score()), in_sql(store, condition)
    with store.read() as con:
        trends = read_trends(con, Selection(condition))
    stored = {series.metric: series.rate() for series in trends.series}
    assert len(stored) == len(summary.rates)
    for one in summary.rates:
        assert figures(stored[one.metric]) == pytest.approx(figures(one))
        if one.unchecked_share is not None:
            assert figures(sql[one.metric, conversations]) == pytest.approx(figures(one), abs=1e-4)
    query = f"""
        SELECT first_fault, count(*) AS cases, sum(failure_weight) AS traffic FROM case_results
        WHERE {condition} AND rated_outcome = 'failed' GROUP BY ALL"""
    starts = {row["first_fault"]: (row["cases"], row["traffic"]) for row in store.query(query).to_pylist()}
    for counts in (summary.first_stages, trends.first_stages):
        assert {count.stage: pytest.approx((count.cases, count.traffic)) for count in counts} == starts


def test_a_file_scores_as_its_run_does_with_the_default_metrics(cli, tmp_path):
    policy = ["Returns take 30 days."]
    cases = [{"output": f"Returns take {days} days.", "retrieval_context": policy} for days in [30] * 9 + [90]]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    table = " ".join(cli("score", "--cases", "cases.jsonl", "--show", "none").stdout.split())
    assert "cases (all metrics) 90.0% 55.5% to 99.7% 9 1 0" in table
    assert printed(*figures(evaluate(cases=cases).rate())) == "90.0% 55.5% to 99.7% 9 1 0"
