"""Decides which rows a pruning erases. The choice lies in temporary tables, and changes nothing."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore_collector.store import schema
from spanscore_collector.store.access import database
from spanscore_collector.store.ingest.clocks import believable_sql
from spanscore_collector.store.maintenance.compaction import Edits
from spanscore_collector.store.schema import Table

_NAMED_RUNS = "SELECT run_id FROM runs WHERE name IS NOT NULL"

# Traces, and log records outside any. The weight only guides the first guess at how many must go to save so much room.
_AGES = f"""
    CREATE OR REPLACE TEMP TABLE ages AS
    SELECT trace_id AS id, {believable_sql("start_time")} AS began,
        coalesce(case_bytes, 0) + 300 * (span_count + log_count) AS weight,
        $spare AND (
            trace_id IN (SELECT unnest(trace_ids) FROM attempts WHERE run_id IN ({_NAMED_RUNS}))
            OR trace_id IN (SELECT trace_id FROM label_rows)
            OR session_id IN (SELECT session_id FROM label_rows WHERE trace_id IS NULL)
        ) IS TRUE AS spared
    FROM trace_rows
    UNION ALL SELECT digest, {believable_sql("time")}, 300, false FROM logs WHERE trace_id IS NULL
"""
_END_OF_SHARE = """
    SELECT began, id FROM ages WHERE NOT spared
    QUALIFY sum(weight) OVER (ORDER BY began, id) - weight < ? * sum(weight) OVER ()
    ORDER BY began DESC, id DESC LIMIT 1
"""
_OLD = "(began < $before OR began = $before AND id <= $last_id)"
_CHOOSE_OLD = f"""
    CREATE OR REPLACE TEMP TABLE erased AS
    SELECT trace_id, session_id, user_id, span_count FROM trace_rows
    WHERE trace_id IN (SELECT id FROM ages WHERE {_OLD} AND NOT spared)
"""
_CHOOSE_OLD_LOGS = f"CREATE OR REPLACE TEMP TABLE erased_logs AS SELECT id FROM ages WHERE {_OLD} AND NOT spared"
# Later turns may quote an erased one and name nobody. A note outlives the last turn by one more such period, because
# the conversation may yet go on.
_NOTE_OWNERS = """
    CREATE OR REPLACE TEMP TABLE owners AS
    SELECT session_digest, user_digest, max(noted_at) AS noted_at
    FROM (
        FROM conversation_owners
        UNION ALL SELECT sha256(session_id), sha256(user_id), now() FROM erased WHERE session_id || user_id IS NOT NULL
    )
    GROUP BY ALL
    HAVING max(noted_at) >= ? OR session_digest IN (SELECT sha256(session_id) FROM trace_rows)
"""

_THEIR_DIGESTS = "SELECT sha256(unnest($users::VARCHAR[]))"
_THEIR_OLD_SESSIONS = f"SELECT session_digest FROM conversation_owners WHERE user_digest IN ({_THEIR_DIGESTS})"
_CHOOSE_SESSIONS = f"""
    CREATE TEMP TABLE their_sessions AS
    SELECT session_id FROM trace_rows
    WHERE list_contains($users, user_id) OR sha256(session_id) IN ({_THEIR_OLD_SESSIONS})
    UNION SELECT source_session_id FROM goldens WHERE sha256(source_session_id) IN ({_THEIR_OLD_SESSIONS})
    UNION SELECT unnest($sessions::VARCHAR[])
"""
# A turn that names no user belongs to whoever the rest of its conversation names.
_CHOOSE_THEIRS = """
    CREATE TEMP TABLE erased AS
    SELECT trace_id, session_id, span_count FROM trace_rows
    WHERE list_contains($users, user_id) OR list_contains($sessions, session_id)
        OR user_id IS NULL AND session_id IN (FROM their_sessions)
    UNION ALL SELECT NULL, session_id, NULL FROM their_sessions
"""
# A run quotes people too: in a case that was submitted with their id, or in a golden made from their traffic.
_CHOOSE_ATTEMPTS = """
    CREATE TEMP TABLE erased_attempts AS
    SELECT run_id, case_id, trace_ids FROM attempts
    WHERE list_has_any($users, case_json->>['$.metadata.user_id', '$.metadata.source_user_id'])
        OR (case_json->>'$.metadata.session_id') IN (FROM their_sessions)
        OR (case_json->>'$.metadata.source_session_id') IN (FROM their_sessions)
        OR golden_id IN (
            SELECT golden_id FROM goldens
            WHERE list_contains($users, source_user_id) OR source_session_id IN (FROM their_sessions)
        )
"""
_NAMES_THEM = """(
    list_has_any($users, attributes->>['$."user.id"', '$."enduser.id"'])
    OR list_has_any($sessions, attributes->>['$."session.id"', '$."gen_ai.conversation.id"'])
)"""
# A trace has one user, but any of its records may name another. One whose spans were sampled out has logs alone.
_ADD_THEIR_TRACES = f"""
    INSERT INTO erased
    SELECT trace_id, session_id, span_count FROM trace_rows ANTI JOIN erased USING (trace_id)
    WHERE trace_id IN (
        SELECT unnest(trace_ids) FROM erased_attempts
        UNION ALL SELECT trace_id FROM spans WHERE {_NAMES_THEM}
        UNION ALL SELECT trace_id FROM logs WHERE {_NAMES_THEM}
    )
