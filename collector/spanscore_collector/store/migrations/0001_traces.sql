-- Spans and log records as received, and the tables that are derived from them.
-- There are no keys or indexes: the drain keeps rows unique, and finds them by time (see extents.py).

CREATE TABLE spanscore_migrations (
    version INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    applied_at TIMESTAMPTZ NOT NULL
);
COMMENT ON TABLE spanscore_migrations IS 'Internal. The migrations that have been applied; the highest number is the schema version.';
COMMENT ON COLUMN spanscore_migrations.version IS 'The number of the migration.';
COMMENT ON COLUMN spanscore_migrations.name IS 'Its file name.';
COMMENT ON COLUMN spanscore_migrations.applied_at IS 'When it was applied.';

CREATE TABLE spans (
    trace_id VARCHAR NOT NULL,
    span_id VARCHAR NOT NULL,
    parent_span_id VARCHAR,
    name VARCHAR,
    kind VARCHAR,
    service VARCHAR,
    start_time TIMESTAMPTZ,
    duration_ms DOUBLE,
    error BOOLEAN,
    status_message VARCHAR,
    attributes JSON USING COMPRESSION zstd,
    events JSON USING COMPRESSION zstd,
    links JSON,
    resource JSON,
    scope JSON,
    dialect VARCHAR,
    span_kind INTEGER,
    status_code INTEGER,
    start_ns BIGINT,
    end_ns BIGINT,
    trace_state VARCHAR,
    flags UINTEGER,
    dropped_attributes UINTEGER,
    dropped_events UINTEGER,
    dropped_links UINTEGER
);
COMMENT ON TABLE spans IS 'Every span as it was received, after redaction. One row for each trace id and span id.';
COMMENT ON COLUMN spans.trace_id IS '32 lower-case hex digits.';
COMMENT ON COLUMN spans.span_id IS '16 lower-case hex digits.';
COMMENT ON COLUMN spans.parent_span_id IS 'NULL for a root.';
COMMENT ON COLUMN spans.name IS 'The name that the sender gave.';
COMMENT ON COLUMN spans.kind IS 'agent, llm, embedding, tool, retriever, step or other, whatever the dialect.';
COMMENT ON COLUMN spans.service IS 'service.name of the resource.';
COMMENT ON COLUMN spans.start_time IS 'To the microsecond.';
COMMENT ON COLUMN spans.duration_ms IS 'NULL when the span ends before it starts.';
COMMENT ON COLUMN spans.error IS 'The status is ERROR.';
COMMENT ON COLUMN spans.status_message IS 'The description of the status.';
COMMENT ON COLUMN spans.attributes IS 'One flat object. Read a value with attributes->>''gen_ai.request.model''.';
COMMENT ON COLUMN spans.events IS 'A list of {name, time_ns, attributes}.';
COMMENT ON COLUMN spans.links IS 'A list of {trace_id, span_id, attributes}.';
COMMENT ON COLUMN spans.resource IS 'The sender: {attributes, schema_url}.';
COMMENT ON COLUMN spans.scope IS 'The instrumentation library: {name, version, attributes, schema_url}.';
COMMENT ON COLUMN spans.dialect IS 'The convention by which the span was read; NULL for none.';
COMMENT ON COLUMN spans.span_kind IS 'OTLP kind: 1 internal, 2 server, 3 client, 4 producer, 5 consumer.';
COMMENT ON COLUMN spans.status_code IS 'OTLP status: 0 unset, 1 ok, 2 error.';
COMMENT ON COLUMN spans.start_ns IS 'Nanoseconds since 1970.';
COMMENT ON COLUMN spans.end_ns IS 'Nanoseconds since 1970.';
COMMENT ON COLUMN spans.trace_state IS 'W3C tracestate.';
COMMENT ON COLUMN spans.flags IS 'OTLP span flags.';
COMMENT ON COLUMN spans.dropped_attributes IS 'Attributes that the sender dropped.';
COMMENT ON COLUMN spans.dropped_events IS 'Events that the sender dropped.';
COMMENT ON COLUMN spans.dropped_links IS 'Links that the sender dropped.';

