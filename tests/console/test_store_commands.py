"""prune, export and backup."""

import platform
import random
import time
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pytest

from spanscore.inbox import write_request
from spanscore.paths import verdict_cache_path
from spanscore_collector import Store
from spanscore_collector.store.access import database
from spanscore_collector.store.maintenance import export
from spanscore_collector.store.maintenance import prune as pruning
from spanscore_collector.store.read.cases import decode_case
from support.otlp import START_NS, as_protobuf, log, span, trace_id
from support.stores import agent_trace, contents, outside_client, rows, send

SECRET = "QZXJ"  # short enough to be whole in a column's minimum and maximum


@pytest.fixture
def store():
    """Ann's old conversation, whose second turn names no user, and Bob's new one."""
    store = Store(create=True)
    send(store, agent_trace(1, question=SECRET, session="old", user="ann"))
    send(store, [*agent_trace(2, question=SECRET, session="old"), span(SECRET, trace=2, id=9, parent=1)])
    send(store, agent_trace(3, session="new", user="bob", start_ns=time.time_ns()))
    send(store, [log(SECRET), log(SECRET, {"user.id": "ann", "session.id": "old"}, trace=None, id=None)])
    send(store, [log("kept", trace=None, id=None, time_ns=time.time_ns())])
    with store.write() as con:
        con.execute("CREATE TABLE notes (trace_id VARCHAR, session_id VARCHAR, note VARCHAR)")
        notes = [trace_id(1), SECRET, SECRET, trace_id(3)]
        con.execute("INSERT INTO notes VALUES (?, NULL, ?), (NULL, 'old', ?), (?, 'new', 'kept')", notes)
    return store


def files_with_secret():
    return {path.name for path in Path().rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()}


@pytest.mark.parametrize("choice", [("--user", "ann"), ("--session", "old"), ("--older-than", "1h")])
def test_prune_removes_the_text_from_every_file(store, cli, choice):
    broken = write_request(store.inbox, as_protobuf(agent_trace(1, question=SECRET)) + b"\xff")
    broken.rename(broken.with_name(f"{START_NS:020d}{broken.name[20:]}"))
    write_request(store.inbox, b"\xff someone else")
    store.drain()
    verdict_cache_path(store.path).write_text(SECRET)
    with outside_client(store.path, f"INSERT INTO notes VALUES (NULL, 'old', '{SECRET}')"):
        pass
    assert len(files_with_secret()) == 4

    assert "Erased 2 traces (9 spans)" in cli("prune", *choice).stdout
    assert files_with_secret() == set()
    assert SECRET not in str(contents(store))
    assert rows(store, "SELECT user_id, span_count FROM traces") == [("bob", 4)]
    assert rows(store, "SELECT note FROM notes UNION ALL SELECT body->>'$' FROM logs") == [("kept",)] * 2
    assert len(list((store.inbox / "rejected").iterdir())) == 1
    assert store.path.stat().st_mode & 0o077 == 0
    send(store, agent_trace(4))
    assert rows(store, "SELECT count(*) FROM llm_calls") == [(2,)]


def test_goldens_from_traffic_outlive_their_traces_but_not_an_erasure_request(store, cli):
    with store.write() as con:
        con.execute(
            "INSERT INTO goldens (dataset, version, input, source_user_id, source_session_id) VALUES "
            "('d', 1, 'ann', 'ann', NULL), ('d', 1, 'old', NULL, 'old'), ('d', 1, 'new', NULL, 'new')"
        )
    for choice, kept in ("--older-than=1h", "ann new old"), ("--user=ann", "new"), ("--user=bob", None):
        cli("prune", choice)
        assert rows(store, "SELECT string_agg(input, ' ' ORDER BY input) FROM goldens") == [(kept,)]


@pytest.mark.parametrize(("option", "key"), [("--user", "user.id"), ("--session", "session.id")])
def test_erasure_reaches_traces_that_name_the_person_in_any_span_or_only_in_logs(cli, option, key):
    store = Store(create=True)
    send(store, [log(SECRET, {key: "ann"}, trace=1), log(SECRET, trace=1, id=2), log("kept", {key: "bob"}, trace=2)])
    send(store, [span("batch", {key: "bob"}, trace=3), span(SECRET, {key: "ann"}, trace=3, id=2, parent=1)])
    cli("prune", option, "ann")
    assert files_with_secret() == set()
    assert rows(store, "SELECT body->>'$' FROM logs") == [("kept",)]


