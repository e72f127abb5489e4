"""A long trace only gains spans until its root comes. It is then rebuilt once, to the same rows as a short one."""

import gc
import json
import subprocess
import sys

import pytest

from spanscore_collector import Store, import_paths
from spanscore_collector.rebuild import Rebuilder, long_trace, shelf
from spanscore_collector.store.access import long_read
from spanscore_collector.store.ingest import drain, long_traces, merge, postponed
from spanscore_collector.store.maintenance import walk
from support.otlp import START_NS, as_protobuf, chat_span, span, trace_id
from support.serving import serve, wait_until
from support.stores import agent_trace, contents, rows, send

ROOT = span("invoke_agent coder", {"gen_ai.operation.name": "invoke_agent", "user.id": "ann"}, ms=10**6)


def calls(count, result_chars=400, *, flattened=False):
    """Each is given the whole history, and the last one answers."""
    history = [{"role": "user", "content": "Make the tests pass."}]
    for number in range(count):
        request = {"id": f"c{number}", "function": {"name": "read", "arguments": json.dumps({"line": number})}}
        reply = {"role": "assistant", **({"tool_calls": [request]} if number < count - 1 else {"content": "Done."})}
        attributes = {"openinference.span.kind": "LLM", "output.value": json.dumps(reply)} if flattened else {}
        for index, message in enumerate(history if flattened else ()):
            attributes |= {f"llm.input_messages.{index}.message.{key}": str(value) for key, value in message.items()}
        said = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([reply])}
        place = {"id": number + 2, "parent": 1, "start_ns": START_NS + (number + 1) * 10**8}
        yield span("chat", attributes, **place) if flattened else chat_span(attributes=said, **place)
        history += [reply, {"role": "tool", "tool_call_id": f"c{number}", "content": f"{number} " * result_chars}]


def make_long_from(monkeypatch, size):
    for module in merge, walk:
        monkeypatch.setattr(module, "LONG_BYTES", size)
    monkeypatch.setattr(merge, "_RECORDS_UNMEASURED", 0)
    monkeypatch.setattr(long_read, "TURN_BYTES", 200_000)
    monkeypatch.setattr(shelf, "_BLOCK_LOG", 16)


@pytest.fixture
def store(monkeypatch):
    """With a long trace that has yet to finish."""
    make_long_from(monkeypatch, 10_000)
    store, spans = Store(create=True), list(calls(12))
    for part in spans[:6], spans[6:]:
        send(store, part)
        store.drain()
    return store