CREATE TABLE logs (
    trace_id VARCHAR,
    span_id VARCHAR,
    time TIMESTAMPTZ,
    event_name VARCHAR,
    service VARCHAR,
    severity_text VARCHAR,
    severity_number INTEGER,
    body JSON USING COMPRESSION zstd,
    attributes JSON USING COMPRESSION zstd,
    resource JSON,
    scope JSON,
    time_ns BIGINT,
    observed_ns BIGINT,
    flags UINTEGER,
    dropped_attributes UINTEGER,
    digest VARCHAR
);
COMMENT ON TABLE logs IS 'Every log record as it was received, after redaction. Some dialects send message content this way.';
COMMENT ON COLUMN logs.trace_id IS 'NULL for a record outside any trace.';
COMMENT ON COLUMN logs.span_id IS 'The span that it belongs to, if any.';
COMMENT ON COLUMN logs.time IS 'When it happened or, failing that, when it was observed.';
COMMENT ON COLUMN logs.event_name IS 'Empty for a plain log line.';
COMMENT ON COLUMN logs.service IS 'service.name of the resource.';
COMMENT ON COLUMN logs.severity_text IS 'Such as INFO.';
COMMENT ON COLUMN logs.severity_number IS 'OTLP severity, 1 to 24; 0 when not set.';
COMMENT ON COLUMN logs.body IS 'Text or structured data.';
COMMENT ON COLUMN logs.attributes IS 'One flat object.';
COMMENT ON COLUMN logs.resource IS 'The sender: {attributes, schema_url}.';
COMMENT ON COLUMN logs.scope IS 'The instrumentation library: {name, version, attributes, schema_url}.';
COMMENT ON COLUMN logs.time_ns IS 'Nanoseconds since 1970; 0 when not set.';
COMMENT ON COLUMN logs.observed_ns IS 'Nanoseconds since 1970; 0 when not set.';
COMMENT ON COLUMN logs.flags IS 'OTLP log flags.';
COMMENT ON COLUMN logs.dropped_attributes IS 'Attributes that the sender dropped.';
COMMENT ON COLUMN logs.digest IS 'Of the whole record. A record with a stored digest is a resend, and is dropped.';

