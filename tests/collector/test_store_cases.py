from datetime import UTC, datetime, timedelta

import pytest

from spanscore.errors import SpanscoreError
from spanscore_collector import Selection, Store
from spanscore_collector.store.maintenance.prune import prune
from spanscore_collector.store.read import cases
from spanscore_collector.store.read.selection import parse_time
from support.otlp import START_NS, chat_span, trace_id
from support.stores import agent_trace, rows, send

MINUTE_NS = 60 * 10**9


def filled(path):
    """Traces 1 to 5, a minute apart, in sessions a, b, a, none and b. The last has no root."""
    store = Store(path, create=True)
    for number, session in reversed(list(enumerate(["a", "b", "a", None], 1))):
        send(store, agent_trace(number, question=f"q{number}", session=session, start_ns=START_NS + number * MINUTE_NS))
    in_b = {"gen_ai.conversation.id": "b"}
    send(store, [chat_span("q5", trace=5, parent=9, start_ns=START_NS + 5 * MINUTE_NS, attributes=in_b)])
    return store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return filled(tmp_path_factory.mktemp("cases") / "store.duckdb")


def inputs(batches):
    return [stored.case.input for batch in batches for stored in batch]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(), "q1 q2 q3 q4 q5"),
        (Selection(settled_only=True), "q1 q2 q3 q4"),
        (Selection(where="session_id = 'a' OR NOT finished -- a comment", settled_only=True), "q1 q3"),
        (Selection(where="input LIKE '%?%' OR input = ';'"), ""),
        (Selection(since=datetime.fromtimestamp(START_NS / 1e9 + 240, UTC)), "q4 q5"),
        (Selection(trace_ids=[trace_id(4), trace_id(2), "x' OR true"]), "q2 q4"),
        (Selection(trace_ids=[]), ""),
    ],
)
def test_cases_are_selected_and_come_oldest_first(store, selection, expected):
    assert inputs(store.cases(selection)) == expected.split()


@pytest.mark.parametrize(
    "where", ["true) OR (true", "true; DELETE FROM spans", "true); DELETE FROM spans; SELECT (1", "cost > ?", "cost >"]
)
def test_a_condition_cannot_be_more_than_a_condition(where):
    with pytest.raises(SpanscoreError, match="condition"):
        Selection(where=where).sql()


def test_a_condition_cannot_read_files(store, tmp_path):
    (tmp_path / "private.txt").write_text("q1")
    with pytest.raises(SpanscoreError, match="Permission"):
        list(store.cases(Selection(where="input IN (SELECT content FROM read_text('private.txt'))")))


@pytest.mark.parametrize(
    ("where", "cause"),
    [("colour = 1", "colour"), ("name::INTEGER = 1", "convert"), ('service="shop"', "quotes: 'shop'")],
)
def test_a_bad_condition_is_explained_without_our_own_sql(store, where, cause):
    with pytest.raises(SpanscoreError, match=cause) as raised:
        list(store.cases(Selection(where=where)))
    assert "WHERE" not in str(raised.value)


def test_a_conversation_is_whole_and_has_the_digest_that_sql_shows(store):
    ((found,),) = store.conversations(Selection(where="input = 'q3'"))
    assert [turn.input for turn in found.case.turns] == ["q1", "q3"]
    assert rows(store, "SELECT session_id, turns FROM sessions WHERE case_digest = ?", found.digest) == [("a", 2)]


def test_a_conversation_with_an_unsettled_turn_is_not_settled(store):
    assert inputs(store.conversations()) == ["q1", "q2"]
    assert inputs(store.conversations(Selection(settled_only=True))) == ["q1"]


def test_the_store_can_change_between_batches(monkeypatch):
    monkeypatch.setattr(cases, "PAGE_CASES", 1)
    store = filled("changing.duckdb")
    batches = store.cases(batch_size=1)
    assert inputs([next(batches)]) == ["q1"]
    prune(store, sessions=["b"])
    send(store, [chat_span("q4", trace=4, id=9, parent=1, start_ns=START_NS - MINUTE_NS)])
    store.drain()
    assert [(stored.case.id, len(stored.case.model_calls)) for (stored,) in batches] == [
        (trace_id(3), 1),
        (trace_id(4), 2),
    ]


def test_a_conversation_keeps_a_turn_whose_start_has_moved_since_it_was_chosen(monkeypatch):
    monkeypatch.setattr(cases, "PAGE_CASES", 1)
    store = filled("changing.duckdb")
    batches = store.conversations()
    next(batches)
    send(store, [chat_span("q2", trace=2, id=9, parent=1, start_ns=START_NS - MINUTE_NS)])
    store.drain()
    assert [turn.input for turn in next(batches)[0].case.turns] == ["q2", "q5"]


def test_a_query_gives_arrow_or_a_data_frame(store):
    table = store.query("SELECT input, start_time FROM traces WHERE session_id = ? ORDER BY 1", ["a"])
    assert table.to_pandas()["input"].tolist() == ["q1", "q3"]
    assert table.to_pylist()[0]["start_time"].timestamp() == START_NS / 1e9 + 60
    with pytest.raises(SpanscoreError, match="read-only"):
        store.query("DELETE FROM spans")


def test_times_are_ages_or_iso():
    assert abs(datetime.now(UTC) - timedelta(minutes=90) - parse_time("1.5h")) < timedelta(minutes=1)
    assert parse_time("2027-01-31") == parse_time("2027-01-31T02:00+02:00") == datetime(2027, 1, 31, tzinfo=UTC)
    for text in "", "7", "-1d", "yesterday", "99999999999d":
        with pytest.raises(SpanscoreError, match="not a time"):
            parse_time(text)


def test_a_limit_counts_cases_or_whole_conversations(store):
    assert inputs(store.cases(limit=2)) == ["q1", "q2"]
    assert inputs(store.cases(limit=0)) == []
    [[(first, _)]] = store.conversations(limit=1)
    assert [turn.input for turn in first.turns] == ["q1", "q3"]
