-- Runs that came through the HTTP API. One that is here and not in runs was never finished.

CREATE TABLE submitted_runs (
    run_id VARCHAR NOT NULL,
    collection VARCHAR,
    submitted_at TIMESTAMPTZ,
    planned INTEGER,
    error VARCHAR
);
COMMENT ON TABLE submitted_runs IS 'One row for each run submitted to the HTTP API. It enters runs once it is scored.';
COMMENT ON COLUMN submitted_runs.run_id IS 'The id of the run.';
COMMENT ON COLUMN submitted_runs.collection IS 'The collection that it was submitted to.';
COMMENT ON COLUMN submitted_runs.submitted_at IS 'When its first request came.';
COMMENT ON COLUMN submitted_runs.planned IS 'How many attempts it was to have.';
COMMENT ON COLUMN submitted_runs.error IS 'Why it failed. NULL also for one that a restart cut short.';