CREATE TABLE trace_rows (
    trace_id VARCHAR NOT NULL,
    name VARCHAR,
    service VARCHAR,
    version VARCHAR,
    user_id VARCHAR,
    session_id VARCHAR,
    start_time TIMESTAMPTZ,
    end_time TIMESTAMPTZ,
    duration_ms DOUBLE,
    span_count INTEGER,
    error BOOLEAN,
    input VARCHAR USING COMPRESSION zstd,
    output VARCHAR USING COMPRESSION zstd,
    llm_calls INTEGER,
    tool_calls INTEGER,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cost DOUBLE,
    sample_probability DOUBLE,
    metadata JSON,
    root_span_id VARCHAR,
    received_at TIMESTAMPTZ,
    case_digest VARCHAR,
    case_bytes BIGINT,
    case_json VARCHAR USING COMPRESSION zstd,
    log_count INTEGER,
    imported BOOLEAN,
    derived_by VARCHAR,
    trace_key BIGINT,
    first_ns BIGINT,
    last_ns BIGINT
);
COMMENT ON TABLE trace_rows IS 'Internal. The table behind traces. It also has a row for a trace of which only log records have come.';
COMMENT ON COLUMN trace_rows.trace_id IS 'See traces.trace_id.';
COMMENT ON COLUMN trace_rows.name IS 'See traces.name.';
COMMENT ON COLUMN trace_rows.service IS 'See traces.service.';
COMMENT ON COLUMN trace_rows.version IS 'See traces.version.';
COMMENT ON COLUMN trace_rows.user_id IS 'See traces.user_id.';
COMMENT ON COLUMN trace_rows.session_id IS 'See traces.session_id.';
COMMENT ON COLUMN trace_rows.start_time IS 'See traces.start_time.';
COMMENT ON COLUMN trace_rows.end_time IS 'See traces.end_time.';
COMMENT ON COLUMN trace_rows.duration_ms IS 'See traces.duration_ms.';
COMMENT ON COLUMN trace_rows.span_count IS 'See traces.span_count.';
COMMENT ON COLUMN trace_rows.error IS 'See traces.error.';
COMMENT ON COLUMN trace_rows.input IS 'See traces.input.';
COMMENT ON COLUMN trace_rows.output IS 'See traces.output.';
COMMENT ON COLUMN trace_rows.llm_calls IS 'See traces.llm_calls.';
COMMENT ON COLUMN trace_rows.tool_calls IS 'See traces.tool_calls.';
COMMENT ON COLUMN trace_rows.input_tokens IS 'See traces.input_tokens.';
COMMENT ON COLUMN trace_rows.output_tokens IS 'See traces.output_tokens.';
COMMENT ON COLUMN trace_rows.cost IS 'See traces.cost.';
COMMENT ON COLUMN trace_rows.sample_probability IS 'See traces.sample_probability.';
COMMENT ON COLUMN trace_rows.metadata IS 'See traces.metadata.';
COMMENT ON COLUMN trace_rows.root_span_id IS 'See traces.root_span_id.';
COMMENT ON COLUMN trace_rows.received_at IS 'See traces.received_at.';
COMMENT ON COLUMN trace_rows.case_digest IS 'See traces.case_digest.';
COMMENT ON COLUMN trace_rows.case_bytes IS 'See traces.case_bytes.';
COMMENT ON COLUMN trace_rows.case_json IS 'The encoded case.';
COMMENT ON COLUMN trace_rows.log_count IS 'Log records stored so far.';
COMMENT ON COLUMN trace_rows.imported IS 'Some of its spans came by import.';
COMMENT ON COLUMN trace_rows.derived_by IS 'The version of the dialect readers and a digest of the settings that gave this row.';
COMMENT ON COLUMN trace_rows.trace_key IS 'A number made from the trace id, for quick look-up. Not unique.';
COMMENT ON COLUMN trace_rows.first_ns IS 'No row of this trace, in any table, has an earlier time.';
COMMENT ON COLUMN trace_rows.last_ns IS 'No row of this trace, in any table, has a later time.';

CREATE VIEW traces_with_cases AS
SELECT
    trace_id, name, service, version, user_id, session_id, start_time, end_time, duration_ms, span_count, error,
    case_bytes IS NOT NULL AS is_case,
    input, output, llm_calls, tool_calls, input_tokens, output_tokens, cost,
    root_span_id IS NOT NULL AS finished,
    root_span_id IS NOT NULL OR imported OR received_at < now() - INTERVAL 10 MINUTES AS settled,
    sample_probability, metadata, root_span_id, received_at, case_digest, case_bytes, case_json
FROM trace_rows
WHERE span_count > 0;
COMMENT ON VIEW traces_with_cases IS 'Internal. traces, and the encoded case as case_json. Parquet exports hold this.';

CREATE VIEW traces AS SELECT * EXCLUDE (case_json) FROM traces_with_cases;
COMMENT ON VIEW traces IS 'One row for each trace. --where conditions use these columns.';
COMMENT ON COLUMN traces.trace_id IS '32 lower-case hex digits.';
COMMENT ON COLUMN traces.name IS 'The name of the root span.';
COMMENT ON COLUMN traces.service IS 'service.name.';
COMMENT ON COLUMN traces.version IS 'service.version.';
COMMENT ON COLUMN traces.user_id IS 'The end user, if the spans name one.';
COMMENT ON COLUMN traces.session_id IS 'The conversation, if the spans name one.';
COMMENT ON COLUMN traces.start_time IS 'When the trace started.';
COMMENT ON COLUMN traces.end_time IS 'When it ended.';
COMMENT ON COLUMN traces.duration_ms IS 'Its latency.';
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
COMMENT ON COLUMN traces.settled IS 'Ready to score: finished, or imported, or nothing has arrived for 10 minutes.';
COMMENT ON COLUMN traces.sample_probability IS 'The chance that the application kept this trace; NULL when unknown.';
COMMENT ON COLUMN traces.metadata IS 'What the application attached to the trace.';
COMMENT ON COLUMN traces.root_span_id IS 'NULL while the root is missing.';
COMMENT ON COLUMN traces.received_at IS 'When its latest span or log record arrived.';
COMMENT ON COLUMN traces.case_digest IS 'Identifies the content of the case. When a late span changes it, older scores are stale.';
COMMENT ON COLUMN traces.case_bytes IS 'The size of the encoded case.';

