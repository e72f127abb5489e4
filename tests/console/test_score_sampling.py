"""`score --sample`, `--limit` and `--budget`: what is chosen, and the chance that each score keeps."""

import hashlib
import json
import re
import sys
from collections import Counter
from pathlib import Path

import pytest
from opentelemetry.trace import SpanContext

from spanscore.tracing.sampling import ConsistentSampler
from spanscore_collector.store import Store
from spanscore_collector.store.read import cases
from spanscore_collector.store.tables import timestamp
from spanscore_scorer import Golden, LoopDetection, evaluate
from spanscore_scorer.judging.scripted import verdicts_by
from spanscore_scorer.labelling.queue import Pool, next_cases
from spanscore_scorer.scripted import ScriptedModel
from support.otlp import START_NS, trace_id
from support.stores import rows, send
from support.traffic import CHECKS, answer, json_rows

GOOD = ("--metric", "sampling_checks:good")
LOOPS = ("--metric", "loop_detection")


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("sampling_checks.py").write_text(CHECKS)
    return Store(create=True)


@pytest.fixture
def score(cli):
    return lambda *args: {row["case_id"]: row for row in json_rows(cli("score", "--format", "jsonl", *args))}


@pytest.fixture
def judge():
    with ScriptedModel(verdicts_by(lambda block, blocks: "relevant")) as model:
        model.options = ("--metric", "answer_relevancy", "--judge", "gpt-4o", "--judge-url", model.base_url)
        yield model


def stored_rates(store):
    return Counter(dict(rows(store, "SELECT sample_rate, count(*) FROM scores GROUP BY ALL")))


def test_a_sample_is_the_same_each_time_grows_with_its_rate_and_alone_is_loaded(store, score, monkeypatch):
    send(store, [answer(number, kept="c") for number in range(1, 501)])
    loaded, decode = [], cases.decode_case
    monkeypatch.setattr(cases, "decode_case", lambda text: loaded.append(text) or decode(text))
    small = score(*LOOPS, "--sample", 0.1)
    assert 30 <= len(small) == len(loaded) <= 70
    assert {(row["sample_rate"], row["inclusion_probability"]) for row in small.values()} == {(0.1, 0.025)}
    assert score(*LOOPS, "--sample", 0.1) == small

    large = score(*LOOPS, "--sample", 0.4)
    assert small.keys() < large.keys()
    score(*LOOPS, "--sample", 0.2)
    assert rows(store, "SELECT inclusion_probability, count(*) FROM scores GROUP BY ALL") == [(0.1, len(large))]
    score(*LOOPS)
    assert rows(store, "SELECT inclusion_probability, count(*) FROM scores GROUP BY ALL") == [(0.25, 500)]


def test_the_hashes_behind_a_sample_and_the_queue_never_change(store, score):
    """Stored chances and labels rest on them."""

    def number(prefix, case_id):
        return int.from_bytes(hashlib.md5(f"{prefix} {case_id}".encode()).digest(), "little") / 2**128

    send(store, [answer(n) for n in range(1, 101)])
    drawn = score(*GOOD, "--sample", 0.3)
    assert drawn.keys() == {trace_id(n) for n in range(1, 101) if number("spanscore sample", trace_id(n)) < 0.3}
    with store.read() as con:
        queue = [draw.case_id for draw in next_cases(con, Pool(metric="good", method="local"), 100)]
    assert queue == sorted(drawn, key=lambda case_id: number("label", case_id))


def test_a_limit_is_exact_and_respects_the_condition(store, score):
    send(store, [answer(number, error=number % 2) for number in range(1, 301)])
    few, more = score(*LOOPS, "--limit", 20), score(*LOOPS, "--limit", 50)
    assert (len(few), len(more), few.keys() < more.keys()) == (20, 50, True)
    assert sum(1 / row["sample_rate"] for row in more.values()) == pytest.approx(300, rel=0.35)
    assert [int(case_id, 16) % 2 for case_id in score(*LOOPS, "--limit", 7, "--where", "error")] == [1] * 7
    assert {row["sample_rate"] for row in score(*LOOPS, "--limit", 300).values()} == {1}


