"""Ingest through `spanscore serve`, timed until queryable, beside one-worker MLflow.

The spans have the attributes and sizes of those that the harness sends MLflow: 2 KB each, four to a trace, 512 to a
request. Making that text would cost the sender a core, so a pool of requests is made once and sent again with new ids
and times. The pool is several row groups long, so the database cannot compress one copy against another.
"""

import argparse
import http.client
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import grpc
import psutil
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from peers import add_peers_option, peer_python, report, run_harness
from spanscore_collector.otlp.encode import encode_spans
from spanscore_collector.receivers.refusal import RETRY_AFTER_SECONDS
from spanscore_collector.records import Resource, Scope, Span
from spanscore_collector.store import Store
from stand_ins import text

SPANSCORE = Path(sys.executable).with_name("spanscore")
POOL_REQUESTS = 64
SPANS_A_REQUEST, SPANS_A_TRACE = 512, 4
TRACES_PER_REQUEST = SPANS_A_REQUEST // SPANS_A_TRACE
SUMMARY = """
    SELECT model, count(*), avg(duration_ms), quantile_cont(duration_ms, 0.95), sum(input_tokens), sum(output_tokens)
    FROM llm_calls GROUP BY model
"""


def model_call(rng: random.Random) -> dict[str, str | int]:
    """As OpenInference records one: each text twice."""
    sent = [{"role": "system", "content": "You help the customers of a shop. Keep to the facts."}]
    sent.append({"role": "user", "content": text(rng, 300)})
    reply = {"role": "assistant", "content": text(rng, 215)}
    tokens = {"prompt": rng.randint(100, 2000), "completion": rng.randint(20, 400)}
    values = {"input": {"messages": sent}, "output": {"choices": [{"finish_reason": "stop", "message": reply}]}}
    return {
        "openinference.span.kind": "LLM",
        "llm.provider": "openai",
        "llm.model_name": "gpt-4o-mini",
        "llm.invocation_parameters": json.dumps({"temperature": 0.7, "max_tokens": 400}),
        **{f"{side}.mime_type": "application/json" for side in values},
        **{f"{side}.value": json.dumps(value) for side, value in values.items()},
        **{
            f"llm.{side}_messages.{number}.message.{field}": value
            for side, messages in (("input", sent), ("output", [reply]))
            for number, message in enumerate(messages)
            for field, value in message.items()
        },
        **{f"llm.token_count.{kind}": number for kind, number in {**tokens, "total": sum(tokens.values())}.items()},
    }


def pooled_request(rng: random.Random) -> bytes:
    """`Traffic.body` gives it its ids and moves it in time. A root comes last, as it ends last."""
    resource, scope = Resource({"service.name": "bench"}), Scope("openinference.instrumentation.openai")
    spans = []
    for number in range(SPANS_A_REQUEST):
        trace, place = divmod(number, SPANS_A_TRACE)
        parent, length = ("1" * 16, rng.randint(10**8, 10**9)) if place < SPANS_A_TRACE - 1 else (None, 10**9)
        times = trace * 10**6, trace * 10**6 + length
        spans.append(Span("1" * 32, "1" * 16, parent, "ChatCompletion", *times, model_call(rng), resource, scope))
    return encode_spans(spans)


