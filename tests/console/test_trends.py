"""`spanscore trends`, its webhook, and the same rates in SQL."""

import asyncio
import sys
from datetime import timedelta
from pathlib import Path

import duckdb
import pytest
from scipy.special import betaincinv

from spanscore_collector.store import Store
from spanscore_scorer import custom_metric
from spanscore_scorer.engine import start_engine
from spanscore_scorer.sampling.design import Sample
from spanscore_scorer.sampling.population import Population
from spanscore_scorer.scoring.of_store import StoreScoring
from spanscore_scorer.statistics.weighted import Sampled, sums_of, weighted_rate
from spanscore_scorer.trends.rates import read_trends
from support.service import webhook_server
from support.stores import rows, send
from support.traffic import CHECKS, answer, json_rows

GOOD = ("--metric", "trend_checks:good")
DAY = 86_400


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("trend_checks.py").write_text(CHECKS)
    return Store(create=True)


@pytest.fixture
def trends(cli):
    return lambda *args: json_rows(cli("trends", "--format", "jsonl", *args))


@pytest.fixture
def webhook():
    with webhook_server() as server:
        yield server


def day_of_traffic(store, day, failures, version="1", count=100, first=0):
    numbers = range(first, first + count)
    send(
        store,
        [answer(1 + day * 1000 + n, bad=n < first + failures, second=day * DAY + n, version=version) for n in numbers],
    )


def test_a_drop_is_flagged_where_it_starts_and_noise_is_not(store, cli, trends):
    for day, (failures, version) in enumerate([(5, "9"), (9, "9"), (4, "10"), (40, "11"), (42, "11")]):
        day_of_traffic(store, day, failures, version)
    cli("score", *GOOD, "--show", "none")
    days = [row for row in trends() if row["metric"]]
    assert [(row["pass_rate"], row["dropped"]) for row in days] == [
        (0.95, False),
        (0.91, False),
        (0.96, False),
        (0.6, True),
        (0.58, False),
    ]
    versions = [(row["version"], row["dropped"]) for row in trends("--by", "version") if row["metric"]]
    assert versions == [("9", False), ("10", False), ("11", True)]
    assert [row["dropped"] for row in trends("--by", "input_tokens")] == [False, False]
    assert "fell from 94.0% to 60.0%" in cli("trends").stdout
    assert len(trends("--where", "version = '9'", "--every", "1w", "--metric", "good")) == 2


