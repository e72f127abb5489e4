"""Streams stored cases. The traces are chosen once, then loaded a page at a time with the database closed between."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from hashlib import md5
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore_collector.case import Case, conversation
from spanscore_collector.store import extents
from spanscore_collector.store.extents import Extent
from spanscore_collector.store.selection import Selection
from spanscore_collector.store.spool import Spool
from spanscore_collector.store.tables import Row, stream

T = TypeVar("T")
Reader = Callable[..., AbstractContextManager[DuckDBPyConnection]]

PAGE_BYTES = 32 * 2**20
PAGE_CASES = 20_000

# Each gives the group (a trace or a session) that a trace belongs to, its id, its time and the size of its case.
_CASES = """
    SELECT trace_id, trace_id, epoch_ns(start_time), case_bytes FROM traces
    WHERE is_case AND {condition} ORDER BY start_time, trace_id LIMIT ?
"""
_TURNS = """
    SELECT session_id, trace_id, epoch_ns(start_time), case_bytes FROM traces JOIN (
        SELECT session_id, min(start_time) AS began FROM traces
        WHERE is_case AND session_id IN (SELECT session_id FROM traces WHERE {condition})
        GROUP BY session_id HAVING bool_and(settled) OR NOT ? ORDER BY began, session_id LIMIT ?
    ) USING (session_id)
    WHERE is_case ORDER BY began, session_id, start_time, trace_id
"""

decode_case = json.Decoder(Case).decode


class StoredCase(NamedTuple):
    case: Case
    digest: str
    """`traces.case_digest`, or for a conversation `sessions.case_digest`."""


def cases(read: Reader, selection: Selection, limit: int | None = None) -> Iterator[StoredCase]:
    condition, params = selection.sql()
    for _, (turn,) in _groups(read, _CASES.format(condition=condition), [*params, limit]):
        yield turn


def conversations(read: Reader, selection: Selection, limit: int | None = None) -> Iterator[StoredCase]:
    condition, params = selection.sql()
    query = _TURNS.format(condition=condition)
    for session_id, turns in _groups(read, query, [*params, selection.settled_only, limit]):
        yield stored_conversation(session_id, turns)


def stored_conversation(session_id: str, turns: Sequence[StoredCase]) -> StoredCase:
    """Its digest is made as SQL makes `sessions.case_digest`."""
    digest = md5("".join(turn.digest for turn in turns).encode(), usedforsecurity=False).hexdigest()
    return StoredCase(conversation(session_id, [turn.case for turn in turns]), digest)


def batched(items: Iterator[T], size: int) -> Iterator[list[T]]:
    while batch := list(islice(items, size)):
        yield batch


def _groups(read: Reader, query: str, params: list[object]) -> Iterator[tuple[str, list[StoredCase]]]:
    with Spool() as chosen:
        with read() as con:
            chosen.extend(stream(con.execute(query, params)))
        for page in _pages(chosen):
            wanted = [Extent(trace_id, at_ns, at_ns) for _, rows in page for _, trace_id, at_ns, _ in rows]
            with read(drain=False) as con:
                found = _load(con, wanted)
            for group, rows in page:
                loaded = [found.pop(row[1]) for row in rows if row[1] in found]
                if loaded:
                    yield group, [StoredCase(decode_case(encoded), digest) for _, encoded, digest in loaded]


def _pages(chosen: Iterable[Row]) -> Iterator[list[tuple[str, list[Row]]]]:
    page: list[tuple[str, list[Row]]] = []
    size = count = 0
    for group, members in groupby(chosen, key=lambda row: row[0]):
        rows = list(members)
        page.append((group, rows))
        size += sum(row[3] for row in rows)
        count += len(rows)
        if size >= PAGE_BYTES or count >= PAGE_CASES:
            yield page
            page, size, count = [], 0, 0
    if page:
        yield page


def _load(con: DuckDBPyConnection, wanted: list[Extent]) -> dict[str, Row]:
    columns = "trace_id, case_json, case_digest"
    found = {row[0]: row for row in extents.select(con, "trace_rows", columns, wanted)}
    # Since it was chosen, a trace may have been pruned, or a late span may have moved its start.
    if moved := [trace.trace_id for trace in wanted if trace.trace_id not in found]:
        found.update((row[0], row) for row in extents.select(con, "trace_rows", columns, extents.find(con, moved)))
    return {trace_id: row for trace_id, row in found.items() if row[1] is not None}
