import gzip
import itertools
import os
import random
import re
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import grpc
import httpx
import psutil
import pytest

from spanscore.inbox import waiting, write_request
from spanscore_collector.store import Store
from support.otlp import as_protobuf, chat_span, span, trace_id
from support.serving import self_signed, serve, wait_until

KILL_ROUNDS = int(os.environ.get("KILL_ROUNDS", "3"))


@pytest.fixture
def db(tmp_path):
    return tmp_path / "spans.duckdb"


def batch(number, size=50):
    return as_protobuf([chat_span(trace=number, id=n) for n in range(1, size + 1)])


def spans_by_trace(db):
    rows = Store(db).query("SELECT trace_id, count(*) AS n, count(DISTINCT span_id) AS ids FROM spans GROUP BY 1")
    assert rows["n"] == rows["ids"]
    return {int(row["trace_id"], 16): row["n"] for row in rows.to_pylist()}


def test_it_stores_unasked_survives_its_drain_process_and_drains_on_sigterm(db):
    with serve(db) as collector:
        assert collector.url.startswith("http://127.0.0.1:")
        assert collector.grpc_address.startswith("127.0.0.1:")
        # An exporter would take a redirect for success.
        assert {collector.post(batch(1), path).status_code for path in ("/traces/", "/healthz/")} == {404}
        collector.post(batch(1))
        wait_until(lambda: collector.health()["waiting_spans"] == 0)

        [drain_process] = psutil.Process(collector.process.pid).children()
        drain_process.kill()
        collector.post(batch(2))
        wait_until(lambda: collector.health()["waiting_spans"] == 0)

        collector.post(batch(3))
        assert collector.stop() == 0
        assert "Traceback" not in collector.stderr.read_text()
    assert waiting(Store(db).inbox) == []
    assert spans_by_trace(db) == {1: 50, 2: 50, 3: 50}


def test_a_stalled_store_gives_503_with_flat_memory_and_loses_nothing(db):
    Store(db, create=True).drain()
    filler = {"text": "word " * 100_000}
    with duckdb.connect(db) as outsider, serve(db, "--max-backlog", "2", "--token", "t0ken") as collector:
        collector.client.headers["authorization"] = "Bearer t0ken"  # with reading off, no pages load meanwhile
        statuses = [collector.post(as_protobuf([span("big", filler, trace=n)])).status_code for n in range(1, 8)]
        assert statuses == [200] * 5 + [503] * 2

        server = psutil.Process(collector.process.pid)
        before, refused = server.memory_info().rss, as_protobuf([span("big", filler, trace=99)])
        assert {collector.post(refused).status_code for _ in range(200)} == {503}
        assert server.memory_info().rss - before < len(refused) * 200 / 4
        wait_until(lambda: f"PID {os.getpid()}" in collector.stderr.read_text())

        [drain_process] = server.children()
        collector.process.kill()
        wait_until(lambda: not drain_process.is_running() or drain_process.status() == psutil.STATUS_ZOMBIE)
        with serve(db, "--no-grpc") as restarted:
            assert restarted.health()["waiting_spans"] == 5
            outsider.close()
            wait_until(lambda: restarted.health()["waiting_spans"] == 0)
    assert spans_by_trace(db) == dict.fromkeys(range(1, 6), 1)


def test_every_acknowledged_span_survives_kill_9_exactly_once(db):
    """Set KILL_ROUNDS for a longer run."""
    rng, numbers, acknowledged, unanswered = random.Random(9), itertools.count(1), set(), []

    def send(collector, resend):
        for number in itertools.chain(resend, numbers):
            try:
                if collector.post(batch(number)).status_code == 200:
                    acknowledged.add(number)
            except httpx.TransportError:
                unanswered.append(number)
                return
            time.sleep(0.03)

    for _ in range(KILL_ROUNDS):
        with ThreadPoolExecutor(2) as pool, serve(db, "--no-grpc") as collector:
            senders = [pool.submit(send, collector, unanswered[-2:]) for _ in range(2)]
            if rng.random() < 0.7:  # or the kill would mostly come before the drain process has started
                oldest, *_ = wait_until(lambda: waiting(collector.store.inbox))
                wait_until(lambda oldest=oldest: not oldest.exists())
            time.sleep(rng.uniform(0, 1))
            collector.kill()
            for sender in senders:
                sender.result()
    stored = spans_by_trace(db)
    assert acknowledged
    assert acknowledged <= stored.keys()
    assert set(stored.values()) == {50}


