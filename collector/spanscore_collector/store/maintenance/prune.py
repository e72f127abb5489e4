"""Erases traces, and everything that quotes them."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore.errors import SpanscoreError
from spanscore.inbox import written_ns
from spanscore.paths import verdict_cache_path
from spanscore_collector.store import schema
from spanscore_collector.store.access import database
from spanscore_collector.store.ingest import leftovers
from spanscore_collector.store.maintenance.compaction import check_platform, compact
from spanscore_collector.store.store import Store
from spanscore_collector.store.tables import scalar, transaction

ABANDONED_SECONDS = 60

# A turn that names no user belongs to whoever the rest of its conversation names.
_CHOOSE = """
    CREATE TEMP TABLE erased AS
    SELECT trace_id, session_id, span_count,
        list_contains($users, user_id) OR list_contains($sessions, session_id) OR user_id IS NULL
        AND session_id IN (SELECT session_id FROM trace_rows WHERE list_contains($users, user_id)) AS on_request
    FROM trace_rows
    WHERE start_time < $before OR on_request
"""
# A run quotes people too: in a case that was submitted with their id, or in a golden made from their traffic.
_CHOOSE_ATTEMPTS = """
    CREATE TEMP TABLE erased_attempts AS
    WITH asked AS (SELECT session_id FROM erased WHERE on_request UNION SELECT unnest($sessions::VARCHAR[]))
    SELECT run_id, case_id, trace_ids FROM attempts
    WHERE list_has_any($users, case_json->>['$.metadata.user_id', '$.metadata.source_user_id'])
        OR (case_json->>'$.metadata.session_id') IN (FROM asked)
        OR (case_json->>'$.metadata.source_session_id') IN (FROM asked)
        OR golden_id IN (
            SELECT golden_id FROM goldens
            WHERE list_contains($users, source_user_id) OR source_session_id IN (FROM asked)
        )
"""
_NAMES_THEM = """(
    list_has_any($users, attributes->>['$."user.id"', '$."enduser.id"'])
    OR list_has_any($sessions, attributes->>['$."session.id"', '$."gen_ai.conversation.id"'])
)"""
# A trace has one user, but any of its records may name another. One whose spans were sampled out has logs alone.
_ADD_THEIR_TRACES = f"""
    INSERT INTO erased
    SELECT trace_id, session_id, span_count, false FROM trace_rows ANTI JOIN erased USING (trace_id)
    WHERE trace_id IN (
        SELECT unnest(trace_ids) FROM erased_attempts
        UNION ALL SELECT trace_id FROM spans WHERE {_NAMES_THEM}
        UNION ALL SELECT trace_id FROM logs WHERE {_NAMES_THEM}
    )
"""
_DELETE_LOOSE_LOGS = f"DELETE FROM logs WHERE trace_id IS NULL AND (time < $before OR {_NAMES_THEM})"


class Pruned(NamedTuple):
    traces: int
    spans: int
    bytes_before: int
    bytes_after: int
    unknown: list[tuple[str, str]]
    """Each column and id that was asked for, but that no stored trace had."""


def prune(
    store: Store,
    *,
    before: datetime | None = None,
    users: Sequence[str] = (),
    sessions: Sequence[str] = (),
    routine: bool = False,
    dry_run: bool = False,
) -> Pruned:
    """Erases the traces that started before a time, and those of the given users and sessions.

    The file is then rewritten, which is what removes their text from it. A `routine` call skips that when nothing was
    due; any other does not, so that it completes a call that was interrupted.
    """
    if before is None and not users and not sessions:
        raise SpanscoreError("say what to erase: an age, a user or a session")
    if not dry_run:
        check_platform()
    if not routine:
        store.drain()
    people = {"users": list(users), "sessions": list(sessions)}
    choice = {"before": before, **people}
    with store.exclusive() as con:
        size = store.path.stat().st_size
        con.execute(_CHOOSE, choice)
        if users or sessions:
            con.execute(_CHOOSE_ATTEMPTS, people)
            database.frugally(con, lambda: con.execute(_ADD_THEIR_TRACES, people))
        traces, spans = con.execute("SELECT count(*), coalesce(sum(span_count), 0) FROM erased").fetchall()[0]
        unknown = [*_unknown(con, "user_id", users), *_unknown(con, "session_id", sessions)]
        if dry_run:
            return Pruned(traces, spans, size, size, unknown)
        # The copies go first: once the rows are gone, a second attempt would not know what to look for.
        _remove_unstored(con, store.inbox, before, [*users, *sessions])
        if traces or users or sessions:
            _remove_verdicts(store.path)
        with transaction(con):
            rows = scalar(con, _DELETE_LOOSE_LOGS, choice)
            if traces or users or sessions:
                rows += _delete_everywhere(con, users, sessions)
        if rows or not routine:
            compact(con, store.path)
    return Pruned(traces, spans, size, store.path.stat().st_size, unknown)


def _unknown(con: DuckDBPyConnection, column: str, ids: Sequence[str]) -> list[tuple[str, str]]:
    query = f"SELECT unnest(?::VARCHAR[]) EXCEPT SELECT {column} FROM trace_rows ORDER BY ALL"
    return [(column, name) for (name,) in con.execute(query, [list(ids)]).fetchall()] if ids else []


def _delete_everywhere(con: DuckDBPyConnection, users: Sequence[str], sessions: Sequence[str]) -> int:
    con.execute("INSERT INTO erased (session_id, on_request) SELECT unnest(?::VARCHAR[]), true", [list(sessions)])
    rows = 0
    for name in ("attempts", "score_rows") if users or sessions else ():
        same = "t.run_id = e.run_id AND t.case_id = e.case_id"
        rows += scalar(con, f"DELETE FROM {name} t USING erased_attempts e WHERE {same}")
    for table in schema.all_tables(con):
        delete = f"DELETE FROM {table.sql} WHERE "
        # A row about a whole conversation may quote any turn, so it goes with the first of them.
        if condition := table.belongs_to("erased"):
            rows += scalar(con, delete + condition)
        # What was made from traffic to be kept, such as a golden, outlives its trace but not an erasure request.
        if "source_user_id" in table.columns:
            rows += scalar(con, delete + "list_contains(?::VARCHAR[], source_user_id)", [list(users)])
        if "source_session_id" in table.columns:
            rows += scalar(con, delete + "source_session_id IN (SELECT session_id FROM erased WHERE on_request)")
    return rows


def _remove_verdicts(path: Path) -> None:
    cache = verdict_cache_path(path)
    leftovers.remove(file for file in path.parent.iterdir() if file.name.startswith(cache.name))


def _remove_unstored(con: DuckDBPyConnection, inbox: Path, before: datetime | None, names: Sequence[str]) -> None:
    """Rejected requests cannot be read, so they go whole if they are old or hold one of the ids anywhere."""
    rejected = list(inbox.glob(f"{database.REJECTED}/[0-9]*.pb"))
    marks = [name.encode() for name in names]
    if rejected and marks:
        marks += [bytes.fromhex(trace_id) for (trace_id,) in con.execute("SELECT trace_id FROM erased").fetchall()]
    for file in rejected:
        content = file.read_bytes() if marks else b""
        if (before and written_ns(file) < before.timestamp() * 1e9) or any(mark in content for mark in marks):
            file.unlink()
    # Killed processes leave half-written requests, and rows that a query spilled to disk.
    for pattern in leftovers.HALF_WRITTEN, f"{database.SPILL_PREFIX}*":
        leftovers.remove_abandoned(inbox, pattern, after_seconds=ABANDONED_SECONDS)
