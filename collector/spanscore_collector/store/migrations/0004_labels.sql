-- People's verdicts, one for each case, metric and labeller, and the checks of the metrics against them.

CREATE TABLE label_rows (
    case_id VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    passed BOOLEAN,
    labeller VARCHAR NOT NULL,
    note VARCHAR,
    chosen VARCHAR NOT NULL,
    labelled_at TIMESTAMPTZ NOT NULL,
    trace_id VARCHAR,
    session_id VARCHAR,
    case_digest VARCHAR NOT NULL
);
COMMENT ON TABLE label_rows IS 'Internal. The table behind labels.';

CREATE VIEW labels AS
SELECT l.*, l.case_digest IS DISTINCT FROM coalesce(t.case_digest, c.case_digest) AS stale
FROM label_rows l
LEFT JOIN trace_rows t ON t.trace_id = l.trace_id
LEFT JOIN (
    -- As in sessions, which would add up every session before it filters.
    SELECT session_id, md5(string_agg(case_digest, '' ORDER BY start_time, trace_id)) AS case_digest FROM traces
    WHERE session_id IN (SELECT session_id FROM label_rows WHERE trace_id IS NULL)
    GROUP BY session_id
) c ON c.session_id = l.case_id;
COMMENT ON VIEW labels IS 'The latest verdict of each labeller on each case and metric.';
COMMENT ON COLUMN labels.case_id IS 'The trace id or, for a whole conversation, the session id.';
COMMENT ON COLUMN labels.metric IS 'As in scores.';
COMMENT ON COLUMN labels.passed IS 'NULL if the labeller skipped the case.';
COMMENT ON COLUMN labels.labeller IS 'Who said so.';
COMMENT ON COLUMN labels.note IS 'Why, in their words.';
COMMENT ON COLUMN labels.chosen IS 'How the case was chosen: queue (drawn at random), random (declared a random sample) or picked.';
COMMENT ON COLUMN labels.labelled_at IS 'When the verdict was saved.';
COMMENT ON COLUMN labels.trace_id IS 'NULL for a whole conversation.';
COMMENT ON COLUMN labels.session_id IS 'The conversation, if any.';
COMMENT ON COLUMN labels.case_digest IS 'Identifies the content that was labelled.';
COMMENT ON COLUMN labels.stale IS 'A late span or a new turn has changed the case since it was labelled.';

CREATE TABLE calibrations (
    checked_at TIMESTAMPTZ NOT NULL,
    metric VARCHAR NOT NULL,
    method VARCHAR NOT NULL,
    judge_model VARCHAR,
    metric_key VARCHAR NOT NULL,
    conversations BOOLEAN NOT NULL,
    scope VARCHAR NOT NULL,
    true_passes INTEGER NOT NULL,
    false_passes INTEGER NOT NULL,
    false_failures INTEGER NOT NULL,
    true_failures INTEGER NOT NULL,
    finding VARCHAR NOT NULL,
    digest VARCHAR NOT NULL
);
COMMENT ON TABLE calibrations IS 'Each check of a metric against labels, kept to measure drift. A check that finds nothing new adds no row.';
COMMENT ON COLUMN calibrations.checked_at IS 'When the check was made.';
COMMENT ON COLUMN calibrations.metric IS 'As in scores.';
COMMENT ON COLUMN calibrations.method IS 'As in scores.';
COMMENT ON COLUMN calibrations.judge_model IS 'As in scores.';
COMMENT ON COLUMN calibrations.metric_key IS 'As in scores.';
COMMENT ON COLUMN calibrations.conversations IS 'The cases were whole stored conversations.';
COMMENT ON COLUMN calibrations.scope IS 'Identifies the filter or the file of cases. Empty for all traffic.';
COMMENT ON COLUMN calibrations.true_passes IS 'Cases that people passed, and the metric too.';
COMMENT ON COLUMN calibrations.false_passes IS 'Cases that people failed, and the metric passed or gave no score.';
COMMENT ON COLUMN calibrations.false_failures IS 'Cases that people passed, and the metric failed or gave no score.';
COMMENT ON COLUMN calibrations.true_failures IS 'Cases that people failed, and the metric too.';
COMMENT ON COLUMN calibrations.finding IS 'useful, useless or unproven.';
COMMENT ON COLUMN calibrations.digest IS 'Identifies the verdicts that were compared.';
