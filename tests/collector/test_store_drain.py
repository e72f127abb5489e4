import gc
import os
import random
import subprocess
import sys
from datetime import UTC, datetime
from itertools import count

import duckdb
import pytest
from msgspec import json, structs

from spanscore.errors import SpanscoreError
from spanscore.inbox import waiting, write_request
from spanscore_collector import Store, rebuild
from spanscore_collector.case import case_digest
from spanscore_collector.records import Event, Link, Resource, Scope
from spanscore_collector.store import DrainCounts
from spanscore_collector.store import store as store_module
from spanscore_collector.store.access import extents, paging
from spanscore_collector.store.ingest import bulk, drain, merge, workers
from spanscore_collector.store.maintenance.prune import prune
from spanscore_scorer.labelling import Label, save_labels
from support.otlp import START_NS, chat_span, log, span, trace_id
from support.stores import agent_trace, contents, rows, send

HOUR_NS = 3600 * 10**9


@pytest.fixture
def store():
    return Store(create=True)


def test_spans_and_logs_come_back_as_they_were_sent(store):
    sender = {"resource": Resource({"service.name": "a", "n": 1}, "url", 2), "scope": Scope("s", "1", {"x": 1}, "u", 3)}
    sent = span(
        "naïve\x00 'name'",
        {"text": "ü\x00\n", "int": 2**63 - 1, "whole": 1.0, "list": [1, "a", None], "map": {"b": True, "a": {}}},
        parent=9,
        start_ns=START_NS + 123,
        span_kind=3,
        status_code=2,
        status_message="bad",
        trace_state="ot=th:8",
        flags=2**32 - 1,
        events=(Event("e", 5, {"k": "v"}, 1),),
        links=(Link(trace_id(2), "0" * 15 + "1", {"k": 1}, "s=1", 1, 1),),
        dropped_attributes=2**32 - 1,
        dropped_events=2,
        dropped_links=3,
        **sender,
    )
    record = log({"content": "hi"}, {"a": 1}, event_name="e", observed_ns=7, severity_number=9, flags=1, **sender)
    send(store, [sent])
    send(store, [record])
    assert json.encode(store.spans(trace_id(1).upper())) == json.encode([sent])
    assert store.logs(trace_id(1)) == [record]
    assert store.spans(trace_id(2)) == store.spans("not an id") == []
    assert waiting(store.inbox) == []


def test_the_tables_hold_what_the_case_holds(store):
    send(store, agent_trace(session="s", user="ann"))
    ((stored,),) = store.cases()
    case = stored.case
    assert stored.digest == case_digest(case)
    assert rows(store, "SELECT kind FROM spans ORDER BY span_id") == [("agent",), ("retriever",), ("tool",), ("llm",)]
    assert rows(store, "SELECT input, output, user_id, session_id, span_count, cost, case_digest FROM traces") == [
        ("Where is my order?", "It ships today.", "ann", "s", 4, case.cost, stored.digest)
    ]
    assert rows(store, "SELECT model, input_tokens, output_tokens, cost FROM llm_calls") == [
        ("gpt-4o-mini", 25, 5, case.cost)
    ]
    assert rows(store, "SELECT name, arguments->>'order', result->>'status', duration_ms FROM tool_calls") == [
        ("lookup_order", "7", "packed", 10)
    ]
    assert rows(store, "SELECT document_count, documents->>'$[0].text' FROM retrievals") == [
        (1, "Orders ship in a day.")
    ]


@pytest.mark.parametrize("seed", range(2))
def test_order_batching_and_resending_make_no_difference(store, seed):
    spans = [item for n in range(1, 6) for item in agent_trace(n, start_ns=START_NS + n * 5 * HOUR_NS, session="s")]
    spans.append(chat_span(trace=1, id=9, parent=1, start_ns=START_NS - HOUR_NS))
    logs = [log("a", trace=1), log("b", trace=1, time_ns=0), log("early", trace=5), log("loose", trace=None, id=None)]
    send(store, spans)
    send(store, logs)

    rng, other = random.Random(seed), Store("other.duckdb", create=True)
    for record in rng.sample(2 * (spans + logs), 2 * len(spans + logs)):
        send(other, [record])
        if rng.random() < 0.15:
            other.drain()
    assert contents(other) == contents(store)
    assert rows(other, "SELECT (SELECT count(*) FROM spans), (SELECT count(*) FROM logs)") == [(21, 4)]


