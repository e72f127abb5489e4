import os
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from filelock import FileLock

from spanscore.inbox import waiting
from spanscore_collector import Store, StoreBusy, StoreError
from spanscore_collector.store import __main__ as background
from spanscore_collector.store import schema, tables
from spanscore_collector.store.access import database, lock_queue
from spanscore_collector.store.ingest import drain, drain_sign
from support.otlp import span
from support.stores import agent_trace, outside_client, rows, send


@pytest.fixture
def store():
    store = Store(create=True)
    store.drain()
    return store


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def tickets(store):
    return len(list((store.inbox / "turns").iterdir()))


def test_a_missing_store_is_an_error_and_is_not_created(cli):
    assert "no store at" in cli("sql", "select 1", code=2).stderr
    assert list(Path().iterdir()) == []


def test_an_inbox_alone_or_a_database_alone_is_a_store():
    send(Store("it's.duckdb", create=True), agent_trace())
    assert rows(Store("it's.duckdb"), "SELECT count(*) FROM spans") == [(4,)]
    Path("it's.duckdb").rename("moved.duckdb")
    assert rows(Store("moved.duckdb"), "SELECT count(*) FROM spans") == [(4,)]
    with duckdb.connect("moved.duckdb", read_only=True) as con:
        assert con.execute("SELECT count(*) FROM traces").fetchall() == [(1,)]


def newer(path):
    with Store(path, create=True).write() as con:
        con.execute("INSERT INTO spanscore_migrations VALUES (9999, 'future', now())")


def foreign(path):
    with duckdb.connect(path) as con:
        con.execute("CREATE TABLE spans (x INTEGER)")


def foreign_and_crashed(path):
    with outside_client(path, "CREATE TABLE spans (x INTEGER)"):
        pass


def sqlite(path):
    with closing(sqlite3.connect(path)) as con:
        con.execute("CREATE TABLE t (x)")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (newer, "newer spanscore"),
        (foreign, "not a spanscore database"),
        (foreign_and_crashed, "not a spanscore database"),
        (sqlite, "cannot open"),
        (lambda path: path.write_text("some text\n" * 2000), "cannot open"),
    ],
)
def test_a_file_that_we_cannot_use_is_refused_untouched(cli, make, message):
    path = Path("spanscore.duckdb")
    make(path)
    before = path.read_bytes()
    store = Store(create=True)
    request = send(store, agent_trace())
    with pytest.raises(StoreError, match=message):
        store.check()
    assert message in cli("sql", "select 1", code=2).stderr
    assert path.read_bytes() == before
    assert request.exists()


def test_an_older_database_is_upgraded_whole_or_not_at_all(store, monkeypatch):
    send(store, agent_trace())
    store.drain()
    known, later = schema.migrations(), Path("9000_later.sql")
    monkeypatch.setattr(schema, "migrations", lambda: known | {9000: later})
    later.write_text("CREATE TABLE later AS SELECT count(*) AS n FROM spans; SELECT error('halfway')")
    with pytest.raises(StoreError, match=r"9000_later\.sql failed"):
        rows(store, "SELECT 1")
    later.write_text("CREATE TABLE later AS SELECT count(*) AS n FROM spans")
    assert rows(store, "SELECT n, (SELECT max(version) FROM spanscore_migrations) FROM later") == [(4, 9000)]


def test_a_write_is_one_transaction(store):
    with store.write() as con:
        con.execute("CREATE TABLE notes (a INTEGER, b VARCHAR[], c JSON, d INTEGER DEFAULT 7)")
        tables.insert(con, "notes", {"b": [["x"], None], "a": [1, 2], "c": ["{}", None]})
    with pytest.raises(ZeroDivisionError), store.write() as con:
        tables.insert(con, "notes", {"a": [3]})
        raise ZeroDivisionError
    assert rows(store, "FROM notes") == [(1, ["x"], "{}", 7), (2, None, None, 7)]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_files_are_private(store):
    with store.exclusive() as con:
        con.execute("CREATE TABLE notes AS SELECT 1")
        assert Path(f"{store.path}.wal").stat().st_size > 0
        assert [path for path in Path().rglob("*") if path.stat().st_mode & 0o077] == []


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() == 0, reason="permissions do not bind root")
def test_a_read_only_store_can_be_queried(store, tmp_path):
    send(store, agent_trace())
    store.drain()
    paths = [tmp_path, *tmp_path.rglob("*")]
    for path in paths:
        path.chmod(0o500)
    try:
        assert rows(store, "SELECT count(*) FROM spans") == [(4,)]
    finally:
        for path in paths:
            path.chmod(0o700)