class Traffic:
    """Numbered requests. With a `lag`, a trace's root comes that many requests after its other spans."""

    def __init__(self, requests: int, lag: int) -> None:
        rng = random.Random(2)
        self._pool = [pooled_request(rng) for _ in range(min(requests, POOL_REQUESTS))]
        self._start_ns = time.time_ns() - (60 * 1000 + requests * TRACES_PER_REQUEST) * 10**6
        self._lag = lag

    def ids(self, number: int) -> list[bytes]:
        rng = random.Random(f"traces {number}")
        return [rng.randbytes(16) for _ in range(TRACES_PER_REQUEST)]

    def body(self, number: int) -> bytes:
        request = TracesData.FromString(self._pool[number % len(self._pool)])
        of_children, of_roots = self.ids(number), self.ids(number - self._lag)
        own_ids = random.Random(f"spans {number}")
        for index, span in enumerate(request.resource_spans[0].scope_spans[0].spans):
            if span.parent_span_id:
                span.trace_id = trace_id = of_children[index // SPANS_A_TRACE]
                span.span_id, span.parent_span_id = own_ids.randbytes(8), trace_id[:7:-1]
                shift = self._start_ns + number * TRACES_PER_REQUEST * 10**6
            else:
                span.trace_id = trace_id = of_roots[index // SPANS_A_TRACE]
                span.span_id = trace_id[:7:-1]
                shift = self._start_ns + (number - self._lag) * TRACES_PER_REQUEST * 10**6
            span.start_time_unix_nano += shift
            span.end_time_unix_nano += shift
        return request.SerializeToString()


class Server:
    def __init__(self, process: psutil.Process, addresses: dict[str, str], protocol: str) -> None:
        self.process = process
        self.address = addresses["HTTP"]
        self._connect = (
            partial(_over_grpc, addresses["gRPC"]) if protocol == "grpc" else partial(_over_http, self.address)
        )

    def cpu_seconds(self) -> float:
        return sum(self._of_each_process(lambda process: sum(process.cpu_times()[:4])))

    def megabytes(self) -> float:
        return sum(self._of_each_process(lambda process: process.memory_info().rss)) / 1e6

    def _of_each_process(self, figure: Callable[[psutil.Process], float]) -> Iterator[float]:
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.Error):  # it has just ended
                yield figure(process)

    def health(self) -> dict[str, Any]:
        with urllib.request.urlopen(f"http://{self.address}/healthz") as response:
            return dict(json.load(response))

    def send(self, traffic: Traffic, numbers: Iterable[int], connections: int) -> None:
        """Returns once all of it is in the database."""
        remaining = iter(numbers)

        def send_on_one_connection() -> None:
            with self._connect() as try_to_send:
                for number in remaining:
                    body = traffic.body(number)
                    while not try_to_send(body):
                        time.sleep(RETRY_AFTER_SECONDS)

        with ThreadPoolExecutor(connections) as pool:
            for sender in [pool.submit(send_on_one_connection) for _ in range(connections)]:
                sender.result()
        while self.health()["waiting_spans"]:
            time.sleep(0.05)


@contextmanager
def _over_http(address: str) -> Iterator[Callable[[bytes], bool]]:
    """Gives a function that sends a request, and returns False if it was deferred."""

    def try_to_send(body: bytes) -> bool:
        connection.request("POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf"})
        response = connection.getresponse()
        reply = response.read()
        assert response.status == 503 or (response.status, reply) == (200, b""), reply
        return response.status == 200

    with closing(http.client.HTTPConnection(address)) as connection:
        yield try_to_send


@contextmanager
def _over_grpc(address: str) -> Iterator[Callable[[bytes], bool]]:
    def try_to_send(body: bytes) -> bool:
        call = export.future(body, timeout=60)
        if call.code() == grpc.StatusCode.UNAVAILABLE:
            return False
        assert call.result() == b"", call.result()
        return True

    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:  # its own connection
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        yield try_to_send


