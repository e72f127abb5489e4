"""A collector that is down, overloaded or hanging costs no span."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
import pytest

import spanscore
from spanscore import guard, inbox
from spanscore.export import backlog, outbox
from support.tracing import read_spans, wait_until


@spanscore.tool
def work(number, text=""):
    return number


class Collector:
    """Its `state` is "up", "busy", "refusing" or "hanging". After `stop()`, `start()` takes the same port."""

    def __init__(self, protocol):
        self.protocol, self.port, self.state, self.requests = protocol, 0, "up", []
        self.released, self.delay = threading.Event(), 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def take(self, request):
        state = self.state
        if state == "hanging":
            self.released.wait(60)
        if state == "up":
            time.sleep(self.delay)
            self.requests.append(request)
        return state

    def start(self):
        self._start_grpc() if self.protocol == "grpc" else self._start_http()

    def _start_http(self):
        take = self.take

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                state = take(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response_only({"up": 200, "refusing": 400}.get(state, 503))
                self.send_header("Retry-After", "0")
                self.send_header("Content-Length", "0")
                self.end_headers()

        server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.port, self.stop = server.server_port, lambda: (server.shutdown(), server.server_close())

    def _start_grpc(self):
        def export(request, context):
            if (state := self.take(request)) != "up":
                context.abort(grpc.StatusCode["INVALID_ARGUMENT" if state == "refusing" else "UNAVAILABLE"], state)
            return b""

        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
        server = grpc.server(ThreadPoolExecutor(2), [service])
        self.port, self.stop = server.add_insecure_port(f"127.0.0.1:{self.port}"), lambda: server.stop(0).wait()
        server.start()

    def numbers(self):
        """In the order of their arrival."""
        return [span.json("gen_ai.tool.call.result") for request in self.requests for span in read_spans(request)]

    def init(self, **options):
        spanscore.init(endpoint=self.url, protocol=self.protocol, **options)


@pytest.fixture
def collector(request, tracing, monkeypatch):
    monkeypatch.setattr(backlog, "HURRY_SECONDS", 0.01)
    monkeypatch.setattr(guard, "_warned", set())
    started = Collector(getattr(request, "param", "http/protobuf"))
    yield started
    started.released.set()
    spanscore.shutdown(0)
    started.stop()


both_protocols = pytest.mark.parametrize("collector", ["http/protobuf", "grpc"], indirect=True)


def kept_files():
    return [file for folder in Path(os.environ["SPANSCORE_BACKLOG_DIR"]).glob("*") for file in inbox.waiting(folder)]


@both_protocols
def test_the_spans_of_a_ten_minute_outage_arrive_once_and_in_order(collector, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.7")
    monkeypatch.setattr(backlog, "LONGEST_PAUSE_SECONDS", 0.1)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    collector.stop()
    collector.init()
    spans = 600 * 15
    for number in range(spans):
        work(number, "password=hunter2hunter2" if number == 7 else "word " * 100)
    assert not spanscore.flush()
    assert spanscore.stats() == outbox.Stats(queued=spans)
    assert not any(b"hunter2" in file.read_bytes() for file in kept_files())
    collector.start()
    wait_until(lambda: spanscore.stats() == outbox.Stats(exported=spans))  # with no flush and no new span
    assert list(dict.fromkeys(collector.numbers())) == list(range(spans))
    assert (kept_files(), ["keeping spans" in record.message for record in caplog.records]) == ([], [True])


@both_protocols
def test_a_flush_tries_at_once_and_a_refusal_does_not_block_the_rest(collector):
    collector.init()
    for number, state, stats in [(1, "busy", (0, 1, 0)), (2, "refusing", (0, 0, 2)), (3, "busy", (0, 1, 2))]:
        collector.state = state
        work(number)
        assert (spanscore.flush(), spanscore.stats()) == (False, outbox.Stats(*stats))
    collector.state = "up"
    assert (spanscore.flush(), collector.numbers()) == (True, [3])


def test_a_burst_at_a_collector_that_hangs_goes_to_disk(collector, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_QUEUED_BYTES", 300_000)
    collector.state = "hanging"
    collector.init()
    work(0)
    assert not spanscore.flush(0.05)
    for number in range(1, 100):
        work(number, "word " * 20_000)
    assert sum(file.stat().st_size for file in kept_files()) > 9_000_000
    collector.state = "up"
    collector.released.set()
    assert (spanscore.flush(), sorted(collector.numbers())) == (True, list(range(100)))


@pytest.mark.parametrize("obstacle", ["no disk", "an open folder", "the cap"])
def test_without_the_disk_spans_wait_in_memory_up_to_a_limit(collector, monkeypatch, caplog, obstacle):
    monkeypatch.setattr(backlog, "MAX_BYTES_IN_MEMORY", 35_000)
    if obstacle == "no disk":
        Path(os.environ["SPANSCORE_BACKLOG_DIR"]).touch()
    elif obstacle == "an open folder":
        folder = spanscore.settings.destination(None, collector.url, None).backlog_folder()
        inbox.write_request(folder, b"planted")
        folder.chmod(0o777)
    collector.state = "busy"
    collector.init(inbox_cap=1000 if obstacle == "the cap" else 10**9)
    for number in range(5):
        work(number, "word " * 2000)
        assert not spanscore.flush()
    collector.state = "up"
    assert (spanscore.flush(), collector.numbers()) == (False, [0, 1, 2])
    assert (spanscore.stats(), caplog.text.count("no more can wait")) == (outbox.Stats(exported=3, dropped=2), 1)


def test_spans_are_given_up_after_a_day(collector, monkeypatch):
    collector.state = "busy"
    collector.init()
    work(1)
    assert not spanscore.flush()
    monkeypatch.setattr(backlog, "KEEP_SECONDS", 0)
    assert (spanscore.flush(), spanscore.stats(), kept_files()) == (False, outbox.Stats(dropped=1), [])


@pytest.mark.parametrize(("ending", "code"), [("pass", 0), ("signal.raise_signal(15)", -signal.SIGTERM)])
def test_what_a_process_leaves_is_sent_by_the_next_with_the_same_headers(collector, monkeypatch, ending, code):
    script = f"""if True:
        import signal, spanscore, spanscore.export.outbox, spanscore.termination
        spanscore.export.outbox.STALL_SECONDS = spanscore.termination.SIGNAL_WAIT_SECONDS = 0.1
        spanscore.init(endpoint={collector.url!r})
        work = spanscore.tool(lambda number: number)
        work(1), spanscore.flush(0.5), work(2)
        {ending}
    """
    collector.state = "hanging"
    assert subprocess.run([sys.executable, "-c", script]).returncode == code
    collector.state = "up"
    for headers, number, expected in [("tenant=other", 3, [3]), ("", 4, [1, 2, 3, 4])]:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", headers)
        collector.init()
        work(number)
        assert (spanscore.flush(), sorted(collector.numbers())) == (True, expected)
    assert kept_files() == []


def leave_behind(collector, count):
    """As a process does that ends during an outage. Each request holds one span."""
    collector.init()
    for number in range(count):
        work(number)
        spanscore.flush()
    spanscore.shutdown()
    for request in collector.requests:
        inbox.write_request(spanscore.settings.destination(None, collector.url, None).backlog_folder(), request)
    collector.requests.clear()


@pytest.mark.parametrize("limit", [30, 0.1])
def test_a_short_run_sends_its_own_spans_first_and_stays_a_while_for_the_leftovers(collector, monkeypatch, limit):
    leave_behind(collector, 30)
    monkeypatch.setattr(backlog, "TURN_SECONDS", 0.01)
    monkeypatch.setattr(outbox, "CATCH_UP_SECONDS", limit)
    collector.delay = 0.02
    collector.init()
    for number in (100, 101):
        work(number)
        assert spanscore.flush()
    spanscore.shutdown()
    assert collector.numbers().index(101) < 10
    assert bool(kept_files()) == (limit < 1)
    collector.delay = 0
    collector.init()
    work(102)
    wait_until(lambda: {*collector.numbers()} == {*range(30), 100, 101, 102})


@pytest.mark.parametrize("state", ["busy", "hanging"])
def test_leftovers_do_not_hold_up_the_exit_while_the_collector_is_down(collector, monkeypatch, state):
    leave_behind(collector, 3)
    monkeypatch.setattr(outbox, "STALL_SECONDS", 0.1)
    collector.state = state
    collector.init()
    work(3)
    started = time.monotonic()
    spanscore.shutdown()
    assert (time.monotonic() - started < 3, len(kept_files())) == (True, 4)


def test_a_daily_job_sends_what_it_left_more_than_a_day_ago(collector, monkeypatch):
    leave_behind(collector, 3)
    monkeypatch.setattr(backlog, "KEEP_SECONDS", 0)
    collector.init()
    work(3)
    spanscore.shutdown()
    assert sorted(collector.numbers()) == [0, 1, 2, 3]
