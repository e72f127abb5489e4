import json
import subprocess
import sys
from pathlib import Path

import pytest

from spanscore_collector import Store
from spanscore_collector.store import reference, tables
from spanscore_collector.store.read.recipes import recipes
from support.otlp import span_id, trace_id
from support.stores import agent_trace, rows, send

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("sql") / "store.duckdb", create=True)
    send(store, agent_trace(1, session="s", user="ann") + agent_trace(2, session="s", user="ann", failing=True))
    score = {"case_id": trace_id(1), "trace_id": trace_id(1), "metric": "faithfulness", "method": "local"}
    score |= {"status": "scored", "passed": False, "stage": "generation", "span_ids": [span_id(4)]}
    with store.write() as con:
        tables.insert(con, "score_rows", {name: [value] for name, value in score.items()})
    return store


@pytest.fixture
def sql(cli, store):
    return lambda *args, **options: cli("sql", "--db", store.path, "--format", "jsonl", *args, **options)


def parsed(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_query_comes_from_an_argument_a_file_or_stdin(sql):
    query = "-- how many?\nCREATE TEMP MACRO twice(n) AS 2 * n; SELECT twice(count(*)) AS n FROM spans;\n"
    Path("query.sql").write_text(query, "utf-8-sig")
    for result in sql("--", query), sql("--file", "query.sql"), sql(stdin=query), sql("-", stdin=query):
        assert parsed(result) == [{"n": 16}]


def test_json_columns_come_out_as_json(sql):
    query = "SELECT arguments, NULL::JSON AS none, '[1,\n2]'::JSON AS lines, 'NaN'::JSON AS nan FROM tool_calls LIMIT 1"
    assert parsed(sql(query)) == [{"arguments": {"order": 7}, "none": None, "lines": [1, 2], "nan": "NaN"}]


@pytest.mark.parametrize("query", ["describe spans", "pivot spans on kind using count(*)", "explain from spans"])
def test_queries_that_do_not_start_with_select_run(sql, query):
    assert parsed(sql(query))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("selec 1", "selec"),
        ("from spams", "LINE 1: from spams"),
        ("select 'a'::int", "convert"),
        ('from spans where name like "chat%"', "single quotes: 'chat%'"),
        (" -- ", "empty"),
        ("\udcff", "UTF-8"),
    ],
)
def test_bad_sql_is_one_message(sql, query, message):
    result = sql(query, code=2)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM spans",
        "CREATE TABLE notes (x INT); SELECT 1",
        "COPY spans TO 'out.csv'",
        "EXPLAIN ANALYZE COPY spans TO 'out.csv'",
        "EXPORT DATABASE 'out'",
        "ATTACH 'out.duckdb'",
        "SET enable_external_access = true; SELECT 1",
        "ATTACH ':memory:' AS m; USE m; DETACH spanscore; ATTACH '{db}' AS again; DELETE FROM again.spans",
    ],
)
def test_nothing_is_changed_unasked(sql, store, query):
    before = store.path.read_bytes()
    sql(query.format(db=store.path), code=2)
    assert store.path.read_bytes() == before
    assert list(Path().iterdir()) == []


def test_write_allows_changes_and_files_as_one_transaction(cli):
    store = Store(create=True)
    cli("sql", "--write", "CREATE TABLE notes AS SELECT 1 AS n; COPY notes TO 'notes.csv'")
    cli("sql", "--write", "DELETE FROM notes; SELECT error('stop')", code=2)
    assert rows(store, "FROM notes") == [(1,)]
    assert Path("notes.csv").read_text() == "n\n1\n"


def test_an_empty_query_is_refused_with_write_too(sql):
    assert "empty" in sql("--write", "", code=2).stderr


def test_a_slow_reader_of_a_large_result_holds_no_lock(store):
    script = "import sys; from spanscore_console.cli import main; main(sys.argv[1:])"
    query = "SELECT range AS n, repeat('x', 500) AS text FROM range(30000)"
    command = [sys.executable, "-c", script, "sql", "--db", store.path, "--format", "jsonl", query]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["n"] == 0
        with Store(store.path, timeout=0).write():
            assert process.poll() is None
        assert [json.loads(line)["n"] for line in process.stdout] == list(range(1, 30000))


FIRST_ROWS = {
    "slowest-tools": {"name": "lookup_order", "calls": 2, "p95_ms": 10, "errors": 1},
    "tokens-by-model": {"model": "gpt-4o-mini", "input_tokens": 50, "output_tokens": 10, "unpriced": 0},
    "failing-traces": {"input": "Where is my order?"},
    "scores-with-spans": {"metric": "faithfulness", "name": "chat gpt-4o-mini", "kind": "llm"},
    "failures-by-stage": {"stage": "generation", "failures": 1},
    "daily-traffic": {"day": "2026-05-28", "traces": 2, "errors": 1},
    "costliest-users": {"user_id": "ann", "tokens": 60},
    "tool-errors": {"error_message": "timed out", "latest_trace": trace_id(2)},
    "empty-retrievals": {"searches": 1, "latest_trace": trace_id(2)},
    "longest-conversations": {"session_id": "s", "turns": 2, "errors": 1},
    "raw-attributes": {"requested_model": "gpt-4o-mini", "spans": 2},
}


@pytest.mark.parametrize("name", recipes())
def test_each_recipe_gives_the_right_answer(sql, name):
    first, *others = parsed(sql("--recipe", name))
    assert {column: first[column] for column in FIRST_ROWS[name]} == FIRST_ROWS[name]
    assert len(others) == (name == "failing-traces")


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_generated_pages_are_current(name):
    advice = "run: python -m spanscore_collector.store.reference docs"
    assert (DOCS / name).read_text("utf-8") == reference.PAGES[name](), advice


def test_every_table_and_column_is_described(store):
    with store.read() as con:
        relations = reference.describe(con)
    assert {"spans", "traces", "llm_calls", "scores"} <= {relation.name for relation in relations}
    assert [
        (table.name, item.name) for table in relations for item in [table, *table.columns] if not item.comment
    ] == []
