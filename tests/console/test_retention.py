"""Pruning by age and by size, whatever the senders' clocks say and however full the disk is."""

import os
import random
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from spanscore.inbox import waiting
from spanscore_collector import Store
from spanscore_collector.store.access import replacement
from support.otlp import START_NS, as_protobuf, chat_span, log, span
from support.serving import SPANSCORE, serve, wait_until
from support.stores import agent_trace, rows, send

SECOND_NS = 10**9
DAY_NS = 86_400 * SECOND_NS


def bulky(trace, megabytes=1):
    """A trace that does not compress, and is the older the lower its number."""
    rng = random.Random(trace)
    texts = [{"text": rng.randbytes(10_000).hex()} for _ in range(int(100 * megabytes))]
    start_ns = START_NS + trace * DAY_NS
    return [span("work", text, trace=trace, id=n, start_ns=start_ns) for n, text in enumerate(texts, 1)]


def kept(store):
    return [int(trace_id, 16) for (trace_id,) in rows(store, "SELECT trace_id FROM traces ORDER BY ALL")]


def test_impossible_times_decide_neither_age_nor_duration(cli):
    store, now = Store(create=True), time.time_ns()
    lies = {
        1: (0, now),
        2: (now // 10**6, now // 10**6 + 5),
        3: (now, now + 2000 * DAY_NS),
        4: (now - 400 * DAY_NS,) * 2,
    }
    for trace, (start_ns, end_ns) in lies.items():
        child = chat_span(trace=trace, id=2, parent=1, start_ns=start_ns, end_ns=end_ns)
        send(store, [span(trace=trace, start_ns=now - SECOND_NS, ms=1000), child])
    send(store, [chat_span(trace=5, start_ns=now + 2000 * DAY_NS), chat_span(trace=6, start_ns=5 * SECOND_NS)])
    send(store, [log("loose", trace=None, id=None, time_ns=ns) for ns in (1, now + 2000 * DAY_NS)])
    assert rows(store, "SELECT round(duration_ms) FROM traces ORDER BY trace_id") == [(1000,)] * 4 + [(10,)] * 2
    assert rows(store, "SELECT bool_and(abs(epoch(now() - start_time)) < 600) FROM traces") == [(True,)]
    assert store.spans(f"{1:032x}")[0].start_ns == 0
    assert "Erased 0 traces (0 spans)." in cli("prune", "--older-than", "30d").stdout
    erased = cli("prune", "--before", datetime.now(UTC).isoformat()).stdout
    assert "Erased 6 traces (10 spans) and 2 log records" in erased


@pytest.mark.parametrize("command", [("prune", "--older-than"), ("serve", "--retention")])
def test_a_bare_m_erases_nothing(cli, command):
    assert "write 6min or 6mo" in cli(*command, "6m", code=2).stderr


def test_months_and_minutes_are_told_apart(cli):
    send(Store(create=True), agent_trace(start_ns=time.time_ns() - 100 * DAY_NS))
    for age, count in ("4mo", 0), ("1y", 0), ("3mo", 1), ("6min", 1):
        assert f"Would erase {count} " in cli("prune", "--older-than", age, "--dry-run").stdout


@pytest.mark.parametrize("size", ["500", "1,500MB", "20 parsecs", "1kB", "-5GB", "1.2.3GB"])
def test_a_doubtful_size_erases_nothing(cli, size):
    assert "such as 500MB" in cli("prune", f"--max-size={size}", code=2).stderr


def test_named_runs_and_labelled_traces_outlive_their_age(cli, monkeypatch):
    store = Store(create=True)
    send(store, [*agent_trace(1), *agent_trace(2), *agent_trace(3, session="talk")])
    with store.write() as con:
        con.execute(
            "INSERT INTO label_rows (case_id, metric, labeller, chosen, labelled_at, case_digest, trace_id, session_id)"
            f" VALUES ('', '', '', '', now(), '', '{1:032x}', NULL), ('', '', '', '', now(), '', NULL, 'talk')"
        )
    monkeypatch.syspath_prepend(Path.cwd())
    Path("retention_app.py").write_text("def answer(question):\n    return question\n")
    Path("goldens.jsonl").write_text('{"input": "Hi", "expected_output": "Hi"}\n')
    for name in ["--name", "main"], []:
        cli("run", "retention_app:answer", "--goldens", "goldens.jsonl", "--metric", "exact_match", *name)
    now = datetime.now(UTC).isoformat()
    said = cli("prune", "--before", now).stdout
    assert "Erased 2 traces" in said
    assert "3 old traces stay" in said
    cli("gate", "main", "--min-pass-rate", "1")
    assert rows(store, "SELECT count(*) FROM labels") == [(2,)]
    assert "Erased 3 traces" in cli("prune", "--before", now, "--include-kept").stdout


def test_a_size_limit_erases_the_oldest_and_no_more_than_it_must(cli):
    store = Store(create=True)
    for trace in range(1, 13):
        send(store, bulky(trace))
    assert "Erased 0 traces" in cli("prune", "--max-size", "1GB").stdout
    cli("prune", "--max-size", "10MB")
    assert 6e6 < store.path.stat().st_size <= 9e6
    assert (left := kept(store)) == list(range(left[0], 13))


def test_the_server_keeps_to_its_limits_and_logs_what_it_erases(tmp_path):
    store = Store(create=True)
    send(store, agent_trace(99, start_ns=START_NS - 1500 * DAY_NS))
    for trace in range(1, 9):
        send(store, bulky(trace))
    age = f"{(time.time_ns() - START_NS) // DAY_NS + 1}d"
    with serve(store.path, "--no-grpc", "--retention", age, "--max-size", "7MB") as collector:
        wait_until(lambda: "--max-size erased" in collector.stderr.read_text())
        assert "--retention erased 1 traces (4 spans)" in collector.stderr.read_text()
    assert store.path.stat().st_size < 7e6
    assert kept(store)[-1] == 8


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 30 MB. It is mounted in a namespace of its own, and reached through that process's root."""
    folder = tmp_path / "disk"
    folder.mkdir()
    script = 'mount -t tmpfs -o size=30m,mode=700 tmpfs "$0" && echo && exec cat'
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    command = ["unshare", "-Urm", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine allows no user namespace")
        yield SmallDisk(folder, holder.pid)


class SmallDisk:
    def __init__(self, folder, pid):
        self.db, self.outside = folder / "spans.duckdb", Path(f"/proc/{pid}/root{folder}")
        self.spanscore = ["nsenter", "-t", str(pid), "-U", "-m", "--preserve-credentials", *SPANSCORE]

    def run(self, *arguments, code=0):
        done = subprocess.run([*self.spanscore, *arguments, "--db", self.db], capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    def fill(self):
        with pytest.raises(OSError, match="No space"), (self.outside / "filler").open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))


def test_prune_gets_out_of_a_disk_with_no_byte_free(small_disk):
    store = Store(create=True)
    for trace in range(1, 9):
        send(store, bulky(trace))
    store.drain()
    inbox = small_disk.outside / "spans.duckdb.inbox"
    inbox.mkdir(mode=0o700)
    (small_disk.outside / "spans.duckdb").write_bytes(store.path.read_bytes())
    for trace in 1, 20:
        request = send(store, [span("late", trace=trace, id=999, start_ns=START_NS + trace * DAY_NS)])
        (inbox / request.name).write_bytes(request.read_bytes())
    small_disk.fill()
    assert "spanscore prune" in small_disk.run("sql", "SELECT 1", code=2)
    cutoff = datetime.fromtimestamp((START_NS + 6.5 * DAY_NS) / 1e9, UTC).isoformat()
    small_disk.run("prune", "--before", cutoff)
    assert waiting(inbox) == []
    assert small_disk.run("sql", "--format", "csv", "SELECT sum(span_count) n FROM traces").split() == ["n", "201"]


def test_senders_are_turned_away_while_there_is_room_to_prune(small_disk, monkeypatch):
    monkeypatch.setattr("support.serving.SPANSCORE", small_disk.spanscore)
    with serve(small_disk.db, "--no-grpc") as collector:
        trace, inbox = 0, small_disk.outside / "spans.duckdb.inbox"
        # A checkpoint can give room back just after a refusal.
        while (sent := collector.post(as_protobuf(bulky(trace := trace + 1))).status_code) == 200 or (
            collector.health()["status"] != "full"
        ):
            wait_until(lambda: not waiting(inbox) or "stay in the inbox" in collector.stderr.read_text())
            assert not waiting(inbox), collector.stderr.read_text()
        assert sent == 503
        assert "spanscore prune" in collector.stderr.read_text()
        assert os.statvfs(small_disk.outside).f_bavail * 4096 > 8e6
        small_disk.run("prune", "--max-size", "6MB")
        assert collector.post(as_protobuf(bulky(trace))).status_code == 200


def test_a_prune_that_is_killed_while_it_swaps_the_files_is_finished_by_the_next_command(cli, monkeypatch):
    store = Store(create=True)
    send(store, [*agent_trace(1), *agent_trace(2, start_ns=time.time_ns())])
    script = (
        "import os, pathlib; from spanscore_console.cli import main; link = pathlib.Path.symlink_to; "
        "pathlib.Path.symlink_to = lambda *args: (link(*args), os._exit(9)); main()"
    )
    store.drain()
    assert subprocess.run([sys.executable, "-c", script, "prune", "--older-than", "1h"]).returncode == 9
    assert replacement.is_pending(store.path)
    assert kept(store) == [2]
    assert not replacement.is_pending(store.path)