def test_a_crash_between_commit_and_delete_stores_nothing_twice(store):
    files = {file: file.read_bytes() for file in (send(store, agent_trace()), send(store, [log("a")]))}
    first, before = store.drain(), contents(store)
    for file, body in files.items():
        file.write_bytes(body)
    again = store.drain()
    assert (first.spans, first.logs, first.duplicates) == (4, 1, 0)
    assert (again.spans, again.logs, again.duplicates) == (0, 0, 5)
    assert contents(store) == before


def test_traces_with_the_same_key_stay_apart(store):
    twin = 1 + 2**61 - 1
    assert extents.trace_key(trace_id(twin)) == extents.trace_key(trace_id(1))
    for trace in 1, twin:
        send(store, agent_trace(trace, question=f"q{trace}"))
        store.drain()
    assert rows(store, "SELECT input, span_count FROM traces ORDER BY trace_id") == [("q1", 4), (f"q{twin}", 4)]


def test_a_late_span_changes_the_digest(store):
    *early, late = agent_trace()
    send(store, early)
    before = rows(store, "SELECT case_digest, llm_calls FROM traces")
    send(store, [late])
    after = rows(store, "SELECT case_digest, llm_calls FROM traces")
    assert (before[0][1], after[0][1], len(after)) == (0, 1, 1)
    assert before[0][0] != after[0][0]


def test_content_that_comes_as_a_log_completes_the_case_whichever_is_first(store):
    def details(trace):
        full = chat_span(trace=trace)
        messages = {key: value for key, value in full.attributes.items() if key.endswith(".messages")}
        bare = structs.replace(full, attributes={k: v for k, v in full.attributes.items() if k not in messages})
        return bare, log(None, messages, trace=trace, event_name="gen_ai.client.inference.operation.details")

    (span_one, log_one), (span_two, log_two) = details(1), details(2)
    send(store, [span_one])
    send(store, [log_two])
    assert rows(store, "SELECT trace_id, output FROM traces") == [(trace_id(1), None)]
    send(store, [log_one])
    send(store, [span_two])
    assert rows(store, "SELECT output FROM traces") == [("It ships today.",)] * 2


def test_a_trace_settles_by_its_root_by_import_or_by_silence(store):
    for trace in 1, 2, 3, 4:
        file = send(store, agent_trace(trace)[1:])
    file.rename(file.with_name(f"{int(file.name[:20]) - 11 * 60 * 10**9:020d}{file.name[20:]}"))
    query = "SELECT finished, settled FROM traces ORDER BY trace_id"
    assert rows(store, query) == [(False, False)] * 3 + [(False, True)]
    send(store, agent_trace(1)[:1])
    send(store, agent_trace(2)[1:], imported=True)
    send(store, agent_trace(4)[1:])
    assert rows(store, query) == [(True, True), (False, True), (False, False), (False, True)]


def test_work_with_no_model_is_a_trace_but_not_a_case(store):
    send(store, [span("GET /healthz")])
    assert rows(store, "SELECT name, is_case FROM traces") == [("GET /healthz", False)]
    assert list(store.cases()) == []


def test_extreme_times_and_counts_are_stored(store):
    huge = {"gen_ai.usage.input_tokens": 2**63 - 1}
    send(store, [span(start_ns=0, end_ns=2**64 - 1), span(id=2, start_ns=2**64 - 1, end_ns=0)])
    send(store, [chat_span(trace=2, id=number, attributes=huge) for number in (1, 2)])
    assert store.drain().spans == 4
    assert rows(store, "SELECT duration_ms FROM spans WHERE span_id LIKE '%2' AND name = 'work'") == [(None,)]
    assert len(store.spans(trace_id(1))) == 2


