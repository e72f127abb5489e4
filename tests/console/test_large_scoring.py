"""The two short cuts of a large `score`, fresh scores added up in SQL and worker processes, change no result."""

import asyncio
import itertools
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import structs

from spanscore_collector.store import Selection, Store
from spanscore_collector.store.read import cases
from spanscore_scorer import LocalMetric, not_applicable, scored
from spanscore_scorer.engine import start_engine
from spanscore_scorer.results import Summary
from spanscore_scorer.sampling import Population, Sample
from spanscore_scorer.scoring import Driver, StoreScoring, fresh, of_store, workers
from support.otlp import START_NS, chat_span, trace_id
from support.stores import agent_trace, rows, send

TOOLS = ("--metric", "tool_correctness", "--metric", "loop_detection", "--goldens", "goldens.jsonl")
numbers = itertools.count(1)


class Told(LocalMetric):
    """One letter of the input says what it finds."""

    local_model = "none"  # so that its scores are reused
    place: int

    def measure(self, case):
        letter = case.input[self.place]
        if letter in "N-":
            return not_applicable("", evidence_missing=letter == "N")
        stage = ("retrieval", None)[self.place]
        return scored(1, passed={"P": True, "F": False}[letter], reason="", stage=stage, turn=len(case.turns) or None)


@pytest.fixture
def loaded(monkeypatch):
    monkeypatch.setattr(fresh, "FEW_SCORES", 0)
    texts, decode = [], cases.decode_case
    monkeypatch.setattr(cases, "decode_case", lambda text: texts.append(text) or decode(text))
    return texts


letter = st.sampled_from("PPPPFFN-E")
word = st.tuples(letter, letter, st.sampled_from("....X")).map("".join)
traces = st.lists(st.tuples(word, st.integers(0, 4), st.sampled_from(["", "ot=th:c"])), min_size=6, max_size=20)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)
@given(traces, st.sampled_from([1, 0.6]), st.sampled_from([1, 0.8]), st.booleans(), st.sampled_from(["new", "failed"]))
def test_a_summary_is_the_same_whether_fresh_scores_are_loaded_or_not(loaded, told, first, second, whole, listing):
    store, start = Store(create=True), next(numbers) * 100
    spans = [
        chat_span(
            word,
            trace=start + place,
            start_ns=START_NS + (start + place) * 10**6,
            status_code=2 * (word[2] == "X"),
            attributes={"gen_ai.conversation.id": f"{start}-{session}"} if session else {},
            trace_state="" if whole else state,
        )
        for place, (word, session, state) in enumerate(told)
    ]
    population = Population(Selection(f"trace_id >= '{trace_id(start)}'"), whole)

    async def score(rate, listing):
        summary, failures = Summary(), set()
        async with start_engine([Told(name="one", place=0), Told(name="other", place=1)]) as engine:
            async for batch in Driver(StoreScoring(engine, store, population, listing=listing)).batches(
                Sample(rate=rate)
            ):
                summary.add(batch)
                failures |= {score.case_id for score in batch.scores if score.passed is False}
        return summary, failures

    send(store, spans[:-1])
    asyncio.run(score(first, "all"))
    send(store, spans[-1:])
    (quick, listed), (plain, failures) = asyncio.run(score(second, listing)), asyncio.run(score(second, "all"))
    assert [structs.astuple(rate) for rate in quick.rates] == [pytest.approx(structs.astuple(r)) for r in plain.rates]
    assert sorted(quick.first_stages) == [pytest.approx(count) for count in sorted(plain.first_stages)]
    for name in ("cases", "represented", "unknown_upstream"):
        assert getattr(quick, name) == pytest.approx(getattr(plain, name))
    assert listing == "new" or listed == failures


def write_goldens(*goldens):
    Path("goldens.jsonl").write_text("\n".join(map(json.dumps, goldens)))


def agents(count):
    store = Store(create=True)
    send(
        store,
        [one for n in range(1, count + 1) for one in agent_trace(n, question=f"Question {n % 3}", failing=n == 4)],
    )
    write_goldens(
        {"input": "Question 0", "expected_tools": ["lookup_order"]},
        {"input": "Question  1", "expected_tools": ["refund"]},
        {"trace_id": trace_id(3), "input": "Question 0", "expected_tools": ["refund"]},
        {"input": "Never asked", "expected_tools": []},
    )
    return store


def test_only_cases_whose_scores_are_not_fresh_are_loaded(cli, loaded):
    store = agents(9)
    first = cli("score", *TOOLS, "--show", "none")
    loaded.clear()
    again = cli("score", *TOOLS)
    assert (again.stdout, loaded) == (first.stdout, [])
    assert "9 cases were fresh; --show all" in again.stderr and "1 of 4 goldens matched no case" in again.stderr
    assert len(cli("score", *TOOLS, "--format", "jsonl").stdout.splitlines()) == 18
    assert cli("score", *TOOLS, "--show", "all").stdout.count(trace_id(9)) == 2

    loaded.clear()
    Path("goldens.jsonl").write_text(
        Path("goldens.jsonl")
        .read_text()
        .replace('1", "expected_tools": ["refund', '1", "expected_tools": ["lookup_order')
    )
    cli("score", *TOOLS)
    assert sorted(json.loads(text)["id"] for text in loaded) == [trace_id(number) for number in (1, 4, 7)]
    assert rows(store, "SELECT case_id FROM scores WHERE NOT passed AND stage = 'tool_choice'") == [(trace_id(3),)]


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    monkeypatch.setattr(workers, "FEWEST_CASES", 0)
    monkeypatch.setattr(of_store, "LOCAL_BATCH", 4)


def test_workers_print_and_save_what_one_process_does(cli, loaded, request):
    store, saved = agents(14), "SELECT * EXCLUDE (scored_at) FROM scores ORDER BY ALL"
    alone, kept = cli("score", *TOOLS, "--format", "jsonl"), rows(store, saved)
    with store.write() as con:
        con.execute("DELETE FROM score_rows")
    loaded.clear()
    request.getfixturevalue("two_cores")
    shared = cli("score", *TOOLS, "--format", "jsonl")
    assert (shared.stdout, shared.stderr, rows(store, saved), loaded) == (alone.stdout, alone.stderr, kept, [])


def test_a_worker_s_refusal_reaches_the_user(cli, two_cores):
    agents(3)
    write_goldens(*({"input": "Question 1", "expected_tools": [name]} for name in "ab"))
    assert "both match case" in cli("score", *TOOLS, "--format", "jsonl", code=2).stderr
