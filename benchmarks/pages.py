"""Times every page of `spanscore ui` on a copy of a scored database.

`python benchmarks/scoring.py --traces 400000 --keep DIR` makes one with 2 million spans. The copy gains what that
lacks: conversations, a trace of 5,000 spans, two runs and a dataset.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import sync_playwright

import spanscore
from peers import report
from spanscore.inbox import write_request
from spanscore_collector.otlp.encode import encode_spans
from spanscore_collector.records import Resource, Scope, Span
from spanscore_collector.store import Store
from spanscore_scorer import Golden, evaluate, save_dataset

SPANSCORE = Path(sys.executable).with_name("spanscore")
TARGET_MS = 500
LARGE_TRACE, LARGE_SPANS = "5" * 32, 5000
GOLDENS, REPEATS = 200, 3


def add_conversations(store: Store) -> None:
    """Where there are none, the traces of each half second become one."""
    with store.write() as con:
        if not con.execute("FROM sessions LIMIT 1").fetchall():
            for table in ("trace_rows", "score_rows"):
                con.execute(f"UPDATE {table} SET session_id = md5((epoch_ms(start_time) // 500)::VARCHAR)")


def add_large_trace(store: Store) -> None:
    [latest] = store.query("SELECT epoch_ns(max(start_time)) AS ns FROM traces").to_pylist()
    spans = []
    for number in range(1, LARGE_SPANS + 1):
        call = {"gen_ai.tool.name": "search", "gen_ai.tool.call.arguments": json.dumps({"page": number})}
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "found " * 200, **call}
        is_root = number == 1
        start = latest["ns"] + number * 10**6
        ids = (LARGE_TRACE, f"{number:016x}", None if is_root else f"{1:016x}")
        times = (start, start + (LARGE_SPANS if is_root else 1) * 10**6)
        attributes = {"gen_ai.operation.name": "invoke_agent"} if is_root else tool
        spans.append(Span(*ids, "agent" if is_root else "search", *times, attributes, Resource(), Scope()))
    write_request(store.inbox, encode_spans(spans))


def add_runs(store: Store) -> None:
    goldens = [Golden(input=str(number), expected_tools=["look_up"]) for number in range(GOLDENS)]
    look_up = spanscore.tool(name="look_up")(lambda order: {"order": order, "status": "shipped"})
    for name, forgotten in (("before", 20), ("after", 4)):

        def answer(order: str, forgotten: int = forgotten) -> str:
            return look_up(order)["status"] if int(order) % forgotten else "I do not know."

        evaluate(spanscore.agent(answer), goldens, ["tool_correctness"], repeats=REPEATS, name=name, db=store)
    save_dataset("orders", goldens, db=store)


def requests_for(store: Store) -> dict[str, tuple[str, dict[str, str] | None]]:
    """By name, a path and the form to post to it, if any."""
    query = "FROM scores WHERE NOT passed AND run_id IS NULL AND trace_id IS NOT NULL LIMIT 1"
    [failed] = store.query(query).to_pylist()
    trace, metric = f"/traces/{failed['trace_id']}", failed["metric"]
    paths = {
        "overview": "/",
        "overview, last hour": "/?since=1h",
        "traces": "/traces",
        "traces, slowest": "/traces?sort=slowest",
        "traces that failed a metric": f"/traces?source=production&metric={metric}&outcome=failed",
        "traces by first faulty stage": f"/traces?source=production&stage={failed['stage']}",
        "traces that passed everything": "/traces?outcome=passed",
        "traces, a search that finds nothing": "/traces?q=zzqqzz",
        "a trace": trace,
        "a span": f"{trace}/spans/{failed['span_ids'][0]}",
        f"a trace of {LARGE_SPANS:,} spans": f"/traces/{LARGE_TRACE}",
        "one of its spans": f"/traces/{LARGE_TRACE}/spans/{4000:016x}",
        "conversations": "/conversations",
        "conversations that failed": "/conversations?outcome=failed",
        "a conversation": str(httpx.URL("/conversation", params={"id": failed["session_id"]})),
        "runs": "/runs",
        f"a run of {GOLDENS} goldens x {REPEATS}": "/runs/after",
        "two such runs compared": "/compare?baseline=before&run=after",
        "the labelling queue": f"/labels?metric={metric}",
        "a dataset": "/datasets/orders",
        "the SQL console": "/sql",
    }
    label = {"case_id": failed["trace_id"], "metric": metric, "passed": "false", "back": trace}
    posts = {"a query": ("/sql", {"recipe": "tokens-by-model"}), "saving a label": ("/labels", label)}
    return {name: (path, None) for name, path in paths.items()} | posts


def time_pages(client: httpx.Client, server: psutil.Process, store: Store, repeats: int) -> None:
    for name, (path, form) in requests_for(store).items():
        times, cpu_before = [], 0.0
        for repeat in range(repeats + 1):
            if repeat == 1:  # the first request loads templates and libraries
                times, cpu_before = [], sum(server.cpu_times()[:4])
            started = time.perf_counter()
            reply = client.post(path, data=form) if form else client.get(path)
            times.append(time.perf_counter() - started)
            if reply.is_error or 'role="alert"' in reply.text:
                sys.exit(f"{path} answered {reply.status_code}")
        cpu_ms = (sum(server.cpu_times()[:4]) - cpu_before) / repeats * 1000
        report(f"{name} (CPU {cpu_ms:.0f} ms)", statistics.median(times) * 1000, "ms", at_most=TARGET_MS)


def time_large_trace(url: str, chromium: str) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        started = time.perf_counter()
        page.goto(f"{url}/traces/{LARGE_TRACE}")
        report(f"{LARGE_SPANS:,} spans in Chromium: loading the page", (time.perf_counter() - started) * 1000, "ms")
        page.focus("[aria-selected=true]")
        started = time.perf_counter()
        page.keyboard.press("End")
        page.wait_for_selector(f"#span a[href$='{LARGE_SPANS:016x}.json']")
        report("  going to the last span and showing it", (time.perf_counter() - started) * 1000, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db", type=Path)
    parser.add_argument("--repeats", type=int, default=5, help="the figure is their median")
    options = parser.parse_args()
    Store(options.db).drain()
    with tempfile.TemporaryDirectory(dir=options.db.parent) as folder:
        store = Store(shutil.copy(options.db, folder), create=True)
        for add in (add_conversations, add_large_trace, add_runs):
            add(store)
        report("spans", store.query("SELECT count(*) AS n FROM spans")["n"][0].as_py())
        command = [SPANSCORE, "ui", "--db", store.path, "--port", "0", "--no-open"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
                with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                    time_pages(client, psutil.Process(server.pid), store, options.repeats)
                if chromium := shutil.which("chromium"):
                    time_large_trace(url, chromium)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
