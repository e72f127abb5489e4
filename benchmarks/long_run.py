"""One agent run through `spanscore serve`, in which every model call carries the whole history and the root comes last.

Meanwhile a small trace is sent every second, and timed until a query finds it. The run is then scored, shown and
pruned. This needs nothing outside the repository.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from peers import report
from spanscore_collector.otlp.encode import encode_spans
from spanscore_collector.records import Resource, Scope, Span
from spanscore_collector.store import Store

SPANSCORE = [sys.executable, "-c", "from spanscore_console.cli import main; main()"]
RUN = "a" * 32
REQUEST_BYTES = 2 * 2**20
SENDER = Resource({"service.name": "coder"}), Scope("agent")


def agent_run(calls):
    """Each call adds about 600 bytes to the history: a request for a tool, and its result."""
    rng, began = random.Random(calls), time.time_ns() - calls * 10**9
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(3000)]

    def span(number, name, attributes):
        start = began + number * 4 * 10**8
        return Span(RUN, f"{number + 2:016x}", f"{1:016x}", name, start, start + 10**8, attributes, *SENDER)

    history = [json.dumps({"role": "user", "parts": [{"type": "text", "content": "Make the tests pass."}]})]
    for call in range(calls):
        arguments, result = {"path": f"src/{call}.py"}, " ".join(rng.choices(words, k=55))
        part = {"type": "tool_call", "id": f"c{call}", "name": "read_file", "arguments": arguments}
        part = part if call < calls - 1 else {"type": "text", "content": "The tests pass."}
        reply = json.dumps({"role": "assistant", "parts": [part]})
        chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
        chat |= {"gen_ai.input.messages": f"[{', '.join(history)}]", "gen_ai.output.messages": f"[{reply}]"}
        yield span(2 * call, "chat", chat)
        if call < calls - 1:
            tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read_file"}
            tool |= {"gen_ai.tool.call.id": f"c{call}", "gen_ai.tool.call.arguments": json.dumps(arguments)}
            yield span(2 * call + 1, "execute_tool read_file", tool | {"gen_ai.tool.call.result": result})
            told = {"type": "tool_call_response", "id": f"c{call}", "response": result}
            history += [reply, json.dumps({"role": "tool", "parts": [told]})]
    root = {"gen_ai.operation.name": "invoke_agent", "user.id": "runner"}
    yield Span(RUN, f"{1:016x}", None, "invoke_agent coder", began, time.time_ns(), root, *SENDER)


def requests(spans):
    body = b""
    for span in spans:
        body += encode_spans([span])
        if len(body) >= REQUEST_BYTES:
            yield body
            body = b""
    yield body


@contextmanager
def serving(db):
    command = [*SPANSCORE, "serve", "--db", db, "--port", "0", "--no-grpc"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[1] for line in process.stderr if (found := re.search(r"OTLP/HTTP on (\S+)", line)))
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield psutil.Process(process.pid), url
        finally:
            process.terminate()


def post(url, body):
    request = urllib.request.Request(f"{url}/v1/traces", body, {"Content-Type": "application/x-protobuf"})
    urllib.request.urlopen(request).close()
    return len(body)


def of_tree(server, measure):
    total = 0
    for process in [server, *server.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def count(store, condition):
    """Without draining, so that the server does all the work."""
    with store.read(drain=False) as con:
        return con.execute(f"SELECT count(*) FROM traces WHERE {condition}").fetchall()[0][0]


def delay_of_a_small_trace(store, url):
    trace_id, started = os.urandom(16).hex(), time.monotonic()
    post(url, encode_spans([Span(trace_id, f"{1:016x}", None, "ping", time.time_ns(), time.time_ns(), {}, *SENDER)]))
    while not count(store, f"trace_id = '{trace_id}'"):
        time.sleep(0.1)
    return time.monotonic() - started


def measure(db, calls):
    """Returns the server's CPU seconds for each megabyte."""
    with serving(db) as (server, url), ThreadPoolExecutor(2) as background:
        store, done, delays = Store(db), threading.Event(), []

        def cpu_seconds():
            return of_tree(server, lambda process: sum(process.cpu_times()[:4]))

        def peak_megabytes():
            peak = 0
            while not done.wait(0.05):
                peak = max(peak, of_tree(server, lambda process: process.memory_info().rss))
            return peak / 1e6

        delay_of_a_small_trace(store, url)
        time.sleep(3)  # the server is still loading its pages
        cpu, peak = -cpu_seconds(), background.submit(peak_megabytes)
        try:
            sending = background.submit(lambda: sum(post(url, body) for body in requests(agent_run(calls))))
            while not count(store, f"trace_id = '{RUN}' AND settled") and not (sending.done() and sending.exception()):
                delays.append(delay_of_a_small_trace(store, url))
                time.sleep(1)
        finally:
            done.set()
        cpu, megabytes = cpu + cpu_seconds(), sending.result() / 1e6
    assert count(store, f"llm_calls = {calls} AND tool_calls = {calls - 1} AND output = 'The tests pass.'") == 1
    report(f"{calls:,} calls, {megabytes:,.0f} MB: the server's CPU", cpu, "s")
    report("  its peak memory", peak.result(), "MB", at_most=600)
    report(f"  until another trace can be queried (slowest of {len(delays)})", max(delays), "s", at_most=2)
    report("  on disk", db.stat().st_size / 1e6, "MB")
    return cpu / megabytes


def run_commands(db):
    for arguments in ["score", "--metric", "loop_detection"], ["show", RUN], ["prune", "--user", "runner"]:
        process = subprocess.Popen([*SPANSCORE, *arguments, "--db", db], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        report(f"  `{arguments[0]}`, with {usage.ru_utime + usage.ru_stime:.1f} s of CPU", peak, "MB", at_most=600)
    assert count(Store(db), f"trace_id = '{RUN}'") == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[500, 2000], help="a run of each length")
    costs = []
    for calls in parser.parse_args().calls:
        with tempfile.TemporaryDirectory() as folder:
            costs.append(measure(db := Path(folder, "run.duckdb"), calls))
            run_commands(db)
    if len(costs) > 1:
        report("CPU a byte, the last run over the first", costs[-1] / costs[0], "x", at_most=1.3)


if __name__ == "__main__":
    main()
