"""Finds the traces that a list shows."""

from collections import Counter
from collections.abc import Collection
from types import SimpleNamespace

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore_collector.store.tables import IN_JSON_LIST, json_list
from spanscore_scorer.browse.conditions import Condition, all_of, given, grouped, records
from spanscore_scorer.browse.feedback import feedback_on
from spanscore_scorer.browse.filters import STEPS, CaseFilters
from spanscore_scorer.browse.metadata import metadata_pairs
from spanscore_scorer.browse.paging import Listing, read_page
from spanscore_scorer.browse.search import search
from spanscore_scorer.results.outcomes import ORIGINS
from spanscore_scorer.results.phrases import stage_name

ORDERS = {
    "newest": "start_time DESC",
    "oldest": "start_time",
    "slowest": "duration_ms DESC NULLS LAST",
    "costliest": "cost DESC NULLS LAST",
}
MOST_CHOICES = 200
LONGEST_CHOICE = 100


def find_traces(con: DuckDBPyConnection, filters: CaseFilters) -> Listing[SimpleNamespace]:
    """One page of traces, each with its scores."""
    order, during = f"{ORDERS[filters.sort]}, trace_id", filters.during()
    where = all_of(
        during,
        filters.on_traces(),
        given(("error = ?", filters.status and filters.status == "error")),
        filters.on_scores("trace_id", during),
        filters.on_feedback("trace_id"),
        search(filters.q),
    )
    # The page is chosen first, so that only its own questions and answers are decompressed.
    query = f"SELECT trace_id, start_time, duration_ms, cost FROM traces WHERE {where.sql}"
    chosen = read_page(con, query, where.params, order, filters.page)
    if not chosen.rows:
        return chosen
    trace_ids, times = [row.trace_id for row in chosen.rows], [row.start_time for row in chosen.rows]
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
    feedback = feedback_on(con, these)
    for row in rows:
        row.scores, row.feedback = scores[row.trace_id], feedback[row.trace_id]
        for score in row.scores:
            score.stale = not score.run_id and score.case_digest != row.case_digest
    return chosen._replace(rows=rows)


def score_marks(con: DuckDBPyConnection, where: Condition) -> list[SimpleNamespace]:
    columns = "trace_id, session_id, metric, status, passed, evidence_missing, turn, case_digest, run_id"
    return records(con, f"SELECT {columns} FROM score_rows WHERE {where.sql} ORDER BY metric", where.params)


def filter_choices(con: DuckDBPyConnection, filters: CaseFilters) -> dict[str, Collection[str]]:
    """What occurs in the time that is shown. Versions are those of the chosen service."""

    def distinct(column: str, table: str, service: str | None = None) -> list[str]:
        where = all_of(filters.during(), given(("service = ?", service)))
        query = f"SELECT DISTINCT {column} FROM {table} WHERE {where.sql} ORDER BY 1 LIMIT {MOST_CHOICES}"
        return [value for (value,) in con.execute(query, where.params).fetchall() if value is not None]

    return {
        "service": distinct("service", "traces"),
        "version": distinct("version", "traces", filters.service),
        "metric": distinct("metric", "score_rows"),
        "tool": distinct("name", "tool_calls"),
        "agent": distinct("agent", STEPS),
        "model": distinct("model", "llm_calls"),
        "metadata": _usual_metadata(con, filters),
        "stage": {name: stage_name(name) for name in ORIGINS},
    }


def _usual_metadata(con: DuckDBPyConnection, filters: CaseFilters) -> list[str]:
    """The commonest pairs of the latest traces."""
    where = all_of(filters.during(), Condition("metadata::VARCHAR <> '{}'", []))
    query = f"SELECT metadata FROM traces WHERE {where.sql} ORDER BY start_time DESC LIMIT {MOST_CHOICES}"
    rows = con.execute(query, where.params).fetchall()
    pairs = Counter(f"{key}={value}" for (text,) in rows for key, value in metadata_pairs(json.decode(text)))
    return sorted(pair for pair, _ in pairs.most_common(MOST_CHOICES // 4) if len(pair) <= LONGEST_CHOICE)
