"""Finds the traces that a list shows."""

import re
from collections.abc import Collection
from datetime import datetime
from types import SimpleNamespace

from duckdb import DuckDBPyConnection

from spanscore_collector.store.tables import IN_JSON_LIST, json_list
from spanscore_scorer.browse.conditions import Condition, all_of, given, grouped, records
from spanscore_scorer.browse.filters import PAGE_ROWS, CaseFilters
from spanscore_scorer.results.outcomes import ORIGINS
from spanscore_scorer.results.phrases import stage_name

ORDERS = {
    "newest": "start_time DESC",
    "oldest": "start_time",
    "slowest": "duration_ms DESC NULLS LAST",
    "costliest": "cost DESC NULLS LAST",
}
MOST_CHOICES = 200
LATEST_TRACES = 5000


def find_traces(con: DuckDBPyConnection, filters: CaseFilters) -> list[SimpleNamespace]:
    """One page of traces, each with its scores."""
    order = f"{ORDERS[filters.sort]}, trace_id"
    # The page is chosen first, so that only its own questions and answers are decompressed.
    chosen = _choose_among_latest(con, filters, order) or _choose(con, filters, order, filters.during())
    if not chosen:
        return []
    trace_ids, times = zip(*chosen, strict=True)
    these = Condition(
        f"trace_id {IN_JSON_LIST} AND start_time BETWEEN ? AND ?", [json_list(trace_ids), min(times), max(times)]
    )
    query = f"""
        SELECT trace_id, name, service, session_id, start_time, duration_ms, span_count, error, finished, cost,
            input[:600] AS input, output[:600] AS output, input_tokens + coalesce(output_tokens, 0) AS tokens,
            case_digest, trace_id IN (SELECT trace_id FROM run_traces) AS of_run
        FROM traces WHERE {these.sql} ORDER BY {order}"""
    rows = records(con, query, these.params)
    scores = grouped(score_marks(con, these), "trace_id")
    for row in rows:
        row.scores = scores[row.trace_id]
        for score in row.scores:
            score.stale = not score.run_id and score.case_digest != row.case_digest
    return rows


def _choose(con: DuckDBPyConnection, filters: CaseFilters, order: str, during: Condition) -> list[tuple[str, datetime]]:
    where = all_of(
        during,
        filters.on_traces(),
        given(("error = ?", filters.status and filters.status == "error")),
        filters.on_scores("trace_id", during),
        search(filters.q),
    )
    query = f"SELECT trace_id, start_time FROM traces WHERE {where.sql} ORDER BY {order} {filters.window}"
    return con.execute(query, where.params).fetchall()


def _choose_among_latest(
    con: DuckDBPyConnection, filters: CaseFilters, order: str
) -> list[tuple[str, datetime]] | None:
    """The page, if the latest traces fill it: then the text and scores of the others need not be read."""
    if filters.sort != "newest" or filters.outcome == "stale":  # a stale score may have another time than its trace
        return None
    during = filters.during()
    query = f"SELECT start_time FROM traces WHERE {during.sql} ORDER BY start_time DESC LIMIT 1 OFFSET {LATEST_TRACES}"
    if not (bound := con.execute(query, during.params).fetchall()):
        return None
    chosen = _choose(con, filters, order, all_of(during, Condition("start_time >= ?", list(bound[0]))))
    return chosen if len(chosen) > PAGE_ROWS else None


def search(text: str | None) -> Condition:
    """Words in the question, the answer or the name, or else an id."""
    if not (text := (text or "").strip()):
        return all_of()
    if re.fullmatch("[0-9a-fA-F]{32}", text):
        return Condition("? IN (trace_id, lower(session_id), lower(user_id))", [text.lower()])
    # Twice as fast as lowering each text.
    anywhere = " OR ".join(f"regexp_matches({name}, regexp_escape(?), 'i')" for name in ("name", "input", "output"))
    return Condition(f"starts_with(trace_id, lower(?)) OR ? IN (session_id, user_id) OR {anywhere}", [text] * 5)


def score_marks(con: DuckDBPyConnection, where: Condition) -> list[SimpleNamespace]:
    columns = "trace_id, session_id, metric, status, passed, evidence_missing, turn, case_digest, run_id"
    return records(con, f"SELECT {columns} FROM score_rows WHERE {where.sql} ORDER BY metric", where.params)


def filter_choices(con: DuckDBPyConnection, filters: CaseFilters) -> dict[str, Collection[str]]:
    """What occurs in the time that is shown."""
    during = filters.during()

    def distinct(column: str, table: str) -> list[str]:
        query = f"SELECT DISTINCT {column} FROM {table} WHERE {during.sql} ORDER BY 1 LIMIT {MOST_CHOICES}"
        return [value for (value,) in con.execute(query, during.params).fetchall() if value is not None]

    return {
        "service": distinct("service", "traces"),
        "version": distinct("version", "traces"),
        "metric": distinct("metric", "score_rows"),
        "stage": {name: stage_name(name) for name in ORIGINS},
    }