@contextmanager
def serving(db: Path, protocol: str) -> Iterator[Server]:
    started = time.perf_counter()
    command = [str(SPANSCORE), "serve", "--db", str(db), "--port", "0", "--grpc-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            addresses: dict[str, str] = {}
            while "HTTP" not in addresses:  # the last to be announced
                addresses.update(re.findall(r"OTLP/(\w+) on (?:http://)?(\S+)", next(process.stderr)))
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            server = Server(psutil.Process(process.pid), addresses, protocol)
            server.health()
            report("time to listen", time.perf_counter() - started, "s", at_most=1.5)
            yield server
        finally:
            process.terminate()
            process.wait()


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def measure_ingest(server: Server, store: Store, traffic: Traffic, options: argparse.Namespace) -> tuple[float, float]:
    """Spans a second, and CPU microseconds a span."""
    server.send(traffic, [0], 1)  # the harness gives its peers a warm-up too
    spans, peak = options.requests * SPANS_A_REQUEST, 0.0
    cpu_before, started = server.cpu_seconds(), time.perf_counter()
    with ThreadPoolExecutor(1) as background:
        sending = background.submit(server.send, traffic, range(1, options.requests + 1), options.connections)
        while not sending.done():
            peak = max(peak, server.megabytes())
            time.sleep(0.1)
        sending.result()
    assert len(store.spans(traffic.ids(options.requests - options.straddle)[-1].hex())) == SPANS_A_TRACE
    seconds, cpu = time.perf_counter() - started, server.cpu_seconds() - cpu_before
    assert store.query("SELECT count(*) AS n FROM spans").to_pylist() == [{"n": spans + SPANS_A_REQUEST}]

    report(f"ingest of {spans:,} spans, until queryable", spans / seconds, "spans/s")
    report("CPU of the server's process tree", cpu * 1e6 / spans, "us/span")
    report("peak memory of the process tree", peak, "MB", at_most=500)
    on_disk = sum(file.stat().st_size for file in store.path.parent.glob(f"{store.path.name}*") if file.is_file())
    report("on disk", on_disk / (spans + SPANS_A_REQUEST), "B/span", at_most=1200)
    return spans / seconds, cpu * 1e6 / spans


def measure_queries(store: Store, traffic: Traffic, requests: int) -> None:
    """Each time includes opening and closing the file."""
    rng = random.Random(3)
    trace_ids = [rng.choice(traffic.ids(rng.randrange(requests))).hex() for _ in range(9)]
    fetches = [timed(lambda trace_id=trace_id: store.spans(trace_id)[0]) for trace_id in trace_ids]
    report("fetch one trace (median of 9)", statistics.median(fetches) * 1000, "ms", at_most=100)
    summaries = [timed(lambda: store.query(SUMMARY)) for _ in range(5)]
    report("latency and tokens by model (median of 5)", statistics.median(summaries) * 1000, "ms", at_most=300)


def measure_sql_during_ingest(server: Server, store: Store, traffic: Traffic, options: argparse.Namespace) -> None:
    """Apart from the timed ingest, because `sql` stores spans too, with CPU time that is not the server's."""
    done = threading.Event()
    numbers = takewhile(lambda _: not done.is_set(), count(options.requests + 1))
    command = [str(SPANSCORE), "sql", "--db", str(store.path), SUMMARY]
    with ThreadPoolExecutor(1) as background:
        sending = background.submit(server.send, traffic, numbers, options.connections)
        try:
            times = []
            for _ in range(5):
                time.sleep(1)
                times.append(timed(lambda: subprocess.run(command, check=True, capture_output=True)))
        finally:
            done.set()
        sending.result()
    report("`spanscore sql` during full-speed ingest (slowest of 5)", max(times), "s", at_most=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=2_000_000)
    parser.add_argument("--protocol", choices=["http", "grpc"], default="http", help="ours; MLflow has only HTTP")
    parser.add_argument("--connections", type=int, default=1)
    parser.add_argument("--straddle", type=int, default=0, metavar="N", help="send each root N requests late")
    parser.add_argument("--keep", type=Path, metavar="DB", help="build the database here, and keep it")
    parser.add_argument("--peer-requests", type=int, default=20, help="how many MLflow gets")
    add_peers_option(parser)
    options = parser.parse_args()
    options.requests = -(-options.spans // SPANS_A_REQUEST)
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} already exists")

    traffic = Traffic(options.requests + 1, options.straddle)
    with tempfile.TemporaryDirectory() as folder:
        db = options.keep or Path(folder, "b.duckdb")
        with serving(db, options.protocol) as server:
            store = Store(db)
            rate, cpu = measure_ingest(server, store, traffic, options)
            measure_queries(store, traffic, options.requests)
            measure_sql_during_ingest(server, store, traffic, options)

    if options.peers:
        arguments = "mlflow.lean", options.peer_requests, options.connections
        peer = run_harness(peer_python("harness"), "ingest.py", *arguments)
        name = f"MLflow {peer['version']}, one worker"
        report(f"{name}: ingest of {peer['spans']:,} spans", peer["spans_per_s"], "spans/s")
        report(f"{name}: CPU", peer["cpu_us_per_span"], "us/span")
        report(f"{name}: peak memory", peer["peak_rss_mb"], "MB")
        report(f"{name}: on disk", peer["disk_bytes_per_span"], "B/span")
        report("our rate over MLflow's", rate / peer["spans_per_s"], "x", at_least=22)
        report("MLflow's CPU a span over ours", peer["cpu_us_per_span"] / cpu, "x", at_least=10)


if __name__ == "__main__":
    main()
