-- Datasets of goldens, and evaluation runs. A run's scores are in score_rows, under its run_id.

CREATE TABLE datasets (
    name VARCHAR NOT NULL,
    version INTEGER NOT NULL,
    saved_at TIMESTAMPTZ,
    goldens INTEGER,
    digest VARCHAR
);
COMMENT ON TABLE datasets IS 'One row for each version of a named set of goldens.';
COMMENT ON COLUMN datasets.name IS 'The name of the dataset.';
COMMENT ON COLUMN datasets.version IS 'From 1.';
COMMENT ON COLUMN datasets.saved_at IS 'When this version was saved.';
COMMENT ON COLUMN datasets.goldens IS 'How many goldens it was saved with.';
COMMENT ON COLUMN datasets.digest IS 'Identifies their content.';

CREATE TABLE goldens (
    dataset VARCHAR NOT NULL,
    version INTEGER NOT NULL,
    position INTEGER,
    golden_id VARCHAR,
    input VARCHAR,
    golden JSON,
    source_user_id VARCHAR,
    source_session_id VARCHAR
);
COMMENT ON TABLE goldens IS 'The goldens of each version of each dataset.';
COMMENT ON COLUMN goldens.dataset IS 'The name of the dataset.';
COMMENT ON COLUMN goldens.version IS 'Its version.';
COMMENT ON COLUMN goldens.position IS 'From 1.';
COMMENT ON COLUMN goldens.golden_id IS 'Its id, else a digest of its input.';
COMMENT ON COLUMN goldens.input IS 'The input, or the scenario of a conversation.';
COMMENT ON COLUMN goldens.golden IS 'All its fields.';
COMMENT ON COLUMN goldens.source_user_id IS 'For a golden made from traffic, whose it was. Erasing that user erases it; pruning by age does not.';
COMMENT ON COLUMN goldens.source_session_id IS 'Likewise its session.';

CREATE TABLE runs (
    run_id VARCHAR NOT NULL,
    name VARCHAR,
    app VARCHAR,
    started_at TIMESTAMPTZ,
    finished_at TIMESTAMPTZ,
    git_commit VARCHAR,
    git_dirty BOOLEAN,
    dataset VARCHAR,
    dataset_version INTEGER,
    goldens_digest VARCHAR,
    judge VARCHAR,
    metrics JSON,
    repeats INTEGER,
    attempts INTEGER,
    passed INTEGER
);
COMMENT ON TABLE runs IS 'One row for each evaluation run.';
COMMENT ON COLUMN runs.run_id IS 'Starts with its date and time.';
COMMENT ON COLUMN runs.name IS 'The name that it was given, if any.';
COMMENT ON COLUMN runs.app IS 'The function or address that was called; NULL for ready-made cases.';
COMMENT ON COLUMN runs.started_at IS 'When it started.';
COMMENT ON COLUMN runs.finished_at IS 'When it ended.';
COMMENT ON COLUMN runs.git_commit IS 'HEAD of the current folder.';
COMMENT ON COLUMN runs.git_dirty IS 'Tracked files had uncommitted changes.';
COMMENT ON COLUMN runs.dataset IS 'The name of the dataset, or the file of goldens.';
COMMENT ON COLUMN runs.dataset_version IS 'NULL unless the goldens came from the store.';
COMMENT ON COLUMN runs.goldens_digest IS 'Identifies the content of the goldens.';
COMMENT ON COLUMN runs.judge IS 'The judge model, if any.';
COMMENT ON COLUMN runs.metrics IS 'For each metric its method, key and settings.';
COMMENT ON COLUMN runs.repeats IS 'Attempts for each golden.';
COMMENT ON COLUMN runs.attempts IS 'All its attempts.';
COMMENT ON COLUMN runs.passed IS 'Those that passed.';

CREATE TABLE attempts (
    run_id VARCHAR NOT NULL,
    position INTEGER,
    golden_id VARCHAR,
    repeat INTEGER,
    case_id VARCHAR,
    outcome VARCHAR,
    stage VARCHAR,
    reason VARCHAR,
    input VARCHAR,
    output VARCHAR,
    app_error VARCHAR,
    fault VARCHAR,
    stop_reason VARCHAR,
    trace_id VARCHAR,
    session_id VARCHAR,
    trace_ids VARCHAR[],
    case_json VARCHAR USING COMPRESSION zstd
);
COMMENT ON TABLE attempts IS 'One row for each golden and repeat of a run.';
COMMENT ON COLUMN attempts.run_id IS 'The run.';
COMMENT ON COLUMN attempts.position IS 'From 1.';
COMMENT ON COLUMN attempts.golden_id IS 'Pairs it with the same golden in other runs.';
COMMENT ON COLUMN attempts.repeat IS 'From 1.';
COMMENT ON COLUMN attempts.case_id IS 'With run_id, joins to scores.';
COMMENT ON COLUMN attempts.outcome IS 'passed, failed, error or not_applicable.';
COMMENT ON COLUMN attempts.stage IS 'The first faulty stage of a failure.';
COMMENT ON COLUMN attempts.reason IS 'Why it did not pass.';
COMMENT ON COLUMN attempts.input IS 'The question, or the first message of the user.';
COMMENT ON COLUMN attempts.output IS 'The last answer.';
COMMENT ON COLUMN attempts.app_error IS 'The application raised or timed out.';
COMMENT ON COLUMN attempts.fault IS 'Trouble outside the application, such as a simulator fault or a missing trace.';
COMMENT ON COLUMN attempts.stop_reason IS 'Why a conversation ended.';
COMMENT ON COLUMN attempts.trace_id IS 'NULL for a conversation or a ready-made case.';
COMMENT ON COLUMN attempts.session_id IS 'The conversation, if any.';
COMMENT ON COLUMN attempts.trace_ids IS 'All its traces, in order.';
COMMENT ON COLUMN attempts.case_json IS 'The case as it was scored.';

CREATE VIEW run_traces AS SELECT run_id, unnest(trace_ids) AS trace_id FROM attempts;
COMMENT ON VIEW run_traces IS 'The traces that evaluation runs made, as opposed to real traffic.';
COMMENT ON COLUMN run_traces.run_id IS 'The run.';
COMMENT ON COLUMN run_traces.trace_id IS 'One of its traces.';
