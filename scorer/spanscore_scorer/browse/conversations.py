"""Finds the conversations that a list shows, and reads one of them as a transcript."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore.errors import NotFound
from spanscore_collector.store.read.cases import decode_case
from spanscore_scorer.browse.conditions import Condition, all_of, given, grouped, records
from spanscore_scorer.browse.filters import CaseFilters
from spanscore_scorer.browse.trace import Scores, conversation_scores, scores_where
from spanscore_scorer.browse.traces import score_marks, search
from spanscore_scorer.result import Score
from spanscore_scorer.results.outcomes import by_case

TURNS_A_PAGE = 200
ORDERS = {
    "newest": "min(start_time) DESC",
    "oldest": "min(start_time)",
    "slowest": "sum(duration_ms) DESC NULLS LAST",
    "costliest": "sum(cost) DESC NULLS LAST",
}


def find_conversations(con: DuckDBPyConnection, filters: CaseFilters) -> list[SimpleNamespace]:
    scored = filters.on_scores("session_id", all_of())
    some_turn = all_of(filters.on_traces(), search(filters.q))
    whole = all_of(
        Condition(f"bool_or({some_turn.sql})", some_turn.params),
        given(
            ("min(start_time) >= ?", filters.start),
            ("min(start_time) < ?", filters.end),
            ("bool_or(error) = ?", filters.status and filters.status == "error"),
        ),
    )
    query = f"""
        SELECT session_id FROM traces WHERE session_id IS NOT NULL AND is_case AND {scored.sql}
        GROUP BY session_id HAVING {whole.sql} ORDER BY {ORDERS[filters.sort]}, session_id {filters.window}"""
    session_ids = [session_id for (session_id,) in con.execute(query, scored.params + whole.params).fetchall()]
    if not session_ids:
        return []
    # With a subquery in place of this list, DuckDB adds up every session before it filters.
    these = Condition(f"session_id IN ({', '.join('?' * len(session_ids))})", session_ids)
    sessions = {row.session_id: row for row in records(con, f"FROM sessions WHERE {these.sql}", these.params)}
    since = min(row.start_time for row in sessions.values())
    these = all_of(these, Condition("start_time >= ?", [since]))
    columns = "session_id, trace_id, case_digest, error, input[:600] AS input"
    query = f"SELECT {columns} FROM traces WHERE is_case AND {these.sql}"
    turns = grouped(records(con, f"{query} ORDER BY start_time, trace_id", these.params), "session_id")
    scores = grouped(score_marks(con, these), "session_id")
    for session_id, row in sessions.items():
        row.input, row.scores = turns[session_id][0].input, scores[session_id]
        digests = {turn.trace_id: turn.case_digest for turn in turns[session_id]} | {None: row.case_digest}
        for score in row.scores:
            score.stale = not score.run_id and score.case_digest != digests.get(score.trace_id)
        row.bad_turn = first_bad_turn(turns[session_id], [score for score in row.scores if not score.stale])
    return [sessions[session_id] for session_id in session_ids]


def first_bad_turn(turns: Sequence[SimpleNamespace], scores: Iterable[Score | SimpleNamespace]) -> int | None:
    """By crashes, and by the scores of single turns and of the whole conversation alike."""
    numbers = {turn.trace_id: number for number, turn in enumerate(turns, 1)}
    failures = (score for score in scores if score.passed is False)
    crashes = (numbers[turn.trace_id] for turn in turns if turn.error)
    return min(filter(None, [*crashes, *(numbers.get(score.trace_id, score.turn) for score in failures)]), default=None)


class Transcript(NamedTuple):
    session: SimpleNamespace
    turns: list[SimpleNamespace]
    """Those of this page, each with its number, its case and its fresh and stale scores."""
    whole: Scores
    bad_turn: int | None
    page: int
    bad_page: int
    more: bool


def read_transcript(con: DuckDBPyConnection, session_id: str, page: int | None = None) -> Transcript:
    """By default the page that has the first bad turn."""
    query = """
        SELECT trace_id, start_time, duration_ms, error, case_digest FROM traces
        WHERE session_id = ? AND is_case ORDER BY start_time, trace_id"""
    if not (turns := records(con, query, [session_id])):
        raise NotFound(f"no conversation {session_id!r}; it may have been pruned")
    [session] = records(con, "FROM sessions WHERE session_id = ?", [session_id])
    whole = conversation_scores(con, session_id)
    condition = "session_id = ? AND trace_id IS NOT NULL AND start_time BETWEEN ? AND ?"
    during = [session_id, session.start_time, session.end_time]
    fresh, stale = map(by_case, scores_where(con, condition, during, {turn.case_digest for turn in turns}))
    for number, turn in enumerate(turns, 1):
        turn.number, turn.scores, turn.stale = number, fresh[turn.trace_id], stale[turn.trace_id]
    bad_turn = first_bad_turn(turns, whole.fresh + [score for turn in turns for score in turn.scores])
    bad_page = ((bad_turn or 1) - 1) // TURNS_A_PAGE + 1
    page = min(page or bad_page, (len(turns) - 1) // TURNS_A_PAGE + 1)
    shown = turns[(page - 1) * TURNS_A_PAGE : page * TURNS_A_PAGE]
    query = "SELECT trace_id, case_json FROM trace_rows WHERE session_id = ? AND start_time BETWEEN ? AND ?"
    cases = dict(con.execute(query, [session_id, shown[0].start_time, shown[-1].start_time]).fetchall())
    for turn in shown:
        turn.case = decode_case(cases[turn.trace_id])
    return Transcript(session, shown, whole, bad_turn, page, bad_page, more=shown[-1] is not turns[-1])