def test_times_are_utc_whatever_the_local_zone(store, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    send(store, [span(start_ns=1_780_000_000_123_456_789)])
    script = "from spanscore_collector import Store\nwith Store().read() as con: print(*con.execute({!r}).fetchone())"
    printed = subprocess.check_output([sys.executable, "-c", script.format("SELECT start_time FROM spans")], text=True)
    assert printed.strip() == str(datetime.fromtimestamp(1_780_000_000, UTC).replace(microsecond=123456))


def test_unreadable_requests_are_set_aside_and_the_rest_are_stored(store, caplog):
    send(store, agent_trace(1))
    bad = [write_request(store.inbox, b"\xff\xff not protobuf"), send(store, [span(trace="")])]
    send(store, agent_trace(2))
    drained = store.drain()
    assert drained.spans == 8
    assert drained.rejected == [store.inbox / "rejected" / file.name for file in bad]
    assert all(file.exists() and str(file) in caplog.text for file in drained.rejected)
    assert waiting(store.inbox) == []


def test_spans_are_kept_when_no_case_can_be_rebuilt(store, cli, monkeypatch, caplog):
    send(store, agent_trace())
    with monkeypatch.context() as patch:
        patch.setattr(rebuild.Rebuilder, "trace", lambda *_: 1 / 0)
        assert rows(store, "SELECT span_count, is_case FROM traces") == [(4, False)]
    assert trace_id(1) in caplog.text
    cli("rederive")
    assert rows(store, "SELECT span_count, is_case FROM traces") == [(4, True)]
    assert rows(store, "SELECT count(*) FROM spans WHERE kind = 'other'") == [(0,)]


def test_a_broken_config_loses_nothing(store):
    store.config.write_text("[prices")
    file = send(store, agent_trace())
    with pytest.raises(SpanscoreError, match=r"spanscore\.toml"):
        store.drain()
    assert waiting(store.inbox) == [file]
    store.config.unlink()
    assert store.drain().spans == 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_loses_nothing(store):
    send(store, agent_trace())
    store.drain()
    rng = random.Random(0)
    file = send(store, [span(trace=2, id=n, attributes={"text": rng.randbytes(2000).hex()}) for n in range(1, 1001)])
    script = (
        "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)); "
        "runpy.run_module('spanscore_collector.store', run_name='__main__')"
    )
    failed = subprocess.run([sys.executable, "-c", script, store.path], capture_output=True, text=True)
    assert failed.returncode == 2
    assert "File too large" in failed.stderr
    assert waiting(store.inbox) == [file]
    assert rows(store, "SELECT count(*), count(DISTINCT (trace_id, span_id)) FROM spans") == [(1004, 1004)]


def test_a_large_backlog_goes_in_bounded_batches(store, monkeypatch):
    monkeypatch.setattr(drain, "BATCH_RECORDS", 8)
    sizes, write = [], drain.Merge.write
    monkeypatch.setattr(drain.Merge, "write", lambda *given: sizes.append(write(*given)) or sizes[-1])
    for trace in range(1, 6):
        send(store, agent_trace(trace))
    assert rows(store, "SELECT count(*) FROM spans") == [(20,)]
    assert sizes == [(8, 0), (8, 0), (4, 0)]


@pytest.mark.parametrize("seed", range(2))
def test_batches_that_are_prepared_ahead_are_joined_to_those_before(store, monkeypatch, seed):
    spans = [item for number in range(1, 5) for item in agent_trace(number)]
    send(store, spans)
    expected, settings = contents(store), (gc.get_threshold(), sys.getswitchinterval())

    monkeypatch.setattr(drain, "BATCH_RECORDS", 5)
    other = Store("other.duckdb", create=True)
    for record in random.Random(seed).sample(2 * spans, 2 * len(spans)):
        send(other, [record])
    drained = other.drain()
    assert (drained.spans, drained.duplicates) == (16, 16)
    assert contents(other) == expected
    assert (gc.get_threshold(), sys.getswitchinterval()) == settings


@pytest.mark.parametrize("killed", [False, True])
def test_workers_make_the_batches_of_a_large_backlog_and_may_die(store, monkeypatch, killed):
    spans = [item for number in range(1, 5) for item in agent_trace(number, question="Où est-ce ?")]
    send(store, spans)
    expected, other, children, made_here = contents(store), Store("other.duckdb", create=True), [], []
    for record in random.Random(0).sample(2 * spans, 2 * len(spans)):
        send(other, [record])
    broken = write_request(other.inbox, b"\xff")
    start, make = workers.Child, drain.Merge

    def started(*given):
        children.append(child := start(*given))
        if killed:
            child.process.kill()
        return child

    monkeypatch.setattr(drain, "BATCH_RECORDS", 8)
    monkeypatch.setattr(drain, "Merge", lambda *given: made_here.append(1) or make(*given))
    for name, value in {"FEWEST_RECORDS": 1, "usable_cores": lambda: 2, "Child": started}.items():
        monkeypatch.setattr(workers, name, value)
    assert other.drain() == DrainCounts(spans=16, duplicates=16, rejected=[other.inbox / "rejected" / broken.name])
    assert contents(other) == expected
    assert (len(made_here) > 1) == killed
    assert [child.process.poll() is not None for child in children] == [True, True]


@pytest.mark.parametrize("count", [1, 7, 8, 9, 300])
def test_columns_reach_the_database_as_they_were(count):
    rng = random.Random(count)
    kinds = {
        "trace_id": ["", "a", "é", "日本\0語"],
        "name": ["plain"],
        "body": [b"{}", '"é"'.encode()],
        "error": [True, False],
        "cost": [0.0, -1.5, 3],
        "start_ns": [0, -1, 2**63 - 1],
    }
    given = [tuple(rng.choice([None, *values]) for values in kinds.values()) for _ in range(count)]
    packing = bulk.Rows({"t": " ".join(kinds)})
    packing["t"] += given
    with duckdb.connect() as con:
        con.execute("CREATE TABLE t (trace_id TEXT, name TEXT, body JSON, error BOOL, cost DOUBLE, start_ns BIGINT)")
        packing.pack().move_into(con)
        assert con.execute("SELECT * REPLACE (encode(body::TEXT) AS body) FROM t").fetchall() == given


def test_late_records_for_many_traces_are_committed_in_pages_that_survive_a_failure(store, monkeypatch):
    early = [item for number in range(1, 5) for item in agent_trace(number)[1:]]
    roots, logs = [agent_trace(number)[0] for number in range(1, 6)], [log("a", trace=n) for n in (1, 4, 5, None)]
    whole = Store("whole.duckdb", create=True)
    send(whole, early + roots)
    send(whole, logs)

    send(store, early)
    store.drain()
    send(store, roots)
    send(store, logs)
    monkeypatch.setattr(merge, "_REOPENED_UNMEASURED", 1)
    monkeypatch.setattr(paging, "PAGE_BYTES", 1)
    inserts, insert = count(), bulk.Packed.move_into
    monkeypatch.setattr(bulk.Packed, "move_into", lambda *given: 1 / (next(inserts) - 2) and insert(*given))
    with pytest.raises(ZeroDivisionError):
        store.drain()
    assert store.drain() == DrainCounts(spans=3, logs=3, duplicates=3)
    assert contents(store) == contents(whole)


def test_a_prepared_batch_does_not_bring_back_what_was_erased_meanwhile(store):
    erased = send(store, agent_trace(1, user="ann"))
    batch = drain.Batch(store.config, [erased, send(store, agent_trace(2, user="bob"))])
    prune(store, users=["ann"])
    with store.exclusive() as con:
        assert batch.store(con).spans == 0
    assert rows(store, "SELECT user_id FROM traces") == [("bob",)]


def test_a_drain_removes_requests_that_were_left_half_written(store):
    abandoned, in_progress = store.inbox / "1.traces.pb.part", store.inbox / "2.traces.pb.part"
    abandoned.touch()
    in_progress.touch()
    os.utime(abandoned, (0, 0))
    store.drain()
    assert list(store.inbox.glob("*.part")) == [in_progress]


def test_a_session_has_no_token_count_when_a_turn_lacks_one(store):
    counted = chat_span(attributes={"gen_ai.conversation.id": "s"})
    bare = {key: value for key, value in counted.attributes.items() if ".usage." not in key}
    send(store, [counted, span(trace=3, attributes={"gen_ai.conversation.id": "s"})])
    assert rows(store, "SELECT traces, input_tokens, output_tokens FROM sessions") == [(2, 25, 5)]
    send(store, [structs.replace(counted, trace_id=trace_id(2), attributes=bare)])
    assert rows(store, "SELECT traces, input_tokens, output_tokens FROM sessions") == [(3, None, None)]


def test_a_following_drain_takes_what_comes_meanwhile(store):
    first = send(store, agent_trace(1))
    following, only_now = drain.arriving(store.inbox, 600), drain.arriving(store.inbox, 0)
    assert next(following) == next(only_now) == first
    second = send(store, agent_trace(2))
    assert (list(following), list(only_now)) == ([second], [])


def test_large_and_small_drains_mix_and_replaced_rows_do_not_pile_up(store, cli, monkeypatch):
    monkeypatch.setattr(store_module, "BULK_BYTES", 100_000)
    rng = random.Random(0)
    send(store, [chat_span(rng.randbytes(300).hex(), trace=number) for number in range(1, 2501)])
    store.drain()
    size = store.path.stat().st_size
    for number in range(2, 5):
        send(store, [span(trace=number, id=2, parent=1)])
        cli("rederive", "--all")
    assert rows(store, "SELECT count(*), sum(span_count), (SELECT count(*) FROM llm_calls) FROM traces") == [
        (2500, 2503, 2500)
    ]
    assert store.path.stat().st_size < 2.2 * size


def test_rederive_keeps_the_labels_of_cases_that_still_say_the_same(store, cli):
    spans = [chat_span(model="house-model", trace=number, start_ns=START_NS + number) for number in (1, 2, 3, 4)]
    for one, session in zip(spans, "aabc", strict=True):
        one.attributes["session.id"] = session
    send(store, [*spans, span("search", {"app.hits": '["It was lost."]'}, trace=3, id=2, parent=1)])
    labelled = [trace_id(1), "a", trace_id(3), "b", trace_id(4), "c"]
    with store.write() as con:
        save_labels(con, [Label(case_id=one, metric="rubric", passed=True, labeller="me") for one in labelled])
    send(store, [chat_span("And now?", model="house-model", trace=4, id=2, parent=1)])
    store.drain()

    store.config.write_text('[prices."house-model"]\ninput = 1\noutput = 2\n[mapping]\ndocuments = "app.hits"\n')
    assert "4 cases changed" in cli("rederive").stdout
    assert rows(store, "SELECT case_id FROM labels WHERE NOT stale ORDER BY 1") == [(trace_id(1),), ("a",)]


def test_rederive_applies_new_prices_and_a_new_version_once(store, cli, monkeypatch):
    send(store, [chat_span(model="house-model"), span("GET /healthz", trace=2)])
    assert "up to date" in cli("rederive").stdout
    assert rows(store, "SELECT cost FROM llm_calls") == [(None,)]

    store.config.write_text('[prices."house-model"]\ninput = 1000000\noutput = 2000000\n')
    assert "2 traces again; 1 cases changed" in cli("rederive").stdout
    assert rows(store, "SELECT cost FROM llm_calls") == rows(store, "SELECT cost FROM traces WHERE is_case") == [(35,)]
    assert "up to date" in cli("rederive").stdout

    before = contents(store)
    monkeypatch.setattr(rebuild, "VERSION", rebuild.VERSION + 1)
    assert "2 traces again; 0 cases changed" in cli("rederive").stdout
    assert "2 traces again" in cli("rederive", "--all").stdout
    assert contents(store) == before
