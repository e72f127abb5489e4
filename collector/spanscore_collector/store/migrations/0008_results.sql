-- One rule makes a case passed, failed or unchecked, and a rate is over what was checked.

CREATE TABLE withheld_errors (
    case_digest VARCHAR NOT NULL,
    metric_key VARCHAR NOT NULL,
    method VARCHAR NOT NULL,
    scored_at TIMESTAMPTZ NOT NULL,
    sample_rate DOUBLE,
    start_time TIMESTAMPTZ,
    trace_id VARCHAR,
    session_id VARCHAR
);
COMMENT ON TABLE withheld_errors IS 'Internal. Errors that were not allowed to replace a fresh verdict, so that the server does not try again at once.';

COMMENT ON COLUMN scores.stale IS 'A late span or a new turn has changed the case since it was scored. Feedback does not.';
COMMENT ON COLUMN attempts.outcome IS 'passed, failed or, if it is unchecked, error or not_applicable. See also case_results.';

-- The rule of results/outcomes.py: 0 not applicable, 1 passed, 2 no evidence, 3 error, 4 failed. A case has the highest
-- rank of its scores, and 4 if it crashed.
CREATE MACRO standing_rank(status, passed, evidence_missing, crashed) AS CASE
    WHEN status = 'not_applicable' AND evidence_missing IS NOT TRUE THEN 0
    WHEN crashed OR NOT passed THEN 4
    WHEN passed THEN 1
    WHEN status = 'error' THEN 3
    ELSE 2
END::TINYINT;
CREATE MACRO outcome_of(standing) AS CASE WHEN standing = 4 THEN 'failed' WHEN standing = 1 THEN 'passed'
    WHEN standing IS NOT NULL THEN 'unchecked' END;

CREATE MACRO fault_origins() AS
    ['application', 'retrieval', 'tool_choice', 'tool_arguments', 'tool_execution', 'loop', 'generation', 'none'];
-- The least is the first fault: in the earliest turn, then at the earliest stage.
CREATE MACRO fault_order(turn, origin) AS
    coalesce(turn::BIGINT, 1000000) * 10 + coalesce(list_position(fault_origins(), origin), 8);
