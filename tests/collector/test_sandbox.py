import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from spanscore_collector.store import Store, StoreBusy
from spanscore_collector.store.sandbox import Limits, QueryRefused, TooManyQueries, run_query, runner
from support.stores import agent_trace, outside_client, rows, send

ENDLESS = "select max(hash(i)) from range(1000000000000000) t(i)"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("sandbox") / "s.duckdb", create=True)
    send(store, agent_trace())
    return store


def test_a_query_sees_spans_that_still_waited_in_the_inbox(tmp_path):
    store = Store(tmp_path / "new.duckdb", create=True)
    send(store, agent_trace())
    (tmp_path / "msgspec.py").write_text("raise SystemExit('the current folder was imported')")
    answer = run_query(store, "select count(*) as n from spans; -- all of them")
    assert (answer.columns, answer.types, answer.rows) == (["n"], ["BIGINT"], [[4]])
    assert not answer.rows_cut and not answer.cells_cut


def test_values_that_json_lacks_come_as_text(store):
    sql = "select 'nan'::double, 1.50, date '2027-01-02', [1, null], {'a': 'é'}, 'ab'::blob, 2::hugeint << 99, null"
    assert run_query(store, sql).rows == [
        ["nan", "1.50", "2027-01-02", "[1,null]", '{"a":"é"}', "6162", str(2**100), None]
    ]


@pytest.mark.parametrize(("count", "cut"), [(3, False), (10**12, True)])
def test_rows_and_cells_are_cut_and_the_answer_says_so(store, count, cut):
    answer = run_query(store, f"select repeat('x', 50) from range({count})", Limits(rows=3, cell_characters=5))
    assert (answer.rows, answer.rows_cut, answer.cells_cut) == ([["xxxx…"]] * 3, cut, True)


def test_the_whole_answer_is_bounded(store):
    answer = run_query(store, "select repeat('x', 99) from range(1000)", Limits(total_characters=1000))
    assert len(answer.rows) == 10 and answer.rows_cut


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("from read_text('{folder}/notes.txt')", "disabled"),
        ("from read_blob('{database}')", "disabled"),
        ("copy spans to '{folder}/out.csv'", "COPY is not allowed"),
        ("explain analyze copy spans to '{folder}/out.csv'", "disabled"),
        ("delete from spans", "DELETE is not allowed"),
        ("attach '{folder}/other.duckdb'", "ATTACH is not allowed"),
        ("load json", "LOAD is not allowed"),
        ("set memory_limit = '64GB'; select 1", "one query at a time"),
        ("explain analyze set threads = 64", "locked"),
        ("selec 1", "syntax error"),
        ("-- nothing", "empty"),
        ("select '" + "x" * 100_000 + "'", "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_only_a_query_of_the_database_is_allowed(store, tmp_path, sql, message):
    (tmp_path / "notes.txt").write_text("private")
    with pytest.raises(QueryRefused, match=message):
        run_query(store, sql.format(folder=tmp_path, database=store.path))
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("sql", ["select list(i) from range(100000000) t(i)", "select repeat('x', 2000000000)"])
def test_memory_is_limited(store, sql):
    with pytest.raises(QueryRefused, match="more than 64 MB"):
        run_query(store, sql, Limits(memory_mb=64, seconds=60))


def test_a_slow_query_is_stopped_and_leaves_the_file_free(store):
    with pytest.raises(QueryRefused, match=r"stopped after 0\.2 s"):
        run_query(store, ENDLESS, Limits(seconds=0.2))
    send(store, agent_trace(2))
    assert rows(Store(store.path, timeout=5), "select count(*) from traces") == [(2,)]


def test_a_process_that_does_not_end_itself_is_killed(store, monkeypatch):
    monkeypatch.setattr(runner, "START_SECONDS", -599.5)
    with pytest.raises(QueryRefused, match="stopped after"):
        run_query(store, ENDLESS, Limits(seconds=600, wait_seconds=0))
    with Store(store.path, timeout=5).write():
        pass


def test_queries_beyond_the_number_allowed_at_once_are_turned_away(store, monkeypatch):
    started, release = threading.Barrier(runner.AT_ONCE + 1, timeout=30), threading.Event()
    ask = runner._ask

    def held(request):
        started.wait()
        release.wait(30)
        return ask(request)

    store.drain()
    with monkeypatch.context() as patch, ThreadPoolExecutor() as threads:
        patch.setattr(runner, "_ask", held)
        running = [threads.submit(run_query, store, "select 1") for _ in range(runner.AT_ONCE)]
        started.wait()
        with pytest.raises(TooManyQueries):
            run_query(store, "select 1")
        release.set()
    assert [query.result().rows for query in running] == [[[1]]] * runner.AT_ONCE
    assert run_query(store, "select 2").rows == [[2]]


def test_a_database_that_someone_holds_is_reported_as_busy(store):
    store.drain()
    with outside_client(store.path), pytest.raises(StoreBusy, match="is held by"):
        run_query(store, "select 1", Limits(wait_seconds=0.1))