def test_sessions_are_taken_whole(store, score):
    send(store, [answer(number, session=f"talk-{number // 3}") for number in range(3, 153)])
    turns = Counter(f"talk-{int(case_id, 16) // 3}" for case_id in score(*LOOPS, "--limit", 10, "--by-session"))
    assert list(turns.values()) == [3] * 10
    assert score(*LOOPS, "--limit", 10, "--conversations").keys() == turns.keys()


@pytest.mark.parametrize("size", [("--limit", 60), ("--sample", 0.15)])
@pytest.mark.parametrize("stratum", ["version", "model", "route"])
def test_a_small_stratum_is_taken_whole_and_weighted_down(store, score, size, stratum):
    rare = [answer(number, version="2", model="o3") for number in range(1, 11)]
    send(store, rare + [answer(number, version="1") for number in range(11, 401)])
    found = score(*LOOPS, *size, "--stratify", stratum)
    rates = Counter(row["sample_rate"] for row in found.values())
    assert rates.pop(1) == 10
    [(rate, count)] = rates.items()
    assert (rate, count) == (pytest.approx(50 / 390, rel=0.3), pytest.approx(50, rel=0.3))


def test_every_failure_is_taken_and_the_rate_is_weighted_back(store, cli, judge):
    send(store, [answer(number, error=number <= 10, bad=10 < number <= 30, kept="0") for number in range(1, 201)])
    result = cli("score", *GOOD, *judge.options, "--sample", 0.2, "--all-failures", "--format", "jsonl")
    rates = {int(row["case_id"], 16): row["sample_rate"] for row in json_rows(result)}
    assert [number for number, rate in rates.items() if rate == 1] == list(range(1, 31))
    assert len(judge.requests) == len(rates) < 90
    others = 5 * (len(rates) - 30)
    assert f"{others / (30 + others):.1%}" in result.stderr
    assert ("Rates are weighted" in result.stderr, "unknown" in result.stderr) == (True, False)


def test_a_failure_found_by_sampling_is_not_favoured_later(store, score):
    send(store, [answer(number, bad=True) for number in range(1, 101)])
    score(*GOOD, "--sample", 0.3)
    assert {row["sample_rate"] for row in score(*LOOPS, "--sample", 0.3, "--all-failures").values()} == {0.3}


def test_an_unknown_upstream_rate_is_reported_as_unknown(store, cli):
    send(store, [answer(number) for number in range(1, 41)])
    result = cli("score", *LOOPS, "--sample", 0.5, "--format", "jsonl")
    assert "upstream sampling rate is unknown" in result.stderr
    assert rows(store, "SELECT DISTINCT sample_rate, inclusion_probability FROM scores") == [(0.5, None)]


def test_scoring_the_sampled_failures_again_leaves_their_weight(store, score):
    send(store, [answer(number, bad=number % 4 == 0) for number in range(1, 201)])
    drawn = score(*GOOD, "--sample", 0.25)
    assert score(*GOOD, *LOOPS, "--where", "trace_id IN (SELECT trace_id FROM scores WHERE NOT passed)")
    assert rows(store, "SELECT DISTINCT metric, sample_rate FROM scores ORDER BY 1") == [
        ("good", 0.25),
        ("loop_detection", None),
    ]
    assert stored_rates(store)[0.25] == len(drawn)


def test_a_condition_on_sampled_scores_and_other_cases_moves_no_rate(store, score):
    send(store, [answer(number, bad=number % 4 == 0, error=number % 7 == 0) for number in range(1, 201)])
    score(*GOOD, "--sample", 0.25)
    before = rows(store, "FROM daily_rates")
    assert score(*GOOD, "--where", "error OR trace_id IN (SELECT trace_id FROM scores WHERE NOT passed)")
    assert rows(store, "FROM daily_rates") == before


