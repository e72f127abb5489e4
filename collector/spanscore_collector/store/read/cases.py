"""Loads stored cases. They are chosen once, then loaded a page at a time with the database closed between."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from hashlib import md5
from itertools import starmap
from operator import attrgetter, itemgetter
from typing import NamedTuple, TypeVar

from duckdb import DuckDBPyConnection
from msgspec import Struct, json

from spanscore_collector.case import Case, conversation
from spanscore_collector.store.access.paging import pages
from spanscore_collector.store.access.spool import Spool
from spanscore_collector.store.read.selection import Selection
from spanscore_collector.store.tables import IN_JSON_LIST, Row, json_list, stream, timestamp

PAGE_CASES = 20_000
_LATEST_US = 2**63 // 1000

_TRACES = """
    SELECT trace_id, epoch_us(start_time), epoch_us(start_time), case_bytes FROM traces
    WHERE is_case AND {condition} ORDER BY start_time, trace_id LIMIT ?
"""
_SESSIONS = """
    SELECT session_id, epoch_us(min(start_time)) AS first_us, epoch_us(max(start_time)), sum(case_bytes) FROM traces
    WHERE is_case AND session_id IN (SELECT session_id FROM traces WHERE {condition})
    GROUP BY session_id HAVING {has_settled} ORDER BY first_us, session_id LIMIT ?
"""

decode_case = json.Decoder(Case).decode


class StoredCase(NamedTuple):
    """A case, with the digest by which its scores are known to be fresh."""

    case: Case
    digest: str
    """`traces.case_digest`, or for a conversation `sessions.case_digest`."""


class Chosen(Struct, frozen=True, gc=False):
    """A trace or a conversation, as it was when it was chosen."""

    case_id: str
    first_us: int
    last_us: int
    """When its last turn started."""
    case_bytes: int


C = TypeVar("C", bound=Chosen)


def selected(
    read: Callable[..., AbstractContextManager[DuckDBPyConnection]],
    selection: Selection,
    *,
    conversations: bool,
    batch_size: int,
    limit: int | None,
) -> Iterator[list[StoredCase]]:
    condition, params = selection.sql()
    has_settled = "bool_and(settled)" if selection.settled_only else "true"
    query = (_SESSIONS if conversations else _TRACES).format(condition=condition, has_settled=has_settled)
    with Spool() as spool:
        with read() as con:
            spool.extend(stream(con.execute(query, [*params, limit])))
        for page in case_pages(starmap(Chosen, spool), PAGE_CASES):
            with read(drain=False) as con:
                found = find_turns(con, page, conversations=conversations)
            for start in range(0, len(page), batch_size):
                if batch := decode(page[start : start + batch_size], found, conversations=conversations):
                    yield batch


def case_pages(chosen: Iterable[C], most: int) -> Iterator[list[C]]:
    """At most so many cases at a time, and fewer if they are large."""
    return pages(chosen, attrgetter("case_bytes"), most=most)


def find_turns(
    con: DuckDBPyConnection, page: Sequence[Chosen], *, conversations: bool, table: str = "trace_rows"
) -> dict[str, list[Row]]:
    """By case id, the encoded turns, oldest first. Those that have been pruned since they were chosen are missing."""
    key = "session_id" if conversations else "trace_id"

    def started(cases: Sequence[Chosen], since_us: int, until_us: int) -> dict[str, list[Row]]:
        rows = con.execute(
            f"SELECT {key}, epoch_us(start_time), trace_id, case_json, case_digest, case_bytes FROM {table} "
            f"WHERE {key} {IN_JSON_LIST} AND start_time BETWEEN ? AND ? AND case_bytes IS NOT NULL",
            [json_list([one.case_id for one in cases]), timestamp(since_us * 1000), timestamp(until_us * 1000)],
        ).fetchall()
        turns: dict[str, list[Row]] = {}
        # Several Parquet exports may hold the same trace.
        for row in sorted({row[2]: row for row in rows}.values(), key=itemgetter(1, 2)):
            turns.setdefault(row[0], []).append(row[3:])
        return turns

    last_us = max(one.last_us for one in page)
    found = started(page, min(one.first_us for one in page), last_us)
    # A late span may have moved a turn's start out of the range that makes the first search quick.
    if changed := [one for one in page if sum(size for *_, size in found.get(one.case_id, ())) != one.case_bytes]:
        found |= started(changed, 0, last_us if conversations else _LATEST_US)  # a newer turn was not chosen
    return found


def decode(page: Sequence[Chosen], found: dict[str, list[Row]], *, conversations: bool) -> list[StoredCase]:
    """The cases that `find_turns` found, in the order of the page."""
    loaded = []
    for one in page:
        if turns := [StoredCase(decode_case(encoded), digest) for encoded, digest, _ in found.get(one.case_id, ())]:
            loaded.append(_joined(one.case_id, turns) if conversations else turns[0])
    return loaded


def _joined(session_id: str, turns: Sequence[StoredCase]) -> StoredCase:
    """Its digest is made as SQL makes `sessions.case_digest`."""
    digest = md5("".join(turn.digest for turn in turns).encode(), usedforsecurity=False).hexdigest()
    return StoredCase(conversation(session_id, [turn.case for turn in turns]), digest)