OWN_TABLES = f"""
    CREATE SCHEMA mine; CREATE TABLE mine.quotes AS SELECT trace_id AS "Trace_ID", input FROM traces;
    CREATE TABLE teams (id INTEGER PRIMARY KEY, twice INTEGER AS (2 * id)); INSERT INTO teams VALUES (1);
    CREATE TABLE events (time DOUBLE, team INTEGER REFERENCES teams (id)); INSERT INTO events VALUES (1.5, 1);
    CREATE TABLE days AS SELECT now() AS time, 'Monday' AS day, NULL::INTEGER AS rowid, '{trace_id(3)}' AS trace_id;
    CREATE TRIGGER noting AFTER INSERT ON days FOR EACH STATEMENT INSERT INTO events VALUES (2.5, 1);
"""


def test_a_users_own_tables_are_pruned_kept_and_exported_whatever_their_shape(store, cli):
    cli("sql", "--write", OWN_TABLES)
    cli("prune", "--user", "ann")
    assert files_with_secret() == set()
    assert rows(store, "FROM teams, events") == [(1, 2, 1.5, 1)]
    assert rows(store, "SELECT trigger_name FROM duckdb_triggers()") == [("noting",)]
    assert "1 days, 1 events, 1 llm_calls, 1 logs, 1 mine.quotes" in cli("export", "all").stdout
    assert "1 days, 1 llm_calls, 1 mine.quotes" in cli("export", "recent", "--since", "1h").stdout


def test_prune_on_windows_is_refused_before_anything_is_erased(store, cli, monkeypatch):
    before = contents(store)
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    assert "nothing was erased" in cli("prune", "--user", "ann", code=2).stderr
    assert "Would erase 2" in cli("prune", "--user", "ann", "--dry-run").stdout
    assert contents(store) == before


@pytest.mark.parametrize(
    "args", [("backup", "\udcff"), ("export", "\udcff"), ("cases", "--where", "name = '\udcff'"), ("sql", "'\udcff'")]
)
def test_arguments_that_are_not_utf8_are_refused(store, cli, args):
    assert "UTF-8" in cli(*args, code=2).stderr


def test_prune_gives_the_space_back_and_keeps_the_schema(store, cli):
    rng = random.Random(0)
    send(store, [span(trace=9, id=n, attributes={"text": rng.randbytes(4000).hex()}) for n in range(1, 1001)])
    definitions = """
        SELECT table_name, sql, comment FROM duckdb_tables()
        UNION ALL SELECT table_name, column_name, comment FROM duckdb_columns() WHERE NOT internal ORDER BY ALL
    """
    before, size = rows(store, definitions), store.path.stat().st_size
    cli("prune", "--older-than", "1h")
    assert store.path.stat().st_size < size - 3_500_000
    assert rows(store, definitions) == before


def test_prune_erases_nothing_by_accident(store, cli):
    before = contents(store)
    for args in [(), ("--user", ""), ("--older-than", "soon"), ("--older-than", "1h", "--user", "bob")]:
        cli("prune", *args, code=2)
    assert "Would erase 2 traces" in cli("prune", "--user", "ann", "--dry-run").stdout
    assert "Erased 0 traces" in cli("prune", "--user", "a' OR true --").stdout
    assert contents(store) == before


def test_prune_names_each_id_that_no_trace_has(store, cli):
    said = cli("prune", "--user", "Ann", "--user", "bob", "--session", "olde", "--dry-run").stderr
    assert [line.split(". ")[0] for line in said.splitlines()] == [
        "No stored trace has the user_id 'Ann'",
        "No stored trace has the session_id 'olde'",
    ]


