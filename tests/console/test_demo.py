import re
import shlex
from pathlib import Path

from spanscore.inbox import write_request
from spanscore_collector.store import Store
from spanscore_demo.script import BAD, EXCHANGES
from support.otlp import as_protobuf, chat_span


def test_the_real_metrics_find_the_bad_runs_and_no_others(cli, monkeypatch):
    monkeypatch.setenv("SPANSCORE_DB", "mine.duckdb")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    cli("demo")
    output = cli("demo").stdout

    store = Store("spanscore-demo.duckdb")
    assert store.query("from traces").num_rows == len(EXCHANGES)
    failed = store.query("select input, metric from scores join traces using (trace_id) where not passed").to_pylist()
    assert {row["input"] for row in failed} == {exchange.question for exchange in BAD}
    assert {row["metric"] for row in failed} == {"faithfulness", "tool_correctness", "loop_detection", "error_recovery"}
    assert not list(Path().glob("mine*"))

    assert "First faulty stage" in output
    suggested = re.findall(r"^  spanscore ((?:show|cases|sql) .*)", output, re.MULTILINE)
    assert [bool(cli(*shlex.split(command)).stdout) for command in suggested] == [True] * 3


def test_a_store_with_the_users_traces_is_left_untouched(cli):
    store = Store("mine.duckdb", create=True)
    write_request(store.inbox, as_protobuf([chat_span()]))
    assert "traces of your own" in cli("demo", "--db", store.path, code=2).stderr
    assert not store.path.exists()

    store.drain()
    before = store.path.read_bytes()
    cli("demo", "--db", store.path, code=2)
    assert store.path.read_bytes() == before