CREATE TABLE llm_calls (
    trace_id VARCHAR NOT NULL,
    span_id VARCHAR,
    position INTEGER,
    service VARCHAR,
    start_time TIMESTAMPTZ,
    duration_ms DOUBLE,
    model VARCHAR,
    provider VARCHAR,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    cost DOUBLE,
    first_chunk_ms DOUBLE,
    error BOOLEAN
);
COMMENT ON TABLE llm_calls IS 'One row for each call to a chat or completion model, however many spans recorded it.';
COMMENT ON COLUMN llm_calls.trace_id IS '32 lower-case hex digits.';
COMMENT ON COLUMN llm_calls.span_id IS 'The span that recorded it.';
COMMENT ON COLUMN llm_calls.position IS 'Its place among those of its trace, from 1.';
COMMENT ON COLUMN llm_calls.service IS 'The service of the trace.';
COMMENT ON COLUMN llm_calls.start_time IS 'When it started.';
COMMENT ON COLUMN llm_calls.duration_ms IS 'Its latency.';
COMMENT ON COLUMN llm_calls.model IS 'The name of the model.';
COMMENT ON COLUMN llm_calls.provider IS 'Such as openai.';
COMMENT ON COLUMN llm_calls.input_tokens IS 'Includes the tokens read from and written to the cache.';
COMMENT ON COLUMN llm_calls.output_tokens IS 'Includes reasoning tokens.';
COMMENT ON COLUMN llm_calls.cache_read_tokens IS 'Input tokens read from the cache.';
COMMENT ON COLUMN llm_calls.cache_write_tokens IS 'Input tokens written to the cache.';
COMMENT ON COLUMN llm_calls.cost IS 'US dollars. NULL when the price of the model is unknown.';
COMMENT ON COLUMN llm_calls.first_chunk_ms IS 'Time to the first chunk of a streamed reply.';
COMMENT ON COLUMN llm_calls.error IS 'The call failed.';

CREATE TABLE tool_calls (
    trace_id VARCHAR NOT NULL,
    span_id VARCHAR,
    position INTEGER,
    service VARCHAR,
    start_time TIMESTAMPTZ,
    duration_ms DOUBLE,
    name VARCHAR,
    arguments JSON USING COMPRESSION zstd,
    result JSON USING COMPRESSION zstd,
    error BOOLEAN,
    error_message VARCHAR,
    call_id VARCHAR
);
COMMENT ON TABLE tool_calls IS 'One row for each tool call, whether it had a span or is known only from messages.';
COMMENT ON COLUMN tool_calls.trace_id IS '32 lower-case hex digits.';
COMMENT ON COLUMN tool_calls.span_id IS 'The span of the tool or, if it has none, of the model call that asked for it.';
COMMENT ON COLUMN tool_calls.position IS 'Its place among those of its trace, from 1.';
COMMENT ON COLUMN tool_calls.service IS 'The service of the trace.';
COMMENT ON COLUMN tool_calls.start_time IS 'When that span started.';
COMMENT ON COLUMN tool_calls.duration_ms IS 'NULL for a call with no span of its own.';
COMMENT ON COLUMN tool_calls.name IS 'The name of the tool.';
COMMENT ON COLUMN tool_calls.arguments IS 'NULL when not recorded.';
COMMENT ON COLUMN tool_calls.result IS 'NULL when not recorded.';
COMMENT ON COLUMN tool_calls.error IS 'The call failed.';
COMMENT ON COLUMN tool_calls.error_message IS 'Why it failed.';
COMMENT ON COLUMN tool_calls.call_id IS 'The id that the model gave the call.';

