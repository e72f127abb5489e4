-- One row for each case, metric, method and run. Scoring again replaces it.

CREATE TABLE score_rows (
    case_id VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    method VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    score DOUBLE,
    passed BOOLEAN,
    reason VARCHAR,
    span_ids VARCHAR[],
    stage VARCHAR,
    turn INTEGER,
    evidence_missing BOOLEAN,
    details JSON USING COMPRESSION zstd,
    trace_id VARCHAR,
    session_id VARCHAR,
    start_time TIMESTAMPTZ,
    scored_at TIMESTAMPTZ,
    run_id VARCHAR,
    inclusion_probability DOUBLE,
    sample_rate DOUBLE DEFAULT 1,
    by_session BOOLEAN,
    settings JSON,
    judge_model VARCHAR,
    prompt_version VARCHAR,
    judge_input_tokens BIGINT,
    judge_output_tokens BIGINT,
    judge_cost DOUBLE,
    metric_key VARCHAR,
    case_digest VARCHAR,
    expected_digest VARCHAR
);
COMMENT ON TABLE score_rows IS 'Internal. The table behind scores.';

CREATE VIEW scores AS
SELECT
    s.*,
    CASE
        WHEN s.run_id IS NOT NULL THEN false  -- a run keeps its own copy of each case
        WHEN s.trace_id IS NOT NULL THEN coalesce(s.case_digest <> t.case_digest, false)
        ELSE coalesce(s.case_digest <> c.case_digest, false)
    END AS stale
FROM score_rows s
LEFT JOIN trace_rows t ON t.trace_id = s.trace_id
LEFT JOIN (
    -- As in sessions, which would add up every session before it filters.
    SELECT session_id, md5(string_agg(case_digest, '' ORDER BY start_time, trace_id)) AS case_digest FROM traces
    WHERE session_id IN (SELECT session_id FROM score_rows WHERE trace_id IS NULL)
    GROUP BY session_id
) c ON c.session_id = s.case_id;
COMMENT ON VIEW scores IS 'The latest result for each case, metric and method.';
COMMENT ON COLUMN scores.case_id IS 'The trace id or, for a whole conversation, the session id.';
COMMENT ON COLUMN scores.metric IS 'Such as faithfulness.';
COMMENT ON COLUMN scores.method IS 'local or judge.';
COMMENT ON COLUMN scores.status IS 'scored, not_applicable or error.';
COMMENT ON COLUMN scores.score IS 'From 0 to 1, higher is better. NULL unless scored.';
COMMENT ON COLUMN scores.passed IS 'NULL unless scored.';
COMMENT ON COLUMN scores.reason IS 'Why, in words.';
COMMENT ON COLUMN scores.span_ids IS 'For a failure the spans to blame, the first faulty one first; otherwise those checked.';
COMMENT ON COLUMN scores.stage IS 'For a failure: retrieval, tool_choice, tool_arguments, tool_execution, loop or generation.';
COMMENT ON COLUMN scores.turn IS 'In a conversation, the first turn that went wrong, from 1.';
COMMENT ON COLUMN scores.evidence_missing IS 'Not applicable because the trace lacks something that it should have.';
COMMENT ON COLUMN scores.details IS 'The findings, such as the verdict on each claim.';
COMMENT ON COLUMN scores.trace_id IS 'NULL for a whole conversation.';
COMMENT ON COLUMN scores.session_id IS 'The conversation, if any.';
COMMENT ON COLUMN scores.start_time IS 'When the case started.';
COMMENT ON COLUMN scores.scored_at IS 'When the score was made.';
COMMENT ON COLUMN scores.run_id IS 'The evaluation run; NULL for scores of stored traffic.';
COMMENT ON COLUMN scores.inclusion_probability IS 'The chance that the case had of being scored: sample_rate times the rate at which the application kept traces. NULL when either is unknown.';
COMMENT ON COLUMN scores.sample_rate IS 'Its chance once it was stored, over all samples drawn so far. NULL for a score that counts towards no rate.';
COMMENT ON COLUMN scores.by_session IS 'It was drawn together with the rest of its session.';
COMMENT ON COLUMN scores.settings IS 'The settings and version of the metric.';
COMMENT ON COLUMN scores.judge_model IS 'NULL for the local method.';
COMMENT ON COLUMN scores.prompt_version IS 'The version of the prompts that the judge was given.';
COMMENT ON COLUMN scores.judge_input_tokens IS 'Tokens sent to the judge; cached verdicts take none.';
COMMENT ON COLUMN scores.judge_output_tokens IS 'Tokens of its replies.';
COMMENT ON COLUMN scores.judge_cost IS 'US dollars. NULL when the price of the judge is unknown.';
COMMENT ON COLUMN scores.metric_key IS 'Identifies the version and settings of the metric, and the judge.';
COMMENT ON COLUMN scores.case_digest IS 'Identifies the content that was scored.';
COMMENT ON COLUMN scores.expected_digest IS 'Identifies the expectations of the golden, if there was one.';
COMMENT ON COLUMN scores.stale IS 'A late span or a new turn has changed the case since it was scored.';

CREATE VIEW span_scores AS
SELECT
    s.case_id, s.metric, s.method, s.status, s.score, s.passed, s.reason, s.stage, s.stale,
    p.trace_id, p.span_id, p.name, p.kind, p.start_time, p.duration_ms
FROM (SELECT *, unnest(span_ids) AS span_id FROM scores) s
JOIN spans p ON p.span_id = s.span_id AND p.trace_id = coalesce(s.trace_id, p.trace_id);
COMMENT ON VIEW span_scores IS 'One row for each score and span that it points at.';
COMMENT ON COLUMN span_scores.case_id IS 'As in scores.';
COMMENT ON COLUMN span_scores.metric IS 'As in scores.';
COMMENT ON COLUMN span_scores.method IS 'As in scores.';
COMMENT ON COLUMN span_scores.status IS 'As in scores.';
COMMENT ON COLUMN span_scores.score IS 'As in scores.';
COMMENT ON COLUMN span_scores.passed IS 'As in scores.';
COMMENT ON COLUMN span_scores.reason IS 'As in scores.';
COMMENT ON COLUMN span_scores.stage IS 'As in scores.';
COMMENT ON COLUMN span_scores.stale IS 'As in scores.';
COMMENT ON COLUMN span_scores.trace_id IS 'As in spans.';
COMMENT ON COLUMN span_scores.span_id IS 'As in spans.';
COMMENT ON COLUMN span_scores.name IS 'As in spans.';
COMMENT ON COLUMN span_scores.kind IS 'As in spans.';
COMMENT ON COLUMN span_scores.start_time IS 'As in spans.';
COMMENT ON COLUMN span_scores.duration_ms IS 'As in spans.';
