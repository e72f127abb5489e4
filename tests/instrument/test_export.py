import errno
import gzip
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import spanscore
from spanscore import guard, inbox
from spanscore.errors import SpanscoreError
from spanscore.export import embedded, encoding, outbox
from spanscore.export.decoding import readable_spans
from spanscore.paths import inbox_path
from spanscore_collector.store import Store
from support.tracing import read_spans, wait_until


@spanscore.tool
def work(text=""):
    return "done"


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.answering.wait(60)
        self.server.posts.append((self.path, self.headers, body))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Retry-After", "0")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def collector(tracing):
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.posts, server.statuses, server.answering = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.answering.set()
        spanscore.shutdown()
        server.shutdown()


def stored_spans(db):
    return Store(db).query("SELECT count(*) FROM spans")[0][0].as_py()


def test_our_encoding_and_decoding_agree_with_the_stock_encoder(tracing):
    stock = InMemorySpanExporter()
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(stock))
    attributes = {"s": "é", "i": -1, "f": 0.5, "b": False, "y": b"\xff", "l": [1, 2], "m": {"a": ["x"]}, "e": ""}
    tracer = trace.get_tracer("other", "1.0")
    with tracer.start_as_current_span("all", kind=trace.SpanKind.SERVER, attributes=attributes) as span:
        span.add_event("event", attributes)
        span.set_status(trace.StatusCode.ERROR, "why")
        work()
    expected = read_spans(encode_spans(stock.get_finished_spans()).SerializeToString())
    decoded = [span for request in tracing.requests() for span in readable_spans(request)]
    assert read_spans(encode_spans(decoded).SerializeToString()) == expected
    for span in expected:
        span.raw.flags |= 3  # sampled, and a random trace id: the stock encoder leaves both out
        if not span.raw.status.code:
            span.raw.ClearField("status")
    assert tracing.spans() == expected


texts = st.text(max_size=5) | st.sampled_from([*range(110, 130), *range(16_365, 16_386), 2**21]).map("x".__mul__)


@given(
    texts, st.dictionaries(texts, texts | st.integers(-(2**63), 2**63 - 1) | st.booleans() | st.floats(), max_size=4)
)
def test_the_bytes_that_we_frame_are_the_protobuf_librarys(name, attributes):
    ids = trace.SpanContext(2**127 + 1, 7, is_remote=True)
    span = ReadableSpan(name, ids, ids, Resource({"a": 1}), start_time=1, end_time=2**63)
    encoded = encoding.encode_span(span, attributes, "a=b")
    assert ScopeSpans.FromString(encoded).SerializeToString() == encoded
    origin = tuple(part.SerializeToString() for part in encoding.origin_messages(span.resource, {"a": 1}, None))
    first, second = read_spans(encoding.build_request([(origin, encoded)] * 2))
    assert repr((first.name, first.attributes, second.resource)) == repr((name, attributes, {"a": 1}))


def test_inbox_files_are_whole_private_and_in_order(tmp_path):
    folder = tmp_path / "new" / "inbox"
    written = [inbox.write_request(folder, b"12"), inbox.write_request(folder, b"3", signal="logs", durable=True)]
    (folder / "other.pb").write_bytes(b"not a request")
    assert (inbox.waiting(folder), inbox.backlog_bytes(folder)) == (written, 3)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *written)] == [0o700, 0o600, 0o600]
    assert inbox.waiting(tmp_path / "missing") == []