"""
_CHOOSE_THEIR_LOGS = (
    f"CREATE TEMP TABLE erased_logs AS SELECT digest FROM logs WHERE trace_id IS NULL AND {_NAMES_THEM}"
)
_FORGET_OWNERS = f"""
    CREATE TEMP TABLE owners AS FROM conversation_owners
    WHERE user_digest NOT IN ({_THEIR_DIGESTS}) AND session_digest NOT IN (SELECT sha256(unnest($sessions::VARCHAR[])))
"""


class Choice(NamedTuple):
    edits: Edits
    traces: int
    spans: int
    loose_logs: int
    spared: int = 0
    """Old traces that stay because they are labelled, or are in a named run."""
    before: datetime | None = None


class Ages:
    """With `spare`, named runs and labelled traces are never chosen."""

    def __init__(self, con: DuckDBPyConnection, *, spare: bool) -> None:
        self._con = con.execute(_AGES, {"spare": spare})
        self._spare = spare

    def older_than(self, before: datetime | None, last_id: str = "") -> Choice:
        con, limit = self._con, {"before": before, "last_id": last_id}
        con.execute(_CHOOSE_OLD, limit).execute(_CHOOSE_OLD_LOGS, limit)
        con.execute(_NOTE_OWNERS, [before or datetime.min])
        [(spared, chosen)] = con.execute(
            f"SELECT count(*) FILTER (spared), count(*) FILTER (NOT spared) FROM ages WHERE {_OLD}", limit
        ).fetchall()
        traces, spans = _counts(con)
        return Choice(_edits(con, self._rows_of), traces, spans, chosen - traces, spared, before)

    def oldest(self, share: float) -> Choice:
        """About that share of the room that traces take."""
        found = self._con.execute(_END_OF_SHARE, [share]).fetchall()
        return self.older_than(*found[0]) if found else self.older_than(None)

    def _rows_of(self, table: Table) -> list[str]:
        rows = table.belongs_to("erased")
        if rows and self._spare and table.schema == "main" and table.name in ("attempts", "score_rows"):
            return [f"({rows}) AND (run_id IN ({_NAMED_RUNS})) IS NOT TRUE"]
        return [rows]


def of_people(con: DuckDBPyConnection, users: Sequence[str], sessions: Sequence[str]) -> Choice:
    people = {"users": list(users), "sessions": list(sessions)}
    con.execute(_CHOOSE_SESSIONS, people).execute(_CHOOSE_THEIRS, people).execute(_FORGET_OWNERS, people)
    con.execute(_CHOOSE_ATTEMPTS, {"users": list(users)})
    con.execute("CREATE TEMP TABLE their_ids AS SELECT unnest(?::VARCHAR[])", [list(users)])
    database.frugally(con, lambda: con.execute(_ADD_THEIR_TRACES, people))
    [(loose_logs,)] = database.frugally(con, lambda: con.execute(_CHOOSE_THEIR_LOGS, people).fetchall())
    return Choice(_edits(con, _their_rows), *_counts(con), loose_logs)


def stored_ids(con: DuckDBPyConnection, column: str, ids: Sequence[str]) -> set[str]:
    """Those of the ids that a stored trace has in that column, or that a pruned one had."""
    owners = f"SELECT {column.replace('_id', '_digest')} FROM conversation_owners"
    is_known = f"id IN (SELECT {column} FROM trace_rows) OR sha256(id) IN ({owners})"
    found = con.execute(f"SELECT id FROM (SELECT unnest(?::VARCHAR[]) AS id) WHERE {is_known}", [list(ids)])
    return {name for (name,) in found.fetchall()}


def _their_rows(table: Table) -> list[str]:
    conditions = [table.belongs_to("erased")]
    if table.schema == "main" and table.name in ("attempts", "score_rows"):
        conditions.append("run_id || ' ' || case_id IN (SELECT run_id || ' ' || case_id FROM erased_attempts)")
    if table.schema == "main" and table.name == "cause_titles":  # a judge wrote them, from anybody's cases
        conditions.append("true")
    # What was made from traffic to be kept, such as a golden, outlives its trace but not an erasure request.
    if "source_user_id" in table.columns:
        conditions.append("source_user_id::VARCHAR IN (FROM their_ids)")
    if "source_session_id" in table.columns:
        conditions.append("source_session_id::VARCHAR IN (FROM their_sessions)")
    return conditions


def _edits(con: DuckDBPyConnection, rows_of: Callable[[Table], list[str]]) -> Edits:
    """A row about a whole conversation may quote any turn, so it goes with the first of them."""
    left_out = {table.sql: [condition for condition in rows_of(table) if condition] for table in schema.all_tables(con)}
    left_out['"main"."logs"'].append("trace_id IS NULL AND digest IN (FROM erased_logs)")
    left_out['"main"."conversation_owners"'].append("true")
    left_out['"main"."failures"'].append("true")  # it quotes cases, and is made again when it is next read
    return Edits(left_out, added={"conversation_owners": "owners"})


def _counts(con: DuckDBPyConnection) -> tuple[int, int]:
    [(traces, spans)] = con.execute("SELECT count(trace_id), coalesce(sum(span_count), 0) FROM erased").fetchall()
    return traces, spans
