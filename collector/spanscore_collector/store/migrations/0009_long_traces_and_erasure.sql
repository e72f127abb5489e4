-- Long traces are rebuilt later or set aside, log records know when they arrived, and erasure outlasts pruning by age.

ALTER TABLE trace_rows ADD COLUMN rebuilds INTEGER;
ALTER TABLE trace_rows ADD COLUMN root_arrived BOOLEAN;
ALTER TABLE trace_rows ADD COLUMN behind BOOLEAN;
ALTER TABLE trace_rows ADD COLUMN set_aside VARCHAR;
COMMENT ON COLUMN trace_rows.rebuilds IS 'For a long trace, how often it has been rebuilt since its root came. NULL for any other.';
COMMENT ON COLUMN trace_rows.root_arrived IS 'For a long trace, whether its root is among the stored spans.';
COMMENT ON COLUMN trace_rows.behind IS 'Records have been stored since the case was rebuilt.';
COMMENT ON COLUMN trace_rows.set_aside IS 'See traces.set_aside.';

CREATE OR REPLACE VIEW traces_with_cases AS
SELECT
    trace_id, name, service, version, user_id, session_id, start_time, end_time, duration_ms, span_count, error,
    case_bytes IS NOT NULL AS is_case,
    input, output, llm_calls, tool_calls, input_tokens, output_tokens, cost,
    root_span_id IS NOT NULL AS finished,
    (root_span_id IS NOT NULL OR imported OR received_at < now() - INTERVAL 10 MINUTES) AND behind IS NOT TRUE AS settled,
    sample_probability, metadata, root_span_id, received_at, case_digest, case_bytes, set_aside, case_json
FROM trace_rows
WHERE span_count > 0;
COMMENT ON VIEW traces_with_cases IS 'Internal. traces, and the encoded case as case_json. Parquet exports hold this.';

CREATE OR REPLACE VIEW traces AS SELECT * EXCLUDE (case_json) FROM traces_with_cases;
COMMENT ON VIEW traces IS 'One row for each trace. --where conditions use these columns.';
COMMENT ON COLUMN traces.trace_id IS '32 lower-case hex digits.';
COMMENT ON COLUMN traces.name IS 'The name of the root span.';
COMMENT ON COLUMN traces.service IS 'service.name.';
COMMENT ON COLUMN traces.version IS 'service.version.';
COMMENT ON COLUMN traces.user_id IS 'The end user, if the spans name one.';
COMMENT ON COLUMN traces.session_id IS 'The conversation, if the spans name one.';
COMMENT ON COLUMN traces.start_time IS 'When the trace started.';
COMMENT ON COLUMN traces.end_time IS 'When it ended.';
COMMENT ON COLUMN traces.duration_ms IS 'Its latency. NULL if the root span has no believable start or end.';
COMMENT ON COLUMN traces.span_count IS 'Spans stored so far.';
COMMENT ON COLUMN traces.error IS 'The application failed.';
COMMENT ON COLUMN traces.is_case IS 'The trace holds LLM work, so it has a test case. False for health checks and the like.';
COMMENT ON COLUMN traces.input IS 'The question, as plain text.';
COMMENT ON COLUMN traces.output IS 'The final answer, as plain text.';
COMMENT ON COLUMN traces.llm_calls IS 'Its rows in llm_calls.';
COMMENT ON COLUMN traces.tool_calls IS 'Its rows in tool_calls.';
COMMENT ON COLUMN traces.input_tokens IS 'Over its model calls, cached tokens included. NULL if a call that did not fail has no count.';
COMMENT ON COLUMN traces.output_tokens IS 'Over its model calls. NULL if a call that did not fail has no count.';
COMMENT ON COLUMN traces.cost IS 'US dollars. NULL unless every successful model call has a price.';
COMMENT ON COLUMN traces.finished IS 'The root span has arrived.';
COMMENT ON COLUMN traces.settled IS 'Ready to score: finished, or imported, or nothing has arrived for 10 minutes. Never while a long trace waits to be rebuilt.';
COMMENT ON COLUMN traces.sample_probability IS 'The chance that the application kept this trace; NULL when unknown.';
COMMENT ON COLUMN traces.metadata IS 'What the application attached to the trace.';
COMMENT ON COLUMN traces.root_span_id IS 'NULL while the root is missing.';
COMMENT ON COLUMN traces.received_at IS 'When its latest span or log record arrived.';
COMMENT ON COLUMN traces.case_digest IS 'Identifies the content of the case. When a late span changes it, older scores are stale.';
COMMENT ON COLUMN traces.case_bytes IS 'The size of the encoded case.';
COMMENT ON COLUMN traces.set_aside IS 'Why a long trace has no case, although its spans are kept. NULL for any other.';

ALTER TABLE logs ADD COLUMN received_at TIMESTAMPTZ;
COMMENT ON COLUMN logs.received_at IS 'When a record outside any trace was stored. It decides the age if the time cannot be true.';
UPDATE logs SET received_at = now() WHERE trace_id IS NULL AND time NOT BETWEEN '2020-01-01Z' AND now() + INTERVAL 24 HOURS;

CREATE TABLE conversation_owners (
    session_digest VARCHAR NOT NULL,
    user_digest VARCHAR NOT NULL,
    noted_at TIMESTAMPTZ NOT NULL
);
COMMENT ON TABLE conversation_owners IS 'Internal. Whose a conversation is, once the turn that said so has been pruned by age.';
COMMENT ON COLUMN conversation_owners.session_digest IS 'SHA-256 of the session id.';
COMMENT ON COLUMN conversation_owners.user_digest IS 'SHA-256 of the user id.';
COMMENT ON COLUMN conversation_owners.noted_at IS 'When a turn of it was last pruned.';
