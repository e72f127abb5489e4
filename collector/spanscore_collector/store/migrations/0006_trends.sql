-- Pass rates of live traffic, weighted back from the scored sample, for spanscore and for any DuckDB client.

-- A digest covers its case's id, so joining on it finds the trace and leaves out stale scores at once. Its hash joins
-- faster than the text. The columns of a conversation's first turn stand for the conversation.
CREATE VIEW rated_scores AS
WITH
sample AS NOT MATERIALIZED (
    SELECT case_id, metric, method, status, passed, stage, turn, trace_id, start_time, case_digest,
        hash(case_digest) AS case_key,
        1 / coalesce(inclusion_probability, sample_rate) AS weight,
        1 / sample_rate AS stored_weight,
        inclusion_probability IS NOT NULL AS upstream_known
    FROM score_rows
    WHERE run_id IS NULL AND sample_rate IS NOT NULL
),
traffic AS NOT MATERIALIZED (FROM traces ANTI JOIN run_traces USING (trace_id)),
conversations AS NOT MATERIALIZED (
    SELECT md5(string_agg(case_digest, '' ORDER BY start_time, trace_id)) AS case_digest,
        arg_min(trace_id, (start_time, trace_id)) AS first_turn
    FROM traces
    WHERE is_case AND session_id IN (SELECT case_id FROM sample WHERE trace_id IS NULL)
    GROUP BY session_id
)
SELECT s.* EXCLUDE (trace_id, start_time, case_digest), false AS conversation, t.*
FROM sample s JOIN traffic t ON hash(t.case_digest) = s.case_key AND t.start_time = s.start_time
UNION ALL
SELECT s.* EXCLUDE (trace_id, start_time, case_digest), true AS conversation, t.*
FROM sample s
JOIN conversations c ON c.case_digest = s.case_digest
JOIN traffic t ON t.trace_id = c.first_turn
WHERE s.trace_id IS NULL;
COMMENT ON VIEW rated_scores IS 'Internal. The scores that count towards rates, each with its weight and every column of traces.';

-- DuckDB has no incomplete beta function, so the density is summed over a grid of log odds.
CREATE MACRO beta_quantile(a, b, level) AS (
    WITH
    grid AS (SELECT ln(a / b) AS mode, sqrt(1 / a + 1 / b + 1 / (a * a) + 1 / (b * b)) / 100 AS step),
    cells AS (SELECT mode, step, mode + step * unnest(range(-1200, 1201)) AS z FROM grid),
    masses AS (
        SELECT z, step, exp(a * (z - mode) - (a + b) * ln((1 + exp(least(z, 700))) / (1 + exp(mode)))) AS mass
        FROM cells WHERE z < 700
    ),
    shares AS (SELECT z, step, mass, sum(mass) OVER (ORDER BY z) - level * sum(mass) OVER () AS past FROM masses)
    SELECT 1 / (1 + exp(-arg_min(z + step * (0.5 - past / mass), z))) FROM shares WHERE past >= 0 AND mass > 0
);

-- One end of the interval of statistics/weighted.py, from its five sums: the lower for side 0, the upper for side 1.
CREATE MACRO rate_bound(w, y, ww, wy, yy, side) AS (
    WITH
    unseen AS (SELECT ww / w AS typical),
    shifted AS (SELECT typical, (y + side * typical) / (w + typical) AS r FROM unseen),
    spread AS (
        SELECT r, (yy - 2 * r * wy + r * r * ww + (typical * (side - r)) ** 2) / (w + typical) ** 2 AS variance
        FROM shifted
    ),
    shape AS (SELECT r, CASE WHEN variance > 0 AND r BETWEEN 1e-12 AND 1 - 1e-12 THEN r * (1 - r) / variance END AS n FROM spread)
    SELECT coalesce(beta_quantile(r * n, (1 - r) * n, 0.025 + 0.95 * side), round(r)) FROM shape
);