def test_routine_pruning_rewrites_nothing_when_nothing_is_due(store):
    cache = verdict_cache_path(store.path)
    cache.write_text("verdicts")
    inode = store.path.stat().st_ino
    assert pruning.prune(store, before=datetime(2020, 1, 1, tzinfo=UTC), routine=True).traces == 0
    assert (store.path.stat().st_ino, cache.exists()) == (inode, True)
    assert pruning.prune(store, before=datetime.now(UTC), routine=True).traces == 3
    assert files_with_secret() == set()


def test_exported_otlp_imports_to_the_same_rows(store, cli, monkeypatch):
    monkeypatch.setattr(export, "REQUEST_BYTES", 1000)
    assert "13 spans, 3 logs" in cli("export", "out", "--format", "otlp").stdout
    assert len(list(Path("out").iterdir())) > 3
    cli("import", "out", "--db", "copy.duckdb")
    assert contents(Store("copy.duckdb")) == contents(store)


def test_exported_parquet_holds_the_tables_and_the_cases(store, cli):
    cli("export", "out")
    assert len(list(Path("out/spans").glob("day=*"))) == 2
    assert [path for path in Path("out").rglob("*") if path.stat().st_mode & 0o077] == []
    with duckdb.connect() as con:
        spans = con.execute("SELECT * EXCLUDE (day) FROM 'out/spans/*/*.parquet' ORDER BY ALL").fetchall()
        cases = con.execute("SELECT case_json FROM 'out/traces/*/*.parquet' ORDER BY trace_id").fetchall()
    assert spans == contents(store)["spans"]
    assert [decode_case(text) for (text,) in cases] == [stored.case for stored in next(store.cases())]


@pytest.mark.parametrize(
    ("file_format", "counts"), [("otlp", "Wrote 4 spans to"), ("parquet", "1 notes, 1 retrievals, 4 spans")]
)
def test_an_export_holds_only_what_was_selected(store, cli, file_format, counts):
    Path("out").mkdir()
    assert counts in cli("export", "out", "--format", file_format, "--where", "user_id = 'bob'").stdout
    assert "already exists" in cli("export", "out", code=2).stderr


def test_an_export_of_some_traces_has_their_scores_whatever_the_time_on_them(store, cli):
    for number, time_sql in enumerate(["to_timestamp(0)", "now()", "NULL"], 1):
        with store.write() as con:
            con.execute(
                "INSERT INTO score_rows (case_id, session_id, metric, method, status, start_time) "
                f"VALUES ('new', 'new', 'm', 'local', 'scored', {time_sql})"
            )
        assert f"{number} scores" in cli("export", f"out{number}", "--since", "1h").stdout
    assert "no rows" in cli("export", "none", "--where", "false").stdout


def test_rows_too_large_for_the_usual_memory_are_still_copied(store, cli, monkeypatch):
    monkeypatch.setattr(database, "COPYING_MEMORY_MB", 20)
    send(store, [span(trace=9, id=number, attributes={"text": f"{number}" * 200_000}) for number in range(1, 100)])
    cli("prune", "--user", "ann")
    cli("export", "out")
    assert duckdb.sql("SELECT count(*) FROM 'out/spans/*/*.parquet'").fetchall() == [(103,)]


def test_a_failed_export_leaves_nothing(store, cli):
    before = set(Path().iterdir())
    cli("export", "out", "--where", "colour = 1", code=2)
    assert set(Path().iterdir()) == before


def test_a_backup_has_what_waited_and_what_a_crash_left_in_the_log(store, cli):
    with outside_client(store.path, "INSERT INTO notes (note) VALUES ('logged')"):
        pass
    cli("backup", "backups/first.duckdb")
    send(store, agent_trace(4))
    cli("backup", "backups/second.duckdb")
    assert sorted(path.name for path in Path("backups").iterdir()) == ["first.duckdb", "second.duckdb"]
    assert rows(Store("backups/first.duckdb"), "SELECT count(*) FROM notes WHERE note = 'logged'") == [(1,)]
    assert contents(Store("backups/second.duckdb")) == contents(store)
    assert "already exists" in cli("backup", store.path, code=2).stderr
    Path("third.duckdb.wal").touch()
    assert "third.duckdb.wal already exists" in cli("backup", "third.duckdb", code=2).stderr