def test_sql_gives_any_client_the_same_rates_and_intervals(store, cli, trends):
    def turn(n):
        session = f"talk-{n // 3}" if n % 2 else None
        about = {"bad": n % 7 == 0 and n < 200, "error": n % 14 == 0, "kept": "c" if n % 5 else "8"}
        return answer(n, session=session, second=n // 100 * DAY + n, version=str(n // 100), **about)

    send(store, [turn(n) for n in range(1, 302)])
    cli("score", *GOOD, "--sample", 0.3, "--oversample-failures", 2)
    cli("score", "--metric", "loop_detection", "--sample", 0.5)
    cli("score", *GOOD, "--conversations", "--sample", 0.5)
    for view, args in [("daily_rates", ()), ("version_rates", ("--by", "version"))]:
        ours = [
            row[name]
            for row in trends(*args)
            if row["metric"] and row["traffic"]
            for name in ("pass_rate", "low", "high")
        ]
        with duckdb.connect(store.path, read_only=True) as con:
            theirs = [
                value for row in con.execute(f"SELECT pass_rate, low, high FROM {view}").fetchall() for value in row
            ]
        assert len(theirs) >= 18
        assert theirs == pytest.approx(ours, abs=1e-4)

    query = """
        SELECT passed AND NOT error, inclusion_probability, traces.session_id FROM scores JOIN traces USING (trace_id)
        WHERE metric = 'good'"""
    with store.read() as con:
        expected = weighted_rate(sums_of(Sampled(*row) for row in con.execute(query).fetchall()))
        assert read_trends(con).series[0].total.estimate == pytest.approx(expected)


def test_the_sql_quantile_matches_scipys(store):
    sizes = [0.05, 0.5, 1, 3.3, 250, 4e7]
    shapes = [(a, b, level) for a in sizes for b in sizes for level in (0.025, 0.975)]
    query = "SELECT beta_quantile(s[1], s[2], s[3]) FROM unnest(?::DOUBLE[][]) WITH ORDINALITY AS _(s, n) ORDER BY n"
    found = [value for (value,) in rows(store, query, shapes)]
    assert found == pytest.approx([betaincinv(*shape) for shape in shapes], abs=1e-3)


def test_errors_stand_beside_the_rate_and_stale_scores_do_not_count(store, cli, trends):
    Path("raising_checks.py").write_text("def sure(case):\n    return 1 / (case.output != 'Bad.')\n")
    send(store, [answer(number, bad=number == 1, session="talk") for number in range(1, 6)])
    cli("score", "--metric", "raising_checks:sure")
    cli("score", "--metric", "raising_checks:sure", "--conversations")
    assert [(row["pass_rate"], row["errors"]) for row in trends() if row["metric"]] == [(1, 1), (1, 0)]
    send(store, [answer(5, id=2, parent=1)])
    assert [(row["unchecked_share"], row["conversations"]) for row in trends()] == [(0.25, False), (0.25, False)]


def test_whole_cases_weigh_each_failure_by_the_chance_that_it_was_found(store):
    send(store, [answer(number) for number in range(1, 1001)])

    async def score(sample, stage, fails):
        metric = custom_metric(name=stage, stage=stage)(lambda case: not fails(int(case.id, 16)))
        async with start_engine([metric]) as engine:
            async for _ in StoreScoring(engine, store, Population()).batches(sample):
                pass

    asyncio.run(score(Sample(), "loop", lambda number: number % 10 == 0))
    asyncio.run(score(Sample(rate=0.1), "generation", lambda number: False))
    with store.read() as con:
        unseen = read_trends(con).series[-1].total.estimate
    assert (unseen.value, unseen.low < 0.87) == (0.9, True)

    asyncio.run(score(Sample(rate=0.3), "retrieval", lambda number: number % 10 in (1, 2, 3)))
    with store.read() as con:
        found = read_trends(con, every=timedelta(minutes=5))
    cases = found.series[-1]
    _, low, high = cases.total.estimate
    assert low < 0.6 < high < low + 0.2
    assert sum(point.sums.w for point in cases.over_time) == 1000
    assert [(count.stage, count.traffic) for count in found.first_stages] == [
        ("retrieval", pytest.approx(300, rel=0.2)),
        ("loop", 100),
    ]


def test_whole_cases_are_counted_once_when_one_metric_is_sampled_by_trace_and_another_by_session(store, cli, trends):
    send(store, [answer(n, bad=n % 2, session=f"talk-{n // 2}", kept="8") for n in range(1, 1201)])
    Path("lenient_checks.py").write_text("def fine(case):\n    return True\n")
    cli("score", *GOOD, "--sample", 0.8, "--show", "none")
    cli("score", "--metric", "lenient_checks:fine", "--sample", 0.3, "--by-session", "--show", "none")
    [cases] = [row for row in trends() if not row["metric"]]
    assert cases["traffic"] == pytest.approx(2400, rel=0.07)
    assert cases["low"] < 0.5 < cases["high"] and cases["pass_rate"] == pytest.approx(0.5, abs=0.04)


def test_the_noise_of_a_small_sample_of_long_sessions_is_not_taken_for_missing_traffic(store, cli):
    send(store, [answer(n, session=f"talk-{n // 40}") for n in range(40, 840)])
    for rate in (0.1, 0.2, 0.3, 0.4, 0.5):
        cli("score", *GOOD, "--sample", rate, "--by-session", "--show", "none")
        assert "stored cases" not in cli("trends").stdout


def test_traffic_that_no_sample_covered_is_named(store, cli):
    send(store, [answer(number, error=number <= 10) for number in range(1, 201)])
    cli("score", *GOOD, "--where", "error")
    assert "about 10 of the 200 stored cases" in cli("trends").stdout
    cli("score", *GOOD, "--sample", 0.2)
    assert "stored cases" not in cli("trends").stdout
    cli("score", *GOOD)
    send(store, [answer(number, id=2, parent=1) for number in range(1, 5)])
    assert "about 196 of the 200 stored cases" in cli("trends").stdout


def test_a_misspelt_metric_is_refused_and_one_that_never_applied_takes_no_rows(store, cli, trends):
    send(store, [answer(1)])
    cli("score", *GOOD, "--metric", "tool_correctness")
    for command in ("trends", "calibrate"):
        assert "scores are good, tool_correctness" in cli(command, "--metric", "god", code=2).stderr
    table, _, remark = cli("trends").stdout.partition("Not applicable to any case: ")
    assert "tool_correctness" not in table and remark.startswith("tool_correctness.")
    assert [row["metric"] for row in trends()] == ["good", "tool_correctness", None]


def test_a_webhook_hears_of_each_drop_once_and_again_only_if_it_refused(store, cli, webhook):
    day_of_traffic(store, 0, 2)
    day_of_traffic(store, 1, 50, "<!channel>\x1b[2J")
    cli("score", *GOOD, "--show", "none")
    webhook.status = 500
    refusal = cli("trends", "--webhook", webhook.url, code=2).stderr
    assert ("answered 500" in refusal, "secret" in refusal) == (True, False)

    webhook.posts, webhook.status = [], 204
    for args in [(), (), ("--by", "version"), ("--by", "version")]:
        assert "\x1b" not in cli("trends", "--webhook", webhook.url, *args).output
    assert [(post["metric"], post["by"], post["before"], post["after"]) for post in webhook.posts] == [
        (metric, by, 0.98, 0.5) for by in ("time", "version") for metric in ("good", None)
    ]
    assert "<" not in webhook.posts[-1]["text"]

    day_of_traffic(store, 2, 95)
    cli("score", *GOOD, "--show", "none")
    cli("trends", "--webhook", webhook.url)
    assert [post["after"] for post in webhook.posts[4:]] == [0.05, 0.05]


def test_a_flag_that_moves_to_the_next_period_is_the_same_drop(store, cli, trends, webhook):
    day_of_traffic(store, 0, 5)
    day_of_traffic(store, 1, 15, count=20)
    cli("score", *GOOD, "--show", "none")
    cli("trends", "--webhook", webhook.url)
    day_of_traffic(store, 1, 0, count=150, first=20)
    day_of_traffic(store, 2, 60)
    cli("score", *GOOD, "--show", "none")
    assert [row["dropped"] for row in trends("--webhook", webhook.url)] == [False, False, True] * 2
    assert len(webhook.posts) == 2


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--every", "0d"], "such as 15m"),
        (["--by", "colour"], "or metadata.colour"),
        (["--by", "passed"], "cannot be split by"),
        (["--by", "version", "--every", "1h"], "not both"),
        (["--webhook", "file:///etc/hosts"], "https://HOST/PATH"),
        (["--db", "none.duckdb"], "there is no store"),
    ],
)
def test_bad_input_is_refused(store, cli, args, message):
    assert message in cli("trends", *args, code=2).stderr


def test_a_metric_that_applied_to_traces_but_to_no_conversation_is_not_called_unused(store, cli):
    Path("turn_checks.py").write_text("def single(case):\n    return None if case.turns else True\n")
    send(store, [answer(1, session="talk")])
    cli("score", "--metric", "turn_checks:single")
    cli("score", "--metric", "turn_checks:single", "--conversations")
    assert "Not applicable to any case" not in cli("trends").stdout