def test_a_conversation_is_scored_and_has_a_known_chance_only_if_its_turns_were_kept_together(store, score):
    own = ConsistentSampler(0.99).thin(SpanContext(1, 1, False), "own", all_kept_so_far=True)["ot"].partition(";")[2]
    shared, other = "c;rv:ffffffffffffff", "c;rv:fffffffffffff0"
    sessions = {
        "all": (["0", "0"], 1),
        "shared": ([shared, shared], 0.25),
        "own": ([f"c;{own}"], 0.25),
        "by trace id": (["c", "c"], None),
        "an rv for each trace": ([shared, other], None),
        "one turn left of those": ([shared], None),
        "one turn was certain": (["c", "0"], None),
        "another vendor's key": (["c,mesh=srv:ffffffffffffff"] * 2, None),
    }
    for number, (name, (states, _)) in enumerate(sessions.items(), 1):
        turns = enumerate(reversed(states))
        send(store, [answer(10 * number + n, session=name, kept=kept, second=-n * 86_400) for n, kept in turns])
    for selection in ((), ("--since", timestamp(START_NS).isoformat())):
        found = score(*GOOD, "--conversations", *selection)
        assert {id: (row["inclusion_probability"], row["passed"]) for id, row in found.items()} == {
            name: (chance, True if chance else None) for name, (_, chance) in sessions.items()
        }
        assert found["by trace id"]["evidence_missing"]


def test_a_budget_also_buys_a_sample_of_a_file(cli, judge):
    cases = [{"id": f"c{n}", "input": f"Question {n}", "output": "Good."} for n in range(300)]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    result = cli("score", *judge.options, "--cases", "cases.jsonl", "--budget", 0.08, "--format", "jsonl")
    found = json_rows(result)
    assert 0.06 <= float(re.search(r"tokens, \$([\d.]+\d)", result.stderr)[1]) <= 0.08
    assert 20 <= len(found) <= len(judge.requests) < 300
    assert {row["status"] for row in found} == {"scored"}
    assert sum(1 / row["inclusion_probability"] for row in found) == pytest.approx(300, rel=0.4)


def test_score_trends_and_calibrate_give_one_corrected_rate(store, cli):
    send(store, [answer(number, kept="c") for number in range(1, 201)])
    cli("score", *GOOD, "--sample", 0.5)
    cli("label", "--limit", 40, stdin="p\np\np\nf\n" * 10)
    [figures] = re.findall(r"corrected pass rate +(75\.0% \(.*?\))", cli("calibrate").output)
    line = f"Corrected rate of good (local): {figures} as people would judge it, from 40 random labels."
    assert line in cli("score", *GOOD, "--sample", 0.5).output
    assert line in cli("trends").output


def test_a_sample_of_sessions_replaces_one_of_traces(store, score):
    send(store, [answer(number, session=f"talk-{number // 4}") for number in range(1, 201)])
    traces, sessions = score(*LOOPS, "--sample", 0.5), score(*LOOPS, "--sample", 0.2, "--by-session")
    assert stored_rates(store) == {0.2: len(sessions), None: len(traces.keys() - sessions.keys())}


def test_a_changed_case_keeps_only_the_chance_of_its_new_score(store, score):
    send(store, [answer(number) for number in range(1, 61)])
    score(*LOOPS)
    send(store, [answer(number, id=2, parent=1) for number in range(1, 61)])
    drawn = score(*LOOPS, "--sample", 0.5)
    assert rows(store, "SELECT sample_rate, count(*) FROM scores WHERE NOT stale GROUP BY ALL") == [(0.5, len(drawn))]