def test_extensions_are_never_fetched(store):
    settings = "current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions')"
    assert rows(store, f"SELECT {settings}") == [(False, False)]


def test_a_waiting_command_names_the_holder_and_then_catches_up(store, caplog, monkeypatch):
    monkeypatch.setattr(database, "QUIET_WAIT_SECONDS", 0.05)
    with ThreadPoolExecutor(1) as pool, outside_client(store.path) as client:
        send(store, agent_trace())
        store.check()
        with pytest.raises(StoreBusy, match=f"PID {client.pid}"):
            Store(timeout=0).drain()
        counting = pool.submit(rows, store, "SELECT count(*) FROM spans")
        wait_until(lambda: f"PID {client.pid}" in caplog.text)
    assert counting.result() == [(4,)]


def test_a_thread_that_is_turned_away_does_not_release_the_lock(store):
    attempt = [sys.executable, "-c", "import duckdb, sys; duckdb.connect(sys.argv[1])", store.path]
    with store.write(), ThreadPoolExecutor(1) as pool:
        with pytest.raises(StoreBusy, match="another thread"):
            pool.submit(rows, Store(timeout=0), "SELECT 1").result()
        with pytest.raises(RuntimeError, match="already has the store open"):
            rows(store, "SELECT 1")
        assert b"lock" in subprocess.run(attempt, capture_output=True).stderr


def test_waiters_are_served_in_order_even_if_the_holder_asks_again_at_once(store, monkeypatch):
    monkeypatch.setattr(lock_queue, "STALE_SECONDS", 600)
    monkeypatch.setattr(database, "QUIET_WAIT_SECONDS", 600)
    served = []

    def visit(name):
        with store.write():
            served.append(name)

    with ThreadPoolExecutor(3) as pool:
        with store.write():
            for number in range(3):
                pool.submit(visit, number)
                wait_until(lambda number=number: tickets(store) == number + 2)
        visit("holder")
    assert served == [0, 1, 2, "holder"]


def test_the_ticket_of_a_dead_process_is_passed_over(store):
    ticket = store.inbox / "turns" / f"{0:020d}-dead"
    ticket.touch()
    os.utime(ticket, (0, 0))
    assert rows(store, "SELECT 1") == [(1,)]
    assert tickets(store) == 0


@pytest.mark.parametrize(("pouring_rate", "seen"), [(0, 0), (10**6, 16)])
def test_a_reader_waits_for_the_collectors_backlog_unless_spans_pour_in(store, monkeypatch, caplog, pouring_rate, seen):
    for name, value in ("POURING_BYTES_PER_SECOND", pouring_rate), ("PATIENCE_SECONDS", 0.1), ("AT_WORK_SECONDS", 600):
        monkeypatch.setattr(drain_sign, name, value)
    looks = []
    monkeypatch.setattr(drain_sign, "waiting", lambda inbox: looks.append(inbox) or waiting(inbox))
    files = [send(store, agent_trace(trace)) for trace in range(1, 5)]
    with ThreadPoolExecutor(1) as pool, drain_sign.DrainSign(store.inbox):
        counting = pool.submit(rows, store, "SELECT count(*) FROM spans")
        wait_until(lambda: looks)
        send(store, agent_trace(5))
        wait_until(lambda: counting.done() or len(looks) > 10)
        if not counting.done():
            with store.exclusive(drain=False) as collector:
                drain.Batch(store.config, files).store(collector)
        assert counting.result() == [(seen,)]
    assert ("not stored yet" in caplog.text) == (not seen)


def test_a_reader_stores_the_backlog_of_a_collector_that_died(store, monkeypatch):
    monkeypatch.setattr(drain_sign, "AT_WORK_SECONDS", 0.05)
    send(store, agent_trace())
    drain_sign.DrainSign(store.inbox).renew()
    assert rows(store, "SELECT count(*) FROM spans") == [(4,)]


def test_threads_that_send_one_trace_twice_over_store_it_once():
    start = threading.Barrier(6)

    def work(number):
        store = Store(create=True)
        start.wait()
        for _ in range(2):
            send(store, [span(id=number), span(id=100)])
            assert rows(store, "SELECT count(*) FROM spans WHERE span_id = ?", f"{number:016x}") == [(1,)]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(1, 7)))
    assert rows(Store(), "SELECT span_count, (SELECT count(*) FROM spans) FROM traces") == [(7, 7)]


def test_only_one_background_drain_runs(store):
    send(store, agent_trace())
    with FileLock(store.inbox / "drain.lock"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(background.main, str(store.path)).result() == 0
        assert waiting(store.inbox)
    assert background.main(str(store.path)) == 0
    assert waiting(store.inbox) == []
