"""Finds the cases of live traffic that failed, crashed or got a thumbs-down, and reads those that are not yet filed."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any

from duckdb import DuckDBPyConnection
from msgspec import json, structs

from spanscore_collector.store import Spool, Store
from spanscore_collector.store.read.cases import Chosen, case_pages, decode, find_turns
from spanscore_collector.store.tables import stream
from spanscore_scorer.failures.symptoms import Finding, Symptom, read_symptom

VERSION = 1
"""Raise it when the same case would get another symptom."""
_PAGE_CASES = 10_000
_LONGEST_REASON = 1000

# A mark changes with all that a symptom is read from. A conversation is left out if one of its turns stands for it.
_FAILING = f"""
CREATE OR REPLACE TEMP TABLE failing AS
WITH
failed AS MATERIALIZED (
    SELECT case_id, conversation, session_id, trace_id, start_time, scored_digest, crashed, metric, method,
        fault_order(turn, stage) AS fault, hash(reason, span_ids) AS said
    FROM fresh_scores WHERE NOT passed
),
firsts AS (
    SELECT case_id, conversation, any_value(trace_id) AS trace_id, any_value(scored_digest) AS scored_digest,
        arg_min({{'metric': metric, 'method': method, 'said': said}}, (fault, metric, method)) AS first
    FROM failed f
    WHERE NOT crashed AND NOT (conversation AND EXISTS (
        FROM failed turn WHERE NOT turn.conversation AND turn.session_id = f.case_id AND turn.metric = f.metric
    ))
    GROUP BY case_id, conversation
),
disliked AS (SELECT trace_id, max(comment) AS comment FROM feedback WHERE NOT positive GROUP BY trace_id),
of_traces AS (
    SELECT t.trace_id AS case_id, false AS conversation, t.session_id, t.trace_id AS first_trace_id,
        t.start_time, t.start_time AS last_time, t.case_bytes, t.case_digest, t.service, first,
        d.trace_id IS NOT NULL AS thumbs_down, comment
    FROM (FROM traces ANTI JOIN run_traces USING (trace_id)) t
    LEFT JOIN (FROM firsts WHERE NOT conversation) f USING (trace_id)
    LEFT JOIN disliked d USING (trace_id)
    WHERE is_case AND (error OR f.case_id IS NOT NULL OR d.trace_id IS NOT NULL)
),
of_conversations AS (
    SELECT case_id, true, case_id, f.trace_id, min(start_time), max(start_time), sum(case_bytes)::BIGINT, scored_digest,
        any_value(service), first, count(d.trace_id) > 0, max(comment)
    FROM firsts f JOIN traces t ON t.session_id = f.case_id AND t.is_case
    LEFT JOIN disliked d ON d.trace_id = t.trace_id
    WHERE conversation
    GROUP BY case_id, f.trace_id, scored_digest, first
)
SELECT *, hash({VERSION}, case_id, case_digest, first, thumbs_down, comment) AS mark
FROM (FROM of_traces UNION ALL FROM of_conversations)
"""
_UNFILED = """
    SELECT f.case_id, epoch_us(f.start_time), epoch_us(last_time), case_bytes, conversation, f.session_id,
        first_trace_id, service, mark, thumbs_down, comment, s.metric, s.method, stage, turn, reason, span_ids, details
    FROM (FROM failing ANTI JOIN failure_rows USING (mark)) f
    LEFT JOIN (FROM score_rows WHERE run_id IS NULL AND NOT passed) s
        ON s.case_id = f.case_id AND s.metric = f.first.metric AND s.method = f.first.method
    WHERE conversation = ?
    ORDER BY f.start_time, f.case_id
"""
_details = json.Decoder(dict[str, Any] | None).decode


class Failed(Chosen, frozen=True, gc=False):
    conversation: bool
    session_id: str | None
    first_trace_id: str
    service: str | None
    mark: int
    thumbs_down: bool
    comment: str | None
    metric: str | None
    method: str
    stage: str | None
    turn: int | None
    reason: str
    span_ids: list[str]
    details: str | None

    def finding(self) -> Finding | None:
        if self.metric is None:
            return None
        details = _details(self.details) if self.details else None
        return Finding(self.metric, self.method, self.stage, self.turn, self.reason, self.span_ids, details)


def note_failing(con: DuckDBPyConnection) -> None:
    """Leaves them in the temporary table `failing`."""
    con.execute(_FAILING)


def spool_unfiled(con: DuckDBPyConnection, spool: Spool, *, conversations: bool) -> None:
    spool.extend(stream(con.execute(_UNFILED, [conversations])))


def read_unfiled(store: Store, spool: Spool, *, conversations: bool) -> Iterator[tuple[Failed, Symptom]]:
    """The store is not held while the cases are read."""
    for page in case_pages(starmap(Failed, spool), _PAGE_CASES):
        with store.read(drain=False) as con:
            turns = find_turns(con, page, conversations=conversations)
        for failed in page:
            for case, _ in decode([failed], turns, conversations=conversations):
                symptom = read_symptom(case, failed.finding(), failed.comment)
                reason = failed.reason or case.error or "The user gave a thumbs-down."
                yield structs.replace(failed, reason=reason[:_LONGEST_REASON], details=None), symptom