CREATE MACRO fault_origin(fault) AS fault_origins()[fault % 10];
CREATE MACRO fault_turn(fault) AS nullif(fault // 10, 1000000);

-- An aggregate: the weight of a case that is seen through any of its scores that are `wanted`; 0 if none is. Samples by
-- trace are nested, so among them the best chance counts, and likewise among those by session. The two kinds are
-- independent, so a case that is in both has been counted twice, and their product takes that back.
CREATE MACRO weight_of_any(wanted, weight, stored_weight, by_session) AS
    coalesce(min(CASE WHEN wanted AND NOT by_session THEN weight END), 0)
    + coalesce(min(CASE WHEN wanted AND by_session THEN weight END), 0)
    - coalesce(
        min(CASE WHEN wanted AND NOT by_session THEN weight END) * min(CASE WHEN wanted AND by_session THEN weight END)
        / min(weight / stored_weight), 0
    );

-- A digest covers its case's id, so joining on it finds the trace and leaves out stale scores at once. Its hash joins
-- faster than the text. The columns of a conversation's first turn stand for the conversation. Joining on the start
-- lets a condition on time skip the older rows of both tables.
CREATE VIEW fresh_scores AS
WITH
made AS NOT MATERIALIZED (
    SELECT case_id, metric, method, status, passed, evidence_missing, stage, turn, reason, span_ids, trace_id, start_time,
        case_digest AS scored_digest,
        hash(case_digest) AS case_key,
        sample_rate IS NOT NULL AS rated,
        1 / coalesce(inclusion_probability, sample_rate) AS weight,
        1 / sample_rate AS stored_weight,
        inclusion_probability IS NOT NULL AS upstream_known,
        coalesce(by_session, false) AS by_session
    FROM score_rows
    WHERE run_id IS NULL
),
traffic AS NOT MATERIALIZED (FROM traces ANTI JOIN run_traces USING (trace_id)),
conversations AS NOT MATERIALIZED (
    SELECT scored.start_time, md5(string_agg(case_digest, '' ORDER BY turns.start_time, trace_id)) AS case_digest,
        arg_min(trace_id, (turns.start_time, trace_id)) AS first_turn,
        list_position(list(error ORDER BY turns.start_time, trace_id), true) AS crashed_turn
    FROM (SELECT DISTINCT case_id, start_time FROM made WHERE trace_id IS NULL) scored
    JOIN traces turns ON turns.session_id = scored.case_id AND turns.is_case
    GROUP BY scored.case_id, scored.start_time
),
joined AS NOT MATERIALIZED (
    SELECT s.* EXCLUDE (trace_id, start_time), false AS conversation,
        coalesce(t.error, false) AS crashed, NULL::INTEGER AS crashed_turn, t.*
    FROM made s JOIN traffic t ON hash(t.case_digest) = s.case_key AND t.start_time = s.start_time
    UNION ALL
    SELECT s.* EXCLUDE (trace_id, start_time), true AS conversation, crashed_turn IS NOT NULL, crashed_turn, t.*
    FROM made s
    JOIN conversations c ON c.case_digest = s.scored_digest AND c.start_time = s.start_time
    JOIN traffic t ON t.trace_id = c.first_turn AND t.start_time = c.start_time
    WHERE s.trace_id IS NULL
)
SELECT *, standing_rank(status, passed, evidence_missing, crashed) AS standing,
    CASE WHEN crashed THEN 4 ELSE standing END AS case_standing,
    least(
        CASE WHEN NOT passed THEN fault_order(turn, stage) END,
        CASE WHEN crashed THEN fault_order(crashed_turn, 'application') END
    ) AS fault
FROM joined;
COMMENT ON VIEW fresh_scores IS 'Internal. The scores of live traffic that are not stale, each with its standing, its weight and every column of traces.';

CREATE OR REPLACE VIEW rated_scores AS FROM fresh_scores WHERE rated;
COMMENT ON VIEW rated_scores IS 'Internal. The fresh scores that count towards rates.';

CREATE VIEW case_results AS
WITH
seen AS NOT MATERIALIZED (
    SELECT case_id, conversation, CASE WHEN NOT conversation THEN trace_id END AS trace_id, session_id, start_time,
        service, version, case_standing AS standing, fault, rated, weight, stored_weight, by_session,
        CASE WHEN standing >= 2 AND fault_origin(fault) IS DISTINCT FROM 'application'
            THEN {'metric': metric, 'reason': reason, 'span_ids': span_ids}
        END AS why
    FROM fresh_scores
    UNION ALL BY NAME
    SELECT trace_id AS case_id, false AS conversation, trace_id, session_id, start_time, service, version,
        4 AS standing, fault_order(NULL, 'application') AS fault
    FROM traces ANTI JOIN run_traces USING (trace_id)
    WHERE error AND is_case
),
of_traffic AS NOT MATERIALIZED (
    SELECT case_id, conversation, trace_id, session_id, start_time, service, version,
        outcome_of(max(standing)) AS outcome, min(fault) AS first_fault,
        arg_min_null(why, (coalesce(fault, 2 ** 53), -standing, why.metric)) AS why,
        outcome_of(max(standing) FILTER (rated)) AS rated_outcome,
        CASE WHEN bool_or(rated) THEN weight_of_any(true, weight, stored_weight, by_session) END AS case_weight,
        CASE WHEN bool_or(rated) THEN weight_of_any(standing = 4, weight, stored_weight, by_session) END AS failure_weight
    FROM seen
    GROUP BY case_id, conversation, trace_id, session_id, start_time, service, version
),
of_runs AS NOT MATERIALIZED (
    SELECT a.run_id, a.case_id, a.trace_id, a.session_id, a.trace_id IS NULL AND len(a.trace_ids) > 0 AS conversation,
        coalesce(s.start_time, r.started_at) AS start_time, a.reason,
        CASE WHEN a.outcome IN ('passed', 'failed') THEN a.outcome ELSE 'unchecked' END AS outcome,
        CASE WHEN a.app_error IS NOT NULL
            THEN fault_order(coalesce(
                list_position([json_exists(turn, '$.error') FOR turn IN json_extract(TRY_CAST(a.case_json AS JSON), '$.turns[*]')], true),
                nullif(json_array_length(TRY_CAST(a.case_json AS JSON), '$.turns'), 0)
            ), 'application')
        END AS crash,
        least(s.fault, crash) AS first_fault,
        CASE WHEN s.fault < crash OR crash IS NULL THEN s.why END AS why
    FROM attempts a
    JOIN runs r USING (run_id)
    LEFT JOIN (
        SELECT run_id, case_id, min(start_time) AS start_time,
            min(fault_order(turn, stage)) FILTER (NOT passed) AS fault,
            arg_min(
                {'metric': metric, 'span_ids': span_ids},
                (-standing_rank(status, passed, evidence_missing, false), fault_order(turn, stage), metric)
            ) FILTER (standing_rank(status, passed, evidence_missing, false) >= 2) AS why
        FROM score_rows WHERE run_id IS NOT NULL GROUP BY run_id, case_id
    ) s USING (run_id, case_id)
)
SELECT case_id, outcome, fault_origin(first_fault) AS first_fault, fault_turn(first_fault) AS turn,
    why.metric AS metric,
    coalesce(why.reason, CASE outcome WHEN 'failed' THEN 'the application failed' WHEN 'unchecked' THEN 'no metric applied' END)
        AS reason,
    why.span_ids AS span_ids, conversation, trace_id, session_id, NULL::VARCHAR AS run_id, start_time, service, version,
    rated_outcome, case_weight AS weight, failure_weight
FROM of_traffic
UNION ALL BY NAME
SELECT case_id, outcome, fault_origin(first_fault) AS first_fault, fault_turn(first_fault) AS turn,
    why.metric AS metric, reason, why.span_ids AS span_ids, conversation, trace_id, session_id, run_id, start_time
FROM of_runs;
COMMENT ON VIEW case_results IS 'One row for each case of live traffic that has a fresh score or crashed, and for each attempt of a run.';
COMMENT ON COLUMN case_results.case_id IS 'As in scores.';
COMMENT ON COLUMN case_results.outcome IS 'failed if a metric failed or the application crashed; else unchecked if a metric errored or lacked its evidence, or none applied; else passed.';
COMMENT ON COLUMN case_results.first_fault IS 'Where a failure starts: a stage as in scores, application for a crash or time-out, or none if the metric blames no stage.';
COMMENT ON COLUMN case_results.turn IS 'In a conversation, the turn of the first fault.';
COMMENT ON COLUMN case_results.metric IS 'The one that found the first fault, or that left the case unchecked.';
COMMENT ON COLUMN case_results.reason IS 'Why it did not pass.';
COMMENT ON COLUMN case_results.span_ids IS 'The spans that the metric blames.';
COMMENT ON COLUMN case_results.conversation IS 'The case is a whole session. Its turns may be cases too.';
COMMENT ON COLUMN case_results.trace_id IS 'NULL for a conversation or a ready-made case.';
COMMENT ON COLUMN case_results.session_id IS 'The conversation, if any.';
COMMENT ON COLUMN case_results.run_id IS 'NULL for live traffic.';
COMMENT ON COLUMN case_results.start_time IS 'When the case started or, for a ready-made one, its run.';
COMMENT ON COLUMN case_results.service IS 'As in traces, for live traffic. That of the first turn of a conversation.';
COMMENT ON COLUMN case_results.version IS 'Likewise.';
COMMENT ON COLUMN case_results.rated_outcome IS 'Its outcome in the rates of live traffic, which count only the scores that a sample drew. NULL if it is in no rate.';
COMMENT ON COLUMN case_results.weight IS 'How many cases of live traffic it stands for. NULL if it is in no rate.';
COMMENT ON COLUMN case_results.failure_weight IS 'How many failed ones. It is above weight if only a more rarely sampled metric failed it.';

-- For each metric and each value of a key, the counts and the rate. `scored` is a view with the columns used here.
CREATE MACRO rates_of(scored, grouping_key, condition) AS TABLE
WITH
clusters AS (
    SELECT metric, method, conversation, grouping_key AS key, coalesce(session_id, case_id) AS cluster,
        count(*) FILTER (standing = 1) AS n_passed, count(*) FILTER (standing = 4) AS n_failed, count(*) AS n,
        sum(checked_weight) AS w, sum(passed_weight) AS y, sum(weight) AS total, sum(rarest * rarest) AS rarest,
        bool_and(upstream_known) AS upstream_known
    FROM query_table(scored) AS traces
    WHERE condition
    GROUP BY ALL
),
sums AS (
    SELECT metric, method, conversation, key, sum(n_passed)::BIGINT AS passed, sum(n_failed)::BIGINT AS failed,
        sum(n)::BIGINT AS cases, sum(total) AS traffic, bool_and(upstream_known) AS upstream_known,
        CASE WHEN sum(w) > 1e-9 AND passed + failed > 0 THEN sum(w) END AS sum_w,
        CASE WHEN sum_w IS NOT NULL THEN least(1, greatest(0, sum(y) / sum_w)) END AS rate,
        -- As in trends/rates.py: the unseen case of the interval weighs as the most rarely sampled metric does.
        greatest(0, sum(rarest) - sum(w * w)) AS more,
        sum(w * w) + more AS sum_ww, sum(w * y) + rate * more AS sum_wy, sum(y * y) + rate * rate * more AS sum_yy
    FROM clusters
    GROUP BY metric, method, conversation, key
)
SELECT key, metric, method, conversation, rate AS pass_rate,
    least(rate, rate_bound(sum_w, rate * sum_w, sum_ww, sum_wy, sum_yy, 0)) AS low,
    greatest(rate, rate_bound(sum_w, rate * sum_w, sum_ww, sum_wy, sum_yy, 1)) AS high,
    cases, traffic, upstream_known, passed, failed, cases - passed - failed AS unchecked,
    CASE WHEN unchecked > 0 THEN least(1, greatest(0, 1 - coalesce(sum_w, 0) / traffic)) ELSE 0 END AS unchecked_share
FROM sums
ORDER BY metric, method, conversation, key;

CREATE VIEW metric_units AS
SELECT *, CASE WHEN standing IN (1, 4) THEN weight ELSE 0 END AS checked_weight,
    CASE WHEN standing = 1 THEN weight ELSE 0 END AS passed_weight, 0 AS rarest
FROM rated_scores WHERE standing > 0;
COMMENT ON VIEW metric_units IS 'Internal. What pass_rates adds up.';

-- A pass is seen as a case to which some metric applied, less one to which some metric denied a pass.
CREATE VIEW case_units AS
SELECT NULL::VARCHAR AS metric, NULL::VARCHAR AS method, c.* EXCLUDE (trace_id, start_time), t.*
FROM (
    SELECT case_id, conversation, trace_id, start_time, max(s.case_standing) AS standing,
        bool_and(s.upstream_known) AS upstream_known,
        weight_of_any(true, s.weight, stored_weight, by_session) AS weight,
        weight_of_any(case_standing > 0, s.weight, stored_weight, by_session)
            - weight_of_any(case_standing > 1, s.weight, stored_weight, by_session) AS passed_weight,
        passed_weight + weight_of_any(case_standing = 4, s.weight, stored_weight, by_session) AS checked_weight,
        CASE WHEN max(s.case_standing) IN (1, 4) THEN max(s.weight) FILTER (case_standing > 0) ELSE 0 END AS rarest
    FROM rated_scores s
    GROUP BY case_id, conversation, trace_id, start_time
) c
JOIN traces t USING (trace_id, start_time);
COMMENT ON VIEW case_units IS 'Internal. What case_rates adds up.';

CREATE OR REPLACE MACRO pass_rates(grouping_key, condition := true) AS TABLE
FROM rates_of('metric_units', grouping_key, condition);
CREATE MACRO case_rates(grouping_key, condition := true) AS TABLE
SELECT * EXCLUDE (metric, method) FROM rates_of('case_units', grouping_key, condition);

CREATE OR REPLACE VIEW daily_rates AS SELECT * RENAME (key AS day) FROM pass_rates(make_timestamp(epoch_us(start_time))::DATE);
COMMENT ON VIEW daily_rates IS 'The weighted pass rate of live traffic for each metric and day. The macro pass_rates(EXPRESSION) gives the same for any grouping, and case_rates(EXPRESSION) for whole cases.';
COMMENT ON COLUMN daily_rates.day IS 'In UTC.';
COMMENT ON COLUMN daily_rates.metric IS 'As in scores.';
COMMENT ON COLUMN daily_rates.method IS 'As in scores.';
COMMENT ON COLUMN daily_rates.conversation IS 'The cases are whole conversations, not single traces.';
COMMENT ON COLUMN daily_rates.pass_rate IS 'From 0 to 1, among the cases that were checked; NULL if none was. Stale scores and evaluation runs are left out.';
COMMENT ON COLUMN daily_rates.low IS 'The lower end of its 95% interval, with sessions as clusters.';
COMMENT ON COLUMN daily_rates.high IS 'The upper end.';
COMMENT ON COLUMN daily_rates.cases IS 'The scored cases to which the metric applied: passed, failed and unchecked.';
COMMENT ON COLUMN daily_rates.traffic IS 'How many cases they stand for.';
COMMENT ON COLUMN daily_rates.upstream_known IS 'False if the application did not say at what rate it kept some of them.';
COMMENT ON COLUMN daily_rates.passed IS 'A count, not weighted.';
COMMENT ON COLUMN daily_rates.failed IS 'Crashes of the application included.';
COMMENT ON COLUMN daily_rates.unchecked IS 'The metric errored, or lacked its evidence.';
COMMENT ON COLUMN daily_rates.unchecked_share IS 'Their weighted share of the cases.';

CREATE OR REPLACE VIEW version_rates AS
SELECT key.version AS version, * EXCLUDE (key), key.service AS service
FROM pass_rates({'service': traces.service, 'version': traces.version});
COMMENT ON VIEW version_rates IS 'The weighted pass rate of live traffic for each metric, service and version.';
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
COMMENT ON COLUMN version_rates.passed IS 'As in daily_rates.';
COMMENT ON COLUMN version_rates.failed IS 'As in daily_rates.';
COMMENT ON COLUMN version_rates.unchecked IS 'As in daily_rates.';
COMMENT ON COLUMN version_rates.unchecked_share IS 'As in daily_rates.';
COMMENT ON COLUMN version_rates.service IS 'As in traces.';