CREATE TABLE retrievals (
    trace_id VARCHAR NOT NULL,
    span_id VARCHAR,
    position INTEGER,
    service VARCHAR,
    start_time TIMESTAMPTZ,
    duration_ms DOUBLE,
    name VARCHAR,
    query VARCHAR USING COMPRESSION zstd,
    document_count INTEGER,
    documents JSON USING COMPRESSION zstd,
    error BOOLEAN
);
COMMENT ON TABLE retrievals IS 'One row for each search for documents.';
COMMENT ON COLUMN retrievals.trace_id IS '32 lower-case hex digits.';
COMMENT ON COLUMN retrievals.span_id IS 'The span that recorded it.';
COMMENT ON COLUMN retrievals.position IS 'Its place among those of its trace, from 1.';
COMMENT ON COLUMN retrievals.service IS 'The service of the trace.';
COMMENT ON COLUMN retrievals.start_time IS 'When it started.';
COMMENT ON COLUMN retrievals.duration_ms IS 'Its latency.';
COMMENT ON COLUMN retrievals.name IS 'The name of the retriever.';
COMMENT ON COLUMN retrievals.query IS 'What was searched for.';
COMMENT ON COLUMN retrievals.document_count IS 'NULL when the documents were not recorded.';
COMMENT ON COLUMN retrievals.documents IS 'A list of {text, id, score} in rank order.';
COMMENT ON COLUMN retrievals.error IS 'The search failed.';

CREATE VIEW sessions AS
SELECT
    session_id,
    arg_min(user_id, start_time) AS user_id,
    arg_min(service, start_time) AS service,
    min(start_time) AS start_time,
    max(end_time) AS end_time,
    count(*) AS traces,
    count(*) FILTER (is_case) AS turns,
    count(*) FILTER (error) AS errors,
    CASE WHEN bool_and(input_tokens IS NOT NULL OR llm_calls = 0) THEN sum(input_tokens)::BIGINT END AS input_tokens,
    CASE WHEN bool_and(output_tokens IS NOT NULL OR llm_calls = 0) THEN sum(output_tokens)::BIGINT END AS output_tokens,
    CASE WHEN bool_and(cost IS NOT NULL OR llm_calls = 0) THEN sum(cost) END AS cost,
    bool_and(settled) AS settled,
    max(received_at) AS received_at,
    md5(string_agg(case_digest, '' ORDER BY start_time, trace_id)) AS case_digest
FROM traces
WHERE session_id IS NOT NULL
GROUP BY session_id;
COMMENT ON VIEW sessions IS 'One row for each conversation: the traces that share a session id.';
COMMENT ON COLUMN sessions.session_id IS 'The id that the application gave.';
COMMENT ON COLUMN sessions.user_id IS 'The first user named.';
COMMENT ON COLUMN sessions.service IS 'The service of the first trace.';
COMMENT ON COLUMN sessions.start_time IS 'When the first trace started.';
COMMENT ON COLUMN sessions.end_time IS 'When the last one ended.';
COMMENT ON COLUMN sessions.traces IS 'All its traces.';
COMMENT ON COLUMN sessions.turns IS 'Those that are cases.';
COMMENT ON COLUMN sessions.errors IS 'Those that failed.';
COMMENT ON COLUMN sessions.input_tokens IS 'Over all turns. NULL if that of a turn with model calls is.';
COMMENT ON COLUMN sessions.output_tokens IS 'Over all turns. NULL if that of a turn with model calls is.';
COMMENT ON COLUMN sessions.cost IS 'US dollars. NULL unless every turn that called a model has a cost.';
COMMENT ON COLUMN sessions.settled IS 'Every trace so far has settled.';
COMMENT ON COLUMN sessions.received_at IS 'When its latest span or log record arrived.';
COMMENT ON COLUMN sessions.case_digest IS 'Identifies the content of the conversation; a new or changed turn changes it.';
