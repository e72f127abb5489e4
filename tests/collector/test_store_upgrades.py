"""A store that an earlier release wrote stays usable."""

from hashlib import sha256

import duckdb
import pytest

from spanscore_collector import Selection, Store
from spanscore_collector.store import DrainCounts, schema
from spanscore_collector.store.tables import identifier
from support.otlp import trace_id
from support.stores import rows

RELEASED = {
    "0001_traces.sql": "489764e53e2b72be",
    "0002_scores.sql": "210c8c1ce08b315c",
    "0003_runs.sql": "e3ea4d6335ae8e5d",
    "0004_labels.sql": "9ac280649ef6ad10",
    "0005_submitted_runs.sql": "29f51761c2720972",
    "0006_trends.sql": "382380ca92252257",
    "0007_rated_scores.sql": "7f3b303ba8180fd0",
}
FIRST_RELEASE = 7

# A model call as the first release stored it, with its score. The inbox holds its root and a log record.
CASE = (
    '{"id":"00000000000000000000000000000001","model_calls":[{"span_id":"0000000000000002","model":"m","start'
    '_ns":1780000000000000000,"end_ns":1780000000010000000}],"finished":false,"trace_id":"0000000000000000000'
    '0000000000001","start_ns":1780000000000000000,"duration_ms":10.0}'
)
ROWS = f"""
    INSERT INTO spans VALUES (
        '{trace_id(1)}', '0000000000000002', '0000000000000001', 'chat', 'llm', 'shop', to_timestamp(1780000000), 10,
        false, '', '{{"gen_ai.operation.name":"chat","gen_ai.request.model":"m"}}', '[]', '[]',
        '{{"attributes":{{"service.name":"shop"}}}}', '{{"name":"tests"}}', 'genai', 0, 0,
        1780000000000000000, 1780000000010000000, '', 0, 0, 0, 0
    );
    INSERT INTO trace_rows BY NAME
    SELECT trace_id, name, service, start_time, 1 AS span_count, 0 AS log_count, false AS imported,
        now() AS received_at, 'old' AS case_digest, '{CASE}' AS case_json, {len(CASE)} AS case_bytes,
        '1-old' AS derived_by, 1 AS trace_key, start_ns AS first_ns, start_ns AS last_ns
    FROM spans;
    INSERT INTO score_rows BY NAME
    SELECT trace_id AS case_id, trace_id, start_time, 'faithfulness' AS metric, 'local' AS method, 'scored' AS status,
        true AS passed, 'old' AS case_digest
    FROM spans;
"""
REQUESTS = {
    "01780000000000000000-7-0a1b2c3d.traces.pb": (
        "0a5f0a180a160a0c736572766963652e6e616d6512060a0473686f7012430a070a05746573747312380a10000000000000000000"
        "00000000000001120800000000000000012a04726f6f74300139000032b491d4b318418096cab491d4b3187a00"
    ),
    "01780000000000000001-7-0a1b2c3d.imported.logs.pb": (
        "0a520a180a160a0c736572766963652e6e616d6512060a0473686f7012360a070a057465737473122b09000032b491d4b3182a04"
        "0a0268694a100000000000000000000000000000000152080000000000000001"
    ),
}
FILLERS = {"VARCHAR": "'text'", "VARCHAR[]": "['text']", "JSON": "'{}'", "TIMESTAMP WITH TIME ZONE": "now()"}


def test_released_migrations_are_never_edited():
    files = {file.name: file.read_text("utf-8") for file in schema.migrations().values()}
    digests = {name: sha256(files[name].encode()).hexdigest()[:16] for name in RELEASED}
    assert digests == RELEASED, "add a new migration instead"


@pytest.fixture
def old_store():
    """Returns what each table held. Those that ROWS leaves empty get a row with a value in every column."""
    with duckdb.connect("spanscore.duckdb") as con:
        for version in range(1, FIRST_RELEASE + 1):
            con.execute(schema.migrations()[version].read_text("utf-8"))
            con.execute("INSERT INTO spanscore_migrations VALUES (?, 'old', now())", [version])
        con.execute(ROWS)
        held = {}
        for (table,) in con.execute("SELECT table_name FROM duckdb_tables()").fetchall():
            names, kinds, *_ = zip(*con.execute(f"DESCRIBE {table}").fetchall(), strict=True)
            if not con.execute(f"FROM {table}").fetchall():
                con.execute(f"INSERT INTO {table} VALUES ({', '.join(FILLERS.get(kind, '1') for kind in kinds)})")
            query = f"SELECT {', '.join(map(identifier, names))} FROM {table}"
            held[query] = con.execute(query).fetchall()
    return held


def test_a_database_of_the_first_release_opens_with_every_row_and_view(old_store):
    with Store().read() as con:
        assert con.execute("SELECT max(version) FROM spanscore_migrations").fetchall() == [(max(schema.migrations()),)]
        for query, held in old_store.items():
            assert con.execute(query).fetchall()[: len(held)] == held
        for (view,) in con.execute("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall():
            con.execute(f"FROM {view}").fetchall()
    assert rows(Store(), "SELECT pass_rate, cases FROM daily_rates") == [(1, 1)]
    [stored] = next(Store().cases(Selection(trace_ids=[trace_id(1)])))
    assert (stored.case.model_calls[0].model, stored.digest) == ("m", "old")


def test_an_inbox_of_the_first_release_joins_what_its_database_holds(old_store):
    store = Store(create=True)
    for name, body in REQUESTS.items():
        (store.inbox / name).write_bytes(bytes.fromhex(body))
    assert store.drain() == DrainCounts(spans=1, logs=1)
    assert [span.name for span in store.spans(trace_id(1))] == ["root", "chat"]
    assert [record.body for record in store.logs(trace_id(1))] == ["hi"]
    assert rows(store, "SELECT span_count, llm_calls, finished FROM traces WHERE name = 'root'") == [(2, 1, True)]
    assert rows(store, "SELECT stale FROM scores") == [(True,)]
