"""Adds up the stored scores in SQL, to the few sums that a rate and its interval need."""

from datetime import timedelta

from spanscore_collector.store.tables import identifier
from spanscore_scorer.sampling.dimensions import dimension_sql

MONDAY_US = 946_857_600 * 10**6
"""Buckets are counted from 3 January 2000, as DuckDB's time_bucket counts them."""

# A unit is one score or, with no metric, one whole case; see the macro `standing_rank`. It stands for t cases, of which
# w were checked, y passed and f failed. For a whole case each has its own weight, as each had its own chance of being
# seen: a pass is a case to which some metric applied, less one to which some metric denied a pass.
_SUMS = """
WITH
rated AS MATERIALIZED (
    SELECT metric, method, conversation, {bucket} AS bucket, {label} AS label, case_key,
        CASE WHEN session_id IS NOT NULL THEN hash(session_id) END AS cluster, epoch_us(start_time) AS first_us,
        weight, stored_weight, upstream_known, by_session, standing, case_standing, fault
    FROM {source} AS traces
    WHERE {condition}
),
units AS MATERIALIZED (
    SELECT * EXCLUDE (case_key, weight, by_session, case_standing, fault), NULL::INTEGER AS stage,
        CASE WHEN standing > 0 THEN weight ELSE 0 END AS t, CASE WHEN standing = 1 THEN weight ELSE 0 END AS y,
        CASE WHEN standing = 4 THEN weight ELSE 0 END AS f, y + f AS w, 0 AS rarest
    FROM rated
    UNION ALL BY NAME
    SELECT first(conversation) AS conversation, first(bucket) AS bucket, first(label) AS label,
        first(cluster) AS cluster, first(first_us) AS first_us, min(stored_weight) AS stored_weight,
        first(upstream_known) AS upstream_known, max(case_standing) AS standing, min(fault) % 10 AS stage,
        weight_of_any(true, weight, stored_weight, by_session) AS t,
        weight_of_any(case_standing > 0, weight, stored_weight, by_session)
            - weight_of_any(case_standing > 1, weight, stored_weight, by_session) AS y,
        weight_of_any(case_standing = 4, weight, stored_weight, by_session) AS f, y + f AS w,
        CASE WHEN max(case_standing) IN (1, 4) THEN max(CASE WHEN case_standing > 0 THEN weight END) ELSE 0 END
            AS rarest
    FROM rated
    WHERE {whole_cases}
    GROUP BY case_key
),
cells AS MATERIALIZED (
    SELECT metric, method, conversation, bucket, label, cluster IS NULL AS alone, stage, standing, upstream_known,
        count(*) AS cases, min(first_us) AS first_us, sum(stored_weight) AS stored, sum(rarest * rarest) AS rarest,
        sum(w) AS w, sum(y) AS y, sum(t) AS t, {squares}
    FROM units
    GROUP BY ALL
),
-- Sessions can be nearly as many as cases, so only the sums that the variance needs are kept for each.
pieces AS (
    SELECT metric, method, conversation, bucket, label, cluster, sum(w) AS w, sum(y) AS y, sum(t) AS t
    FROM units WHERE cluster IS NOT NULL AND t <> 0
    GROUP BY ALL
),
clusters AS (
    SELECT {keys}, metric, method, conversation, sum(w) AS w, sum(y) AS y, sum(t) AS t
    FROM pieces
    GROUP BY metric, method, conversation, cluster, GROUPING SETS ({groupings})
),
parts AS (
    SELECT {keys}, metric, method, conversation,
        sum(cases) FILTER (standing = 1) AS passed, sum(cases) FILTER (standing = 4) AS failed,
        sum(cases) FILTER (standing = 3) AS errors, sum(cases) FILTER (standing = 2) AS no_evidence,
        sum(cases) FILTER (standing = 0) AS not_applicable,
        sum(cases) FILTER (NOT upstream_known) AS unknown, min(first_us) AS first_us, sum(stored) AS stored,
        sum(rarest) AS rarest, sum(w) AS w, sum(y) AS y, sum(t) AS t, {squares_alone}
    FROM cells
    GROUP BY metric, method, conversation, GROUPING SETS ({groupings})
    UNION ALL BY NAME
    SELECT part, metric, method, conversation, bucket, label, {squares}
    FROM clusters
    GROUP BY ALL
)
SELECT part, metric, method, conversation, bucket, label, min(first_us) AS first_us,
    [
        sum(passed), sum(failed), sum(errors), sum(no_evidence), sum(not_applicable), sum(unknown), sum(stored),
        sum(rarest)
    ] AS counts,
    [sum(w), sum(y), sum(ww), sum(wy), sum(yy)] AS sums,
    [sum(t), sum(t - w + y), sum(tt), sum(tb), sum(bb)] AS at_best
FROM parts
GROUP BY ALL
UNION ALL BY NAME
SELECT 'stage' AS part, conversation, stage AS bucket, [sum(cases), sum(w - y)] AS counts
FROM cells WHERE stage IS NOT NULL
GROUP BY ALL
ORDER BY metric NULLS LAST, method, conversation, bucket, first_us, label
"""
# At best, b of the t cases pass: all but those that were seen to fail.
_SQUARES = {
    "ww": "w * w",
    "wy": "w * y",
    "yy": "y * y",
    "tt": "t * t",
    "tb": "t * (t - w + y)",
    "bb": "(t - w + y) * (t - w + y)",
}


def sums_query(condition: str, every: timedelta | None, by: str | None, *, whole_cases: bool, source: str) -> str:
    """Rows of part, metric, method, conversation, bucket (or stage), label, first time, counts and two sets of sums.

    A label holds the group's value and, for a version, its service.
    """
    bucket = "NULL::BIGINT"
    if every:
        width = every // timedelta(microseconds=1)
        bucket = f"(epoch_us(start_time) - {MONDAY_US % width}) // {width} * {width} + {MONDAY_US % width}"
    no_label = "NULL::VARCHAR"
    service = "traces.service" if by == "version" else "NULL::VARCHAR"
    # A column can be named only if some grouping set has it.
    parts = {"time": "bucket" if every else None, "group": "label" if by else None}
    wanted = {part: column for part, column in parts.items() if column}
    whens = "".join(f"WHEN grouping({column}) = 0 THEN '{part}' " for part, column in wanted.items())
    return _SUMS.format(
        source=identifier(source),
        condition=condition,
        whole_cases=whole_cases,
        bucket=bucket,
        label=f"row({dimension_sql(by)}, {service})" if by else no_label,  # a list would take a third longer
        squares=", ".join(f"sum({product}) AS {name}" for name, product in _SQUARES.items()),
        squares_alone=", ".join(f"sum({name}) FILTER (alone) AS {name}" for name in _SQUARES),
        keys=f"CASE {whens}WHEN true THEN 'total' END AS part, {parts['time'] or 'NULL::BIGINT'} AS bucket, "
        f"{parts['group'] or no_label} AS label",
        groupings=", ".join(["()", *wanted.values()]),
    )
