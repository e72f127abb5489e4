"""Finds the conversations that a list shows, and reads one of them as a transcript."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore.errors import NotFound
from spanscore_collector.store.read.cases import decode_case
from spanscore_scorer.browse.conditions import Condition, all_of, given, grouped, records
from spanscore_scorer.browse.feedback import feedback_on
from spanscore_scorer.browse.filters import CaseFilters
from spanscore_scorer.browse.paging import Listing, page_of, read_page
from spanscore_scorer.browse.search import search
from spanscore_scorer.browse.trace import Scores, conversation_scores, scores_where
from spanscore_scorer.browse.traces import ORDERS, score_marks
from spanscore_scorer.result import Score
from spanscore_scorer.results.outcomes import by_case

TURNS_A_PAGE = 200


def find_conversations(con: DuckDBPyConnection, filters: CaseFilters) -> Listing[SimpleNamespace]:
    scored = all_of(filters.on_scores("session_id", all_of()), filters.on_feedback("session_id"))
    some_turn = filters.on_traces()
    whole = all_of(
        Condition(f"bool_or({some_turn.sql})", some_turn.params),
        search(filters.q, across_turns=True),
        given(
            ("min(traces.start_time) >= ?", filters.start),
            ("min(traces.start_time) < ?", filters.end),
            ("bool_or(error) = ?", filters.status and filters.status == "error"),
        ),
    )
    query = f"""
        SELECT session_id, min(start_time) AS start_time, sum(duration_ms) AS duration_ms, sum(cost) AS cost
        FROM traces WHERE session_id IS NOT NULL AND is_case AND {scored.sql} GROUP BY session_id HAVING {whole.sql}"""
    chosen = read_page(con, query, scored.params + whole.params, f"{ORDERS[filters.sort]}, session_id", filters.page)
    if not (session_ids := [row.session_id for row in chosen.rows]):
        return chosen
    # With a subquery in place of this list, DuckDB adds up every session before it filters.
    these = Condition(f"session_id IN ({', '.join('?' * len(session_ids))})", session_ids)
    sessions = {row.session_id: row for row in records(con, f"FROM sessions WHERE {these.sql}", these.params)}
    since = min(row.start_time for row in sessions.values())
    these = all_of(these, Condition("start_time >= ?", [since]))
    columns = "session_id, trace_id, case_digest, error, duration_ms, input[:600] AS input"
    query = f"SELECT {columns} FROM traces WHERE is_case AND {these.sql}"
    turns = grouped(records(con, f"{query} ORDER BY start_time, trace_id", these.params), "session_id")
    scores = grouped(score_marks(con, these), "session_id")
    feedback = feedback_on(con, these)
    for session_id, row in sessions.items():
        row.feedback = [one for turn in turns[session_id] for one in feedback[turn.trace_id]]
        row.input, row.scores = turns[session_id][0].input, scores[session_id]
        row.duration_ms = sum(turn.duration_ms or 0 for turn in turns[session_id])
        digests = {turn.trace_id: turn.case_digest for turn in turns[session_id]} | {None: row.case_digest}
        for score in row.scores:
            score.stale = not score.run_id and score.case_digest != digests.get(score.trace_id)
        row.bad_turn = first_bad_turn(turns[session_id], [score for score in row.scores if not score.stale])
    return chosen._replace(rows=[sessions[session_id] for session_id in session_ids])


def first_bad_turn(turns: Sequence[SimpleNamespace], scores: Iterable[Score | SimpleNamespace]) -> int | None:
    """By crashes, and by the scores of single turns and of the whole conversation alike."""
    numbers = {turn.trace_id: number for number, turn in enumerate(turns, 1)}
    failures = (score for score in scores if score.passed is False)
    crashes = (numbers[turn.trace_id] for turn in turns if turn.error)
    return min(filter(None, [*crashes, *(numbers.get(score.trace_id, score.turn) for score in failures)]), default=None)


class Transcript(NamedTuple):
    session: SimpleNamespace
    turns: Listing[SimpleNamespace]
    """Each with its number, its case, its feedback and its fresh and stale scores."""
    whole: Scores
    bad_turn: int | None
    bad_page: int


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
    listing = page_of(turns, page or bad_page, TURNS_A_PAGE)
    shown = listing.rows
    query = "SELECT trace_id, case_json FROM trace_rows WHERE session_id = ? AND start_time BETWEEN ? AND ?"
    cases = dict(con.execute(query, [session_id, shown[0].start_time, shown[-1].start_time]).fetchall())
    feedback = feedback_on(con, Condition("session_id = ? AND start_time BETWEEN ? AND ?", during))
    for turn in shown:
        turn.case, turn.feedback = decode_case(cases[turn.trace_id]), feedback[turn.trace_id]
    return Transcript(session, listing, whole, bad_turn, bad_page)