@pytest.mark.parametrize(("count", "flattened"), [(30, False), (90, True)])
def test_it_is_rebuilt_once_however_many_batches_bring_it(monkeypatch, count, flattened):
    spans, whole, store = list(calls(count, 20, flattened=flattened)), Store("whole", create=True), Store(create=True)
    monkeypatch.setattr(merge, "LONG_BYTES", 2**30)
    send(whole, [*spans, ROOT])
    expected = contents(whole)
    make_long_from(monkeypatch, 10_000)
    rebuilt, from_steps = [], Rebuilder.from_steps
    monkeypatch.setattr(Rebuilder, "from_steps", lambda *args: rebuilt.append(len(args[2])) or from_steps(*args))
    for start in range(0, count, count // 3):
        send(store, spans[start : start + count // 3])
        assert rows(store, "SELECT span_count, settled FROM traces") == [(start + count // 3, False)]
    send(store, [spans[0], ROOT])
    assert contents(store) == expected
    assert rebuilt == [count // 3, 2, count + 1]  # a batch with a root is read ahead, as if it were the whole trace
    assert rows(store, "SELECT input, output, tool_calls FROM traces") == [("Make the tests pass.", "Done.", count - 1)]


def test_recorded_traces_give_the_same_rows_when_they_are_read_as_long_ones(shared, monkeypatch):
    import_paths([shared / "traces"])
    store, deriver = Store(), long_traces.Deriver(Store().config)
    monkeypatch.setattr(long_trace, "_SHELVED_FROM_BYTES", 0)
    monkeypatch.setattr(shelf, "_SHORT_TEXT", 0)
    with store.read() as con:
        traces = {one: merge.Trace(one) for (one,) in con.execute("SELECT trace_id FROM traces").fetchall()}
        merge._add_stored(con, traces, merge.extents.find(con, traces))
    assert len(traces) > 50
    for trace in traces.values():
        with shelf.Shelf(store.inbox) as kept:
            steps = long_trace.LongTrace(deriver.rebuilder, kept, trace.logs).steps(trace.spans.__iter__)
            assert deriver.rebuilder.from_steps(steps, trace.spans) == deriver.rebuilder.trace(trace.spans, trace.logs)


def test_one_whose_root_never_comes_is_rebuilt_after_a_silence(store):
    assert rows(store, "SELECT llm_calls, settled FROM traces") == [(6, False)]
    with store.write() as con:
        con.execute("UPDATE trace_rows SET received_at = received_at - INTERVAL 11 MINUTES")
    assert rows(store, "SELECT llm_calls, settled, finished FROM traces") == [(12, True, False)]


def test_a_late_span_unsettles_it_until_it_is_rebuilt_again(store):
    send(store, [ROOT])
    store.drain()
    send(store, [chat_span(id=99, parent=1)])
    assert store.drain(long_traces=False).spans == 1
    with store.read(drain=False) as con:
        assert con.execute("SELECT span_count, llm_calls, settled FROM traces").fetchall() == [(14, 12, False)]
    store.drain()
    assert rows(store, "SELECT llm_calls, settled FROM traces") == [(13, True)]


def test_past_the_limit_it_keeps_its_spans_and_says_why_it_has_no_case(store, cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(long_trace, "MAX_DISTINCT_BYTES", 20_000)
        send(store, [ROOT, *agent_trace(2)])
        store.drain()
    found = rows(store, "SELECT span_count, is_case, set_aside LIKE 'it holds over%' FROM traces ORDER BY trace_id")
    assert found == [(13, False, True), (4, True, None)]
    assert "set aside: it holds over" in cli("show", trace_id(1)).stdout
    cli("rederive")
    assert rows(store, "SELECT sum(llm_calls), count(set_aside) FROM traces") == [(13, 0)]


def test_a_trace_that_keeps_killing_its_rebuilder_is_set_aside(store):
    (store.inbox / f"rebuilding-{trace_id(1)}").write_text("." * long_traces.MAX_DEATHS)
    send(store, [ROOT])
    [(reason,)] = rows(store, "SELECT set_aside FROM traces")
    assert "died 3 times" in reason


def test_it_is_exported_whole_and_can_be_erased_before_it_is_rebuilt(store, cli):
    send(store, [ROOT])
    with long_traces.duty(store):
        assert rows(store, "SELECT user_id, settled FROM traces") == [("ann", False)]
    cli("backup", "copy.duckdb")
    assert "Erased 1 traces (13 spans)" in cli("prune", "--user", "ann").stdout
    cli("export", "requests", "--format", "otlp", "--db", "copy.duckdb")
    cli("import", "requests")
    assert contents(store, ["spans", "llm_calls"]) == contents(Store("copy.duckdb"), ["spans", "llm_calls"])


def test_the_server_rebuilds_it_unasked(tmp_path):
    def stored(columns):
        with collector.store.read(drain=False) as con:
            return con.execute(f"SELECT {columns} FROM trace_rows").fetchall()

    spans = list(calls(20, 12_000))
    assert len(as_protobuf(spans[:19])) > postponed.LONG_BYTES
    with serve(tmp_path / "spans.duckdb", "--no-grpc") as collector:
        collector.post(as_protobuf(spans[:19]))
        wait_until(lambda: stored("span_count") == [(19,)])
        collector.post(as_protobuf([spans[19], ROOT]))
        wait_until(lambda: stored("rebuilds, llm_calls, output") == [(1, 20, "Done.")])


def test_a_drain_leaves_its_hosts_settings_alone(monkeypatch):
    store, seen, original = Store(create=True), set(), merge.Merge.write
    monkeypatch.setattr(drain, "BATCH_RECORDS", 4)

    def write(*args):
        seen.add((gc.get_threshold(), gc.isenabled(), sys.getswitchinterval()))
        return original(*args)

    monkeypatch.setattr(merge.Merge, "write", write)
    before = gc.get_threshold(), gc.isenabled(), sys.getswitchinterval()
    for trace in 1, 2, 3:
        send(store, agent_trace(trace))
    store.drain()
    assert seen == {before}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_reading_the_rows_between_those_of_a_long_trace_holds_none_of_its_text():
    store = Store(create=True)
    with store.exclusive() as con:
        for _ in range(30):
            con.execute(
                "INSERT INTO spans (trace_id, span_id, attributes) "
                "SELECT (n > 0)::TEXT, n, to_json(repeat('x', least(n, 1) * 1000000) || n) FROM range(9) t(n)"
            ).execute("CHECKPOINT")
    script = (
        "from spanscore_collector import Store\nwith Store().read() as con:\n"
        "    print(len(con.execute('SET threads = 1').execute(\"SELECT attributes FROM spans "
        "WHERE (trace_id IN (SELECT unnest(['true']))) IS NOT TRUE\").fetchall()), open('/proc/self/status').read())"
    )
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said.split()[0] == "30"
    assert int(said.partition("VmHWM:")[2].split()[0]) < 220_000  # kB; the text is 240 MB
