"""Adds up the stored scores in SQL, to the few sums that a rate and its interval need."""

from datetime import timedelta

from spanscore_scorer.result import STAGES
from spanscore_scorer.sampling.dimensions import dimension_sql

MONDAY_US = 946_857_600 * 10**6
"""Buckets are counted from 3 January 2000, as DuckDB's time_bucket counts them."""

# A unit is one score or, with no metric, one whole case. Its outcome is 0 (not applicable), 1 (passed), 2 (error) or
# 3 (failed). A whole case and its failure each have their own weight, as they had their own chance of being seen.
_SUMS = """
WITH
rated AS MATERIALIZED (
    SELECT metric, method, conversation, {bucket} AS bucket, {label} AS label, case_key,
        CASE WHEN session_id IS NOT NULL THEN hash(session_id) END AS cluster, epoch_us(start_time) AS first_us,
        weight, stored_weight, upstream_known, by_session,
        CASE WHEN passed THEN 1 WHEN NOT passed THEN 3 WHEN status = 'error' THEN 2 ELSE 0 END::TINYINT AS outcome,
        CASE WHEN NOT passed THEN coalesce(turn, 1000000) * 10 + coalesce(list_position({stages}, stage), 9) END
            AS fault
    FROM rated_scores AS traces
    WHERE {condition}
),
units AS MATERIALIZED (
    SELECT * EXCLUDE (case_key, weight, by_session, fault), NULL::INTEGER AS stage,
        CASE WHEN outcome > 0 THEN weight ELSE 0 END AS w, CASE WHEN outcome = 1 THEN weight ELSE 0 END AS y,
        0 AS rarest
    FROM rated
    UNION ALL BY NAME
    SELECT first(conversation) AS conversation, first(bucket) AS bucket, first(label) AS label,
        first(cluster) AS cluster, first(first_us) AS first_us, min(stored_weight) AS stored_weight,
        first(upstream_known) AS upstream_known, max(outcome) AS outcome, min(fault) % 10 AS stage,
        {case_weight} AS w, w - {failure_weight} AS y, max(CASE WHEN outcome > 0 THEN weight ELSE 0 END) AS rarest
    FROM rated
    WHERE {whole_cases}
    GROUP BY case_key
),
cells AS MATERIALIZED (
    SELECT metric, method, conversation, bucket, label, cluster IS NULL AS alone, stage, outcome, upstream_known,
        count(*) AS cases, min(first_us) AS first_us, sum(stored_weight) AS stored, sum(rarest * rarest) AS rarest,
        sum(w) AS w, sum(y) AS y, sum(w * w) AS ww, sum(w * y) AS wy, sum(y * y) AS yy
    FROM units
    GROUP BY ALL
),
-- Sessions can be nearly as many as cases, so only the two sums that the variance needs are kept for each.
pieces AS (
    SELECT metric, method, conversation, bucket, label, cluster, sum(w) AS w, sum(y) AS y
    FROM units WHERE cluster IS NOT NULL
    GROUP BY ALL
),
clusters AS (
    SELECT {keys}, metric, method, conversation, sum(w) AS w, sum(y) AS y
    FROM pieces
    GROUP BY metric, method, conversation, cluster, GROUPING SETS ({groupings})
),
parts AS (
    SELECT {keys}, metric, method, conversation,
        sum(cases) FILTER (outcome = 1) AS passed, sum(cases) FILTER (outcome = 3) AS failed,
        sum(cases) FILTER (outcome = 2) AS errors, sum(cases) FILTER (outcome = 0) AS not_applicable,
        sum(cases) FILTER (NOT upstream_known) AS unknown, min(first_us) AS first_us, sum(stored) AS stored,
        sum(rarest) AS rarest, sum(w) AS w, sum(y) AS y,
        sum(ww) FILTER (alone) AS ww, sum(wy) FILTER (alone) AS wy, sum(yy) FILTER (alone) AS yy
    FROM cells
    GROUP BY metric, method, conversation, GROUPING SETS ({groupings})
    UNION ALL BY NAME
    SELECT part, metric, method, conversation, bucket, label, sum(w * w) AS ww, sum(w * y) AS wy, sum(y * y) AS yy
    FROM clusters
    GROUP BY ALL
)
SELECT part, metric, method, conversation, bucket, label, min(first_us) AS first_us,
    [sum(passed), sum(failed), sum(errors), sum(not_applicable), sum(unknown), sum(stored), sum(rarest)] AS counts,
    [sum(w), sum(y), sum(ww), sum(wy), sum(yy)] AS sums
FROM parts
GROUP BY ALL
UNION ALL BY NAME
SELECT 'stage' AS part, conversation, stage AS bucket, [sum(cases), sum(w - y)] AS counts
FROM cells WHERE stage IS NOT NULL
GROUP BY ALL
ORDER BY metric NULLS LAST, method, conversation, bucket, first_us, label
"""


def sums_query(condition: str, every: timedelta | None, by: str | None, *, whole_cases: bool) -> str:
    """Rows of part, metric, method, conversation, bucket (or stage), label, first time, counts and sums."""
    bucket = "NULL::BIGINT"
    if every:
        width = every // timedelta(microseconds=1)
        bucket = f"(epoch_us(start_time) - {MONDAY_US % width}) // {width} * {width} + {MONDAY_US % width}"
    # A column can be named only if some grouping set has it.
    parts = {"time": "bucket" if every else None, "group": "label" if by else None}
    wanted = {part: column for part, column in parts.items() if column}
    whens = "".join(f"WHEN grouping({column}) = 0 THEN '{part}' " for part, column in wanted.items())
    return _SUMS.format(
        condition=condition,
        whole_cases=whole_cases,
        bucket=bucket,
        label=dimension_sql(by) if by else "NULL::VARCHAR",
        stages=list(STAGES),
        case_weight=_weight_of_any("outcome > 0"),
        failure_weight=_weight_of_any("outcome > 1"),
        keys=f"CASE {whens}WHEN true THEN 'total' END AS part, {parts['time'] or 'NULL::BIGINT'} AS bucket, "
        f"{parts['group'] or 'NULL::VARCHAR'} AS label",
        groupings=", ".join(["()", *wanted.values()]),
    )


def _weight_of_any(condition: str) -> str:
    """The weight of a case that is seen through any of its scores that meet the condition; 0 if none does.

    Samples by trace are nested, so among them the best chance counts, and likewise among those by session. The two
    kinds are independent, so a case that is in both has been counted twice, and their product takes that back.
    """
    by_trace, by_session = (
        f"coalesce(min(CASE WHEN {condition} AND {kind} THEN weight END), 0)"
        for kind in ("NOT by_session", "by_session")
    )
    return f"({by_trace} + {by_session} - {by_trace} * {by_session} / min(weight / stored_weight))"