def test_a_stale_score_does_not_make_a_fair_condition_a_second_look(store, score):
    send(store, [answer(number) for number in range(1, 61)])
    score(*LOOPS)
    send(store, [answer(number, id=2, parent=1) for number in range(1, 61)])
    score(*LOOPS, "--sample", 0.2)
    score(*LOOPS, "--where", "NOT error")
    assert stored_rates(store) == {1: 60}


def test_a_budget_is_mostly_spent_never_passed_and_buys_the_same_sample_again(store, cli, judge, score):
    send(store, [answer(number) for number in range(1, 301)])
    result = cli("score", *judge.options, "--budget", 0.08, "--format", "jsonl")
    found, asked = json_rows(result), len(judge.requests)
    assert 0.06 <= float(re.search(r"tokens, \$([\d.]+\d)", result.stderr)[1]) <= 0.08
    assert 20 <= len(found) <= asked < 300
    assert stored_rates(store)[found[0]["sample_rate"]] == len(found)
    assert list(score(*judge.options, "--limit", len(found))) == [row["case_id"] for row in found]
    assert (len(score(*judge.options, "--budget", 0.08)), len(judge.requests)) == (len(found), asked)


def test_a_sample_that_the_spend_cap_cuts_short_stays_fair(store, cli, judge):
    send(store, [answer(number) for number in range(1, 201)])
    cli("score", *judge.options, "--sample", 0.1)
    cli("score", *judge.options, "--max-cost", 0.03, "--judge-concurrency", 1, code=2)
    [(last,)] = rows(store, "SELECT max(case_id) FROM scores WHERE sample_rate = 1")
    assert stored_rates(store)[1] == int(last, 16) < 100
    assert rows(store, "SELECT count(*) FROM scores WHERE status = 'error'") == [(0,)]


def test_a_file_of_cases_is_sampled_too(store, score):
    cases = [{"id": f"c{n}", "output": "Bad." if n < 5 else "Good.", "topic": n >= 195} for n in range(200)]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    file = (*GOOD, "--cases", "cases.jsonl")
    few = score(*file, "--limit", 20)
    assert (len(few), few.keys() < score(*file, "--sample", 0.5).keys()) == (20, True)
    certain = score(*file, "--limit", 30, "--stratify", "topic", "--all-failures")
    assert [case_id for case_id, row in certain.items() if row["inclusion_probability"] == 1] == [
        f"c{n}" for n in (*range(5), *range(195, 200))
    ]
    assert len(certain) == 35


def test_the_traces_of_evaluation_runs_are_not_traffic(store, score, cli):
    send(store, [answer(1)])
    evaluate(lambda question: "Fine.", [Golden(input="Hello")], metrics=[LoopDetection()])
    assert (len(score(*LOOPS)), len(score(*LOOPS, "--include-runs"))) == (1, 2)
    assert [row["passed"] + row["not_applicable"] for row in json_rows(cli("trends", "--format", "jsonl"))] == [1, 1]
    with store.write() as con:
        con.execute("DELETE FROM attempts")  # as while the run is still going
    assert len(score(*LOOPS)) == 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--sample", 0], "above 0 and at most 1"),
        (["--sample", 10], "above 0 and at most 1"),
        (["--sample", "nan"], "above 0 and at most 1"),
        (["--limit", 0], "--limit"),
        (["--by-session"], "also give its size"),
        (["--limit", 5, "--stratify", 'colour"; --'], "colour"),
        (["--limit", 5, "--oversample-failures", "nan"], "factor of 1 or more"),
        (["--budget", 1], "needs --judge"),
        (["--budget", 1, "--judge", "unpriced", "--judge-url", "http://127.0.0.1:9"], "needs a price"),
        (["--ray-workers", 2], "--engine ray"),
        (["--export", "."], "not a Parquet export"),
    ],
)
def test_a_bad_design_is_refused(store, cli, args, message):
    send(store, [answer(1)])
    assert message in cli("score", *args, code=2).stderr