CREATE MACRO pass_rates(grouping_key, condition := true) AS TABLE
WITH
clusters AS (
    SELECT metric, method, conversation, grouping_key AS key, coalesce(session_id, case_id) AS cluster,
        count(*) AS cases, sum(weight) AS w, sum(CASE WHEN passed THEN weight ELSE 0 END) AS y,
        bool_and(upstream_known) AS upstream_known
    FROM rated_scores AS traces
    WHERE status <> 'not_applicable' AND condition
    GROUP BY ALL
),
sums AS (
    SELECT metric, method, conversation, key, sum(cases)::BIGINT AS cases, bool_and(upstream_known) AS upstream_known,
        sum(w) AS sum_w, sum(y) AS sum_y, sum(w * w) AS sum_ww, sum(w * y) AS sum_wy, sum(y * y) AS sum_yy
    FROM clusters
    GROUP BY ALL
)
SELECT key, metric, method, conversation, sum_y / sum_w AS pass_rate,
    least(pass_rate, rate_bound(sum_w, sum_y, sum_ww, sum_wy, sum_yy, 0)) AS low,
    greatest(pass_rate, rate_bound(sum_w, sum_y, sum_ww, sum_wy, sum_yy, 1)) AS high,
    cases, sum_w AS traffic, upstream_known
FROM sums
ORDER BY metric, method, conversation, key;

CREATE VIEW daily_rates AS SELECT * RENAME (key AS day) FROM pass_rates(make_timestamp(epoch_us(start_time))::DATE);
COMMENT ON VIEW daily_rates IS 'The weighted pass rate of live traffic for each metric and day. The macro pass_rates(EXPRESSION) gives the same for any grouping.';
COMMENT ON COLUMN daily_rates.day IS 'In UTC.';
COMMENT ON COLUMN daily_rates.metric IS 'As in scores.';
COMMENT ON COLUMN daily_rates.method IS 'As in scores.';
COMMENT ON COLUMN daily_rates.conversation IS 'The cases are whole conversations, not single traces.';
COMMENT ON COLUMN daily_rates.pass_rate IS 'From 0 to 1. Errors count as not passed; stale scores and evaluation runs are left out.';
COMMENT ON COLUMN daily_rates.low IS 'The lower end of its 95% interval, with sessions as clusters.';
COMMENT ON COLUMN daily_rates.high IS 'The upper end.';
COMMENT ON COLUMN daily_rates.cases IS 'The scored cases to which the metric applied.';
COMMENT ON COLUMN daily_rates.traffic IS 'How many cases they stand for.';
COMMENT ON COLUMN daily_rates.upstream_known IS 'False if the application did not say at what rate it kept some of them.';

CREATE VIEW version_rates AS SELECT * RENAME (key AS version) FROM pass_rates(traces.version);
COMMENT ON VIEW version_rates IS 'The weighted pass rate of live traffic for each metric and version of the application.';
COMMENT ON COLUMN version_rates.version IS 'As in traces.';
COMMENT ON COLUMN version_rates.metric IS 'As in scores.';
COMMENT ON COLUMN version_rates.method IS 'As in scores.';
COMMENT ON COLUMN version_rates.conversation IS 'As in daily_rates.';
COMMENT ON COLUMN version_rates.pass_rate IS 'As in daily_rates.';
COMMENT ON COLUMN version_rates.low IS 'As in daily_rates.';
COMMENT ON COLUMN version_rates.high IS 'As in daily_rates.';
COMMENT ON COLUMN version_rates.cases IS 'As in daily_rates.';
COMMENT ON COLUMN version_rates.traffic IS 'As in daily_rates.';
COMMENT ON COLUMN version_rates.upstream_known IS 'As in daily_rates.';

CREATE TABLE announced_drops (
    watch VARCHAR NOT NULL,
    place VARCHAR,
    announced_at TIMESTAMPTZ
);
COMMENT ON TABLE announced_drops IS 'Internal. The drops that a webhook has accepted, so that each is sent once.';
