"""Row groups stay few and bounded in bytes, and rearranging them changes no row."""

import random

import pytest

from spanscore_collector import Store, StoreError
from spanscore_collector.store.access import extents, paging, row_groups
from spanscore_collector.store.maintenance import compaction
from spanscore_collector.store.maintenance.prune import prune
from spanscore_collector.store.maintenance.walk import trace_pages
from support.otlp import span
from support.stores import rows, send


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(row_groups, "WRITES_A_MERGE", 2)
    return Store(create=True)


def write(store, *statements):
    for statement in statements:
        with store.write() as con:
            con.execute(statement)


def group_rows(store, table):
    """Deleted rows count, for as long as they take up space."""
    query = (
        f"SELECT sum(count) FROM pragma_storage_info('{table}') WHERE column_id = 0 AND segment_type <> 'VALIDITY' "
        "GROUP BY row_group_id ORDER BY row_group_id"
    )
    return [count for (count,) in rows(store, query)]


def test_small_writes_are_merged_and_keep_their_order(store):
    write(store, "CREATE TABLE notes (n INTEGER PRIMARY KEY)", *(f"INSERT INTO notes VALUES ({n})" for n in range(9)))
    assert rows(store, "FROM notes") == [(n,) for n in range(9)]
    assert len(group_rows(store, "notes")) <= 2


def test_large_rows_are_merged_only_up_to_a_size(store):
    insert = "INSERT INTO notes SELECT repeat('x', 1000000) FROM range(3)"
    write(store, "CREATE TABLE notes (text VARCHAR USING COMPRESSION zstd)", *[insert] * 11)
    groups = group_rows(store, "notes")
    assert sum(groups) == 33
    assert 3 < max(groups) <= row_groups.GROUP_BYTES / 10**6


def test_a_group_of_mostly_deleted_rows_gives_its_space_back(store):
    write(store, "CREATE TABLE notes AS FROM range(9000)", "SELECT 1", "DELETE FROM notes WHERE range >= 10")
    write(store, "INSERT INTO notes FROM range(9000)", "SELECT 1", "SELECT 1")
    assert sum(group_rows(store, "notes")) == 9010


def test_tables_whose_rows_cannot_be_moved_are_left_alone(store):
    write(
        store,
        """
        CREATE TABLE parents (n INTEGER PRIMARY KEY); CREATE TABLE children (n INTEGER REFERENCES parents (n));
        CREATE TABLE computed (n INTEGER, twice INTEGER AS (2 * n)); CREATE TABLE shadowed (rowid VARCHAR);
        CREATE TABLE watched (n INTEGER); CREATE TABLE seen (n INTEGER);
        CREATE TRIGGER watch AFTER INSERT ON watched FOR EACH STATEMENT INSERT INTO seen VALUES (1)
        """,
    )
    filled = ("parents", "children", "computed", "shadowed", "watched")
    write(store, *("; ".join(f"INSERT INTO {table} VALUES ({n})" for table in filled) for n in range(4)))
    assert [rows(store, f"SELECT count(*) FROM {table}") for table in (*filled, "seen")] == [[(4,)]] * 6


def test_notes_that_are_lost_broken_or_out_of_date_harm_no_row(store):
    rng, notes, kept = random.Random(0), store.inbox / row_groups.NOTES, set()
    write(store, "CREATE TABLE notes (n INTEGER)")
    earlier = [b"", b"[1]", b'{"writes": 1}']
    for n in range(20):
        gone = rng.randrange(20)
        write(store, f"DELETE FROM notes WHERE n = {gone}; INSERT INTO notes VALUES ({n})")
        kept = kept - {gone} | {n}
        earlier.append(notes.read_bytes())
        if n == 10:
            prune(store, users=["nobody"])
        notes.write_bytes(rng.choice([earlier[-1], rng.choice(earlier)]))
    assert rows(store, "FROM notes ORDER BY n") == [(n,) for n in sorted(kept)]


def test_a_copy_that_lacks_rows_never_replaces_the_file(store, monkeypatch):
    send(store, [span()])
    monkeypatch.setattr(compaction, "_pieces", lambda con, table: ["false"])
    with pytest.raises(StoreError, match="nothing was erased"):
        prune(store, users=["nobody"])
    assert rows(store, "SELECT count(*) FROM spans") == [(1,)]


def test_a_walk_finds_a_trace_that_a_late_span_has_moved(store):
    send(store, [span(trace=1, id=2, parent=1), span(trace=2)])
    store.drain()
    [(page, _)] = trace_pages(store, "true", [])
    send(store, [span(trace=1, start_ns=1000)])
    with store.read() as con:
        assert len(extents.select(con, "spans", "span_id", extents.find_again(con, page))) == 3


def test_large_spans_are_copied_and_walked_a_few_at_a_time(store, monkeypatch):
    for module in compaction, paging:
        monkeypatch.setattr(module, "PAGE_BYTES", 500_000)
    send(store, [span(trace=number, attributes={"text": "x" * 10_000}) for number in range(1, 201)])
    prune(store, users=["nobody"])
    groups = group_rows(store, "spans")
    assert (sum(groups), max(groups)) == (200, 64)
    walked = [len(page) for page, _ in trace_pages(store, "true", [])]
    assert sum(walked) == 200 and 20 <= max(walked) <= 25