def test_spans_are_written_without_a_flush(tracing, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
    tracing.init()
    work()
    wait_until(lambda: spanscore.stats().exported)
    assert len(inbox.waiting(inbox_path(tracing.db))) == 1


def test_an_unpaced_burst_loses_nothing(tracing):
    for _ in range(20_000):
        work()
    assert spanscore.flush(120)
    assert spanscore.stats() == outbox.Stats(exported=20_000)


def test_a_burst_larger_than_the_queue_goes_to_the_inbox_masked(tracing, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_QUEUED_BYTES", 50_000)  # too little to wake the export thread
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
    tracing.init()
    for _ in range(100):
        work("word " * 2000 + "password=hunter2hunter2")
    assert spanscore.stats().queued <= 5
    assert len(tracing.spans()) == 100
    assert b"hunter2" not in b"".join(tracing.requests())


def test_the_inbox_leaves_room_for_pruning(tracing, monkeypatch, caplog):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(total=10**9, free=10**6))
    work()
    assert not spanscore.flush()
    assert "spanscore prune" in caplog.text


def test_an_unattended_app_writes_several_times_the_cap_and_keeps_every_span(tracing, monkeypatch):
    monkeypatch.setattr(embedded, "_WAIT_AT_CAP_SECONDS", 120)
    tracing.init(inbox_cap=300_000)
    for _ in range(2):
        for _ in range(50):
            work("word " * 2000)
        assert spanscore.flush(240)
        assert inbox.backlog_bytes(inbox_path(tracing.db)) <= 300_000
    assert stored_spans(tracing.db) == 100


def test_a_quiet_inbox_is_drained_once_it_is_old(tracing, monkeypatch):
    monkeypatch.setattr(embedded, "DRAIN_SECONDS", 0)
    work()
    assert spanscore.flush()
    wait_until(lambda: not inbox.waiting(inbox_path(tracing.db)))
    assert stored_spans(tracing.db) == 1


def test_a_frozen_application_is_not_started_again_to_drain(tracing, monkeypatch, caplog):
    monkeypatch.setattr("sys.frozen", True, raising=False)
    monkeypatch.setattr(guard, "_warned", set())
    monkeypatch.setattr(embedded, "DRAIN_BYTES", 1)
    work()
    assert len(tracing.spans()) == 1
    assert "frozen application" in caplog.text


def test_an_inbox_that_cannot_be_drained_stops_at_its_cap(tracing, caplog):
    tracing.db.write_text("not a database")
    tracing.init(inbox_cap=50_000)
    results = []
    for _ in range(8):
        work("word " * 2000)
        results.append(spanscore.flush(120))
    assert results == [True] * 4 + [False] * 4
    assert spanscore.stats() == outbox.Stats(exported=4, dropped=4)
    assert caplog.text.count("at its cap of 50,000 bytes") == 1


def test_a_full_disk_is_counted_logged_once_and_recovered_from(tracing, monkeypatch, caplog):
    def no_space(*args):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.rename", no_space)
        for _ in range(3):
            assert work() == "done"
            assert not spanscore.flush()
    assert list(inbox_path(tracing.db).iterdir()) == []
    work()
    assert (len(tracing.spans()), spanscore.stats().dropped) == (1, 3)
    assert ["No space left" in record.message for record in caplog.records] == [True]


def test_http_export_honours_the_otel_variables_and_retries(collector, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    collector.statuses.append(503)
    spanscore.init(version="2.0")
    work()
    assert spanscore.flush()
    _, (path, headers, body) = collector.posts
    (span,) = read_spans(gzip.decompress(body))
    assert (path, headers["x-team"]) == ("/v1/traces", "blue")
    assert (span.resource["service.name"], span.resource["service.version"]) == ("shop", "2.0")
    assert (list(tmp_path.iterdir()), caplog.records) == ([], [])


@pytest.mark.parametrize("path", ["", "/", "/v1/traces"])
def test_an_endpoint_may_be_given_with_or_without_its_path(collector, path):
    spanscore.init(endpoint=collector.url + path)
    work()
    assert spanscore.flush()
    assert collector.posts[0][0] == "/v1/traces"


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
@pytest.mark.parametrize(
    "private_steps",
    [{}, {"_client": SimpleNamespace(export=lambda request: None)}],
    ids=["gone", "changed"],
)
def test_no_span_is_lost_to_a_release_of_the_exporter_with_other_private_steps(
    tracing, monkeypatch, protocol, private_steps
):
    exporter = type("Later", (InMemorySpanExporter,), private_steps)()
    module = f"opentelemetry.exporter.otlp.proto.{protocol[:4]}.trace_exporter"
    monkeypatch.setattr(f"{module}.OTLPSpanExporter", lambda endpoint: exporter)
    spanscore.init(endpoint="http://127.0.0.1:1", protocol=protocol)
    for _ in range(2):
        work()
        assert spanscore.flush()
    assert [span.name for span in exporter.get_finished_spans()] == ["execute_tool work"] * 2


def test_grpc_export(tracing, monkeypatch):
    monkeypatch.delattr("spanscore.export.otlp.readable_spans")  # the installed release must not need the slow way
    requests = []
    export = grpc.unary_unary_rpc_method_handler(lambda request, context: requests.append(request) or b"")
    service = grpc.method_handlers_generic_handler(
        "opentelemetry.proto.collector.trace.v1.TraceService", {"Export": export}
    )
    server = grpc.server(ThreadPoolExecutor(1), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    spanscore.init(endpoint=f"http://127.0.0.1:{port}", protocol="grpc")
    work()
    assert spanscore.shutdown(60)
    server.stop(0).wait()
    assert [span.name for span in read_spans(*requests)] == ["execute_tool work"]


@pytest.mark.parametrize("status", [401, 308])
def test_a_collector_that_refuses_or_redirects_is_reported_once(collector, caplog, status):
    collector.statuses += [status, status]
    spanscore.init(endpoint=collector.url)
    results = []
    for _ in range(3):
        work()
        results.append(spanscore.flush())
    assert results == [False, False, True]
    assert [str(status) in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize("setting", ["OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none"])
def test_the_environment_can_switch_tracing_off(tracing, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    spanscore.init()
    assert work() == "done"
    assert tracing.spans() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"db": "a", "endpoint": "http://127.0.0.1:1"}, "either db or endpoint"),
        ({"db": "."}, "is a folder"),
        ({"endpoint": "127.0.0.1:1"}, "must start with http"),
        ({"endpoint": "http://127.0.0.1:1", "protocol": "http/json"}, "one of http/protobuf, grpc"),
        ({"capture_content": "false"}, "True or False"),
        ({"sample_by": "user"}, "one of trace, session"),
        ({"inbox_cap": 0}, "positive"),
    ],
)
def test_bad_settings_are_refused_and_leave_tracing_as_it_was(tracing, options, message):
    with pytest.raises(SpanscoreError, match=message):
        spanscore.init(**options)
    work()
    assert len(tracing.spans()) == 1
