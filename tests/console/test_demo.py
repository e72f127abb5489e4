import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from spanscore.inbox import write_request
from spanscore_collector.store import Store
from spanscore_demo.script import BAD, CONVERSATION, EXCHANGES
from support.otlp import as_protobuf, chat_span
from support.pages import Html, reader_of


def test_the_real_metrics_find_the_bad_runs_and_no_others(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("SPANSCORE_DB", "mine.duckdb")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    no_model = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty"), "SPANSCORE_MODEL_DIR": ""}
    first = subprocess.check_output([Path(sys.executable).with_name("spanscore"), "demo"], env=no_model, text=True)
    assert "The model was missing" in first
    output = cli("demo").stdout
    for printed in first, output:
        assert "before: 0 of 5 passed. Gate failed\nafter: 5 of 5 passed. Gate passed" in printed
        assert 'the reply says "Order … has been cancelled"' in printed
        assert "First faulty stage: tool execution" in printed

    store = Store("spanscore-demo.duckdb")
    assert store.query("from traces anti join run_traces using (trace_id)").num_rows == len(EXCHANGES)
    query = "select input, metric from scores join traces using (trace_id) where not passed and run_id is null"
    failed = store.query(query).to_pylist()
    assert {row["input"] for row in failed} == {exchange.question for exchange in BAD}
    assert {row["metric"] for row in failed} == {"faithfulness", "tool_correctness", "loop_detection", "error_recovery"}
    assert not list(Path().glob("mine*"))

    assert store.query("select name from runs order by started_at")["name"].to_pylist() == ["before", "after"]
    assert {"turns": len(CONVERSATION)} in store.query("select turns from sessions").to_pylist()
    assert store.query("from feedback").num_rows > sum(exchange.complaint is not None for exchange in BAD) > 0

    suggested = re.findall(r"^  spanscore ((?!ui).*)", output, re.MULTILINE)
    assert [bool(cli(*shlex.split(command)).stdout) for command in suggested] == [True] * 4

    shown = {
        "/": "Top causes of failure",
        "/failures": "has already shipped",
        "/traces": "Then cancel that one.",
        "/conversations": "chat-1",
        "/runs": "5 of 5",
        "/labels": "support agent of an outdoor shop",
        "/labels/agreement": "faithfulness",
        "/datasets": "regressions",
    }
    with reader_of(store) as reader:
        pages = {path: reader.get(path, follow_redirects=True).text for path in shown}
    assert [path for path, page in pages.items() if shown[path] not in Html(page).text or 'class="empty' in page] == []


def test_a_store_with_the_users_traces_is_left_untouched(cli):
    store = Store("mine.duckdb", create=True)
    write_request(store.inbox, as_protobuf([chat_span()]))
    assert "traces of your own" in cli("demo", "--db", store.path, code=2).stderr
    assert not store.path.exists()

    store.drain()
    before = store.path.read_bytes()
    cli("demo", "--db", store.path, code=2)
    assert store.path.read_bytes() == before