EMBEDDED_APP = """
import os, sys, spanscore

spanscore.init(db=sys.argv[1])

@spanscore.tool
def work(number):
    return number

for _ in range(7):
    if os.fork() == 0:
        break
for number in range(60):
    work(number)
    if number % 10 == 0:
        spanscore.flush()
spanscore.flush()
try:
    while os.wait():
        pass
except ChildProcessError:
    pass
"""


def test_eight_embedded_processes_and_a_collector_share_a_database(db):
    with serve(db) as collector, subprocess.Popen([sys.executable, "-c", EMBEDDED_APP, db]) as apps:
        sent = 0
        while apps.poll() is None:
            sent += 1
            assert collector.post(batch(sent, size=2)).status_code == 200
            assert collector.store.query("SELECT count(*) AS n FROM spans")["n"][0].as_py() >= 2 * sent
        assert (apps.returncode, collector.stop()) == (0, 0)
    assert sum(spans_by_trace(db).values()) == 8 * 60 + 2 * sent


def test_tls_tokens_redaction_and_retention(db, tmp_path):
    certificate, key = self_signed(tmp_path)
    config = tmp_path / "other.toml"
    config.write_text("[redact]\npatterns = ['ACCT-[0-9]+']")
    options = ["--tls-cert", certificate, "--tls-key", key, "--token", "t0ken"]
    options += ["--redact", "email", "--config", config, "--retention", "1d"]
    now = time.time_ns()
    write_request(Store(db, create=True).inbox, as_protobuf([span(trace=9, start_ns=now - 2 * 86400 * 10**9)]))
    with serve(db, *options) as collector:
        trust = ssl.create_default_context(cafile=certificate)
        headers = {
            "authorization": "Bearer t0ken",
            "content-type": "application/x-protobuf",
            "content-encoding": "gzip",
        }
        body = gzip.compress(as_protobuf([span("for jo@example.com, ACCT-7", start_ns=now)]))
        assert httpx.post(f"{collector.url}/v1/traces", content=body, headers=headers, verify=trust).status_code == 200
        with grpc.secure_channel(collector.grpc_address, grpc.ssl_channel_credentials(certificate.read_bytes())) as tls:
            export = tls.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
            export(as_protobuf([span(trace=2, start_ns=now)]), metadata=[("authorization", "Bearer t0ken")], timeout=60)
        wait_until(lambda: spans_by_trace(db) == {1: 1, 2: 1})
    [masked] = Store(db).spans(trace_id(1))
    assert re.fullmatch(r"for \[email:\w+], \[redacted:\w+]", masked.name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "must have a token"),
        (["--host", "", "--read-token", "r"], "must have a token"),
        (["--token", "same", "--read-token", "same"], "must differ"),
        (["--token", ""], "printable ASCII"),
        (["--tls-cert", __file__], "go together"),
        (["--tls-cert", __file__, "--tls-key", __file__], "PEM certificate"),
        (["--retention", "2027-01-01"], "takes an age"),
        (["--retention", "0d"], "takes an age"),
    ],
)
def test_unsafe_or_mistaken_options_are_refused_before_anything_is_made(cli, tmp_path, options, message):
    assert message in cli("serve", "--port", 0, "--grpc-port", 0, *options, code=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("taken", "free"), [("--port", "--grpc-port"), ("--grpc-port", "--port")])
def test_a_port_in_use_is_a_clear_error(cli, tmp_path, taken, free):
    with socket.create_server(("127.0.0.1", 0)) as other:
        message = cli("serve", taken, other.getsockname()[1], free, 0, code=2).stderr
    assert "already in use" in message
    assert f"choose another {taken} " in message
    assert list(tmp_path.iterdir()) == []


def test_a_database_from_a_newer_version_is_refused_untouched(cli, db):
    with Store(db, create=True).write() as con:
        con.execute("INSERT INTO spanscore_migrations VALUES (9999, 'future', now())")
    before = db.read_bytes()
    assert "newer spanscore" in cli("serve", "--db", db, "--port", 0, "--grpc-port", 0, code=2).stderr
    assert db.read_bytes() == before
