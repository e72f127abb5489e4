-- Users' feedback as a table and a rate, and failures by their cause.

-- A number is read on the smallest usual scale that holds all those of its name: -1 to 1, 0 to 1, 1 to 5, 0 to 10 or 0 to 100.
CREATE VIEW feedback AS
WITH
given AS (
    SELECT trace_id, session_id, user_id, service, version, start_time,
        CASE WHEN json_type(metadata, '$.feedback') = 'OBJECT' THEN metadata->'$.feedback'
            ELSE json_object('user', metadata->'$.feedback') END AS verdicts
    FROM traces WHERE contains(metadata::VARCHAR, '"feedback"')
),
named AS (
    SELECT * EXCLUDE (verdicts), CAST(verdicts AS MAP(VARCHAR, JSON)) AS verdicts, unnest(json_keys(verdicts)) AS name
    FROM given
),
read AS (
    SELECT * EXCLUDE (verdicts), verdicts[name] AS value, verdicts[name || '.comment']->>'$' AS comment,
        regexp_replace(lower(value->>'$'), '[ _-]', '', 'g') AS word,
        CASE WHEN isfinite(TRY_CAST(value->>'$' AS DOUBLE)) THEN TRY_CAST(value->>'$' AS DOUBLE) END AS number
    FROM named WHERE NOT ends_with(name, '.comment') AND json_type(verdicts[name]) <> 'NULL'
),
scales AS (
    SELECT name, greatest(max(number), CASE WHEN regexp_matches(name, '(?i)star|csat') THEN 5 END) AS most,
        CASE WHEN min(number) < 0 THEN -greatest(most, -min(number)) WHEN most > 1 AND most <= 5 THEN 1 ELSE 0 END AS low,
        CASE WHEN low < 0 THEN -low WHEN most <= 1 THEN 1 WHEN most <= 5 THEN 5 WHEN most <= 10 THEN 10 ELSE 100 END AS high
    FROM read GROUP BY name
),
scored AS (
    SELECT read.*, CASE
        WHEN number IS NOT NULL THEN least(1, greatest(0, (number - low) / (high - low)))
        WHEN word IN ('true', 'up', 'thumbsup', 'thumbup', 'upvote', 'good', 'like', 'liked', 'yes', 'positive', 'helpful', 'correct')
            OR starts_with(word, '👍') THEN 1
        WHEN word IN ('false', 'down', 'thumbsdown', 'thumbdown', 'downvote', 'bad', 'dislike', 'disliked', 'no', 'negative', 'unhelpful',
            'nothelpful', 'incorrect', 'wrong') OR starts_with(word, '👎') THEN 0
    END::DOUBLE AS score
    FROM read JOIN scales USING (name)
)
SELECT trace_id, name, value, score, CASE WHEN score <> 0.5 THEN score > 0.5 END AS positive, comment, session_id, user_id,
    service, version, start_time
FROM scored;
COMMENT ON VIEW feedback IS 'One row for each trace and name of feedback, with the latest verdict. The macro feedback_rates(EXPRESSION) gives the share of thumbs-up for any grouping.';
COMMENT ON COLUMN feedback.trace_id IS 'The trace that it is about.';
COMMENT ON COLUMN feedback.name IS 'As given to spanscore.feedback; by default user.';
COMMENT ON COLUMN feedback.value IS 'As given.';
COMMENT ON COLUMN feedback.score IS 'The value from 0 (worst) to 1. NULL for text that is no verdict.';
COMMENT ON COLUMN feedback.positive IS 'True for a thumbs-up, false for a thumbs-down. NULL for the middle of a scale, or no verdict.';
COMMENT ON COLUMN feedback.comment IS 'What the user wrote.';
COMMENT ON COLUMN feedback.session_id IS 'As in traces.';
COMMENT ON COLUMN feedback.user_id IS 'As in traces.';
COMMENT ON COLUMN feedback.service IS 'As in traces.';
COMMENT ON COLUMN feedback.version IS 'As in traces.';
COMMENT ON COLUMN feedback.start_time IS 'When the trace started.';

CREATE VIEW rated_feedback AS
SELECT 'feedback:' || f.name AS metric, 'user' AS method, false AS conversation, t.trace_id AS case_id,
    hash(t.trace_id) AS case_key, 1 / coalesce(t.sample_probability, 1) AS weight, 1.0::DOUBLE AS stored_weight,
    t.sample_probability IS NOT NULL AS upstream_known, false AS by_session,
    CASE WHEN positive THEN 1 ELSE 4 END::TINYINT AS standing, standing AS case_standing, NULL::BIGINT AS fault,
    weight AS checked_weight, CASE WHEN positive THEN weight ELSE 0 END AS passed_weight, 0 AS rarest, t.*
FROM feedback f JOIN (FROM traces ANTI JOIN run_traces USING (trace_id)) t USING (trace_id, start_time)
WHERE positive IS NOT NULL;
COMMENT ON VIEW rated_feedback IS 'Internal. Feedback on live traffic in the form of rated_scores and metric_units.';

CREATE MACRO feedback_rates(grouping_key, condition := true) AS TABLE
SELECT key, metric[10:] AS name, pass_rate AS positive_rate, low, high, passed AS positive, failed AS negative
FROM rates_of('rated_feedback', grouping_key, condition);

CREATE TABLE failure_rows (
    failure_id VARCHAR NOT NULL,
    case_id VARCHAR NOT NULL,
    conversation BOOLEAN NOT NULL,
    trace_id VARCHAR,
    session_id VARCHAR,
    first_trace_id VARCHAR,
    start_time TIMESTAMPTZ,
    mark UBIGINT,
    family VARCHAR,
    by_judge BOOLEAN,
    metric VARCHAR,
    method VARCHAR,
    reason VARCHAR,
    thumbs_down BOOLEAN,
    comment VARCHAR,
    kind VARCHAR,
    stage VARCHAR,
    agent VARCHAR,
    tool VARCHAR,
    detail VARCHAR,
    opening VARCHAR,
    subject VARCHAR,
    ending VARCHAR,
    reply VARCHAR,
    question VARCHAR,
    setting VARCHAR,
    turn INTEGER,
    span_id VARCHAR
);
COMMENT ON TABLE failure_rows IS 'Internal. Each failed case of live traffic, with its cause and what it is compared by.';

CREATE VIEW failure_cases AS
SELECT failure_id, case_id, conversation, trace_id, session_id, start_time, stage, turn, span_id, metric, reason,
    thumbs_down, comment
FROM failure_rows;
COMMENT ON VIEW failure_cases IS 'One row for each case of live traffic that failed, crashed or got a thumbs-down. As fresh as failures.';
COMMENT ON COLUMN failure_cases.failure_id IS 'Its cause: failures.id.';
COMMENT ON COLUMN failure_cases.case_id IS 'As in scores.';
COMMENT ON COLUMN failure_cases.conversation IS 'The case is a whole session.';
COMMENT ON COLUMN failure_cases.trace_id IS 'NULL for a conversation.';
COMMENT ON COLUMN failure_cases.session_id IS 'The conversation, if any.';
COMMENT ON COLUMN failure_cases.start_time IS 'When the case started.';
COMMENT ON COLUMN failure_cases.stage IS 'As in failures.';
COMMENT ON COLUMN failure_cases.turn IS 'In a conversation, the turn that went wrong.';
COMMENT ON COLUMN failure_cases.span_id IS 'The span to blame.';
COMMENT ON COLUMN failure_cases.metric IS 'The one that found the first fault. NULL for a crash, or a thumbs-down alone.';
COMMENT ON COLUMN failure_cases.reason IS 'Why it failed.';
COMMENT ON COLUMN failure_cases.thumbs_down IS 'The user gave one.';
COMMENT ON COLUMN failure_cases.comment IS 'What the user wrote with it.';

-- A title quotes one case, and names it so that the two are erased together.
CREATE TABLE cause_titles (
    failure_id VARCHAR NOT NULL,
    title VARCHAR NOT NULL,
    by_judge BOOLEAN NOT NULL,
    trace_id VARCHAR,
    session_id VARCHAR
);
COMMENT ON TABLE cause_titles IS 'Internal. What each cause is called. A title that is missing is made again.';

CREATE TABLE merged_causes (failure_id VARCHAR NOT NULL, merged_into VARCHAR NOT NULL);
COMMENT ON TABLE merged_causes IS 'Internal. Where the cases of a former cause went, so that its id still leads there.';

CREATE TABLE failures (
    id VARCHAR NOT NULL,
    title VARCHAR NOT NULL,
    count BIGINT,
    share DOUBLE,
    low DOUBLE,
    high DOUBLE,
    first_seen TIMESTAMPTZ,
    last_seen TIMESTAMPTZ,
    status VARCHAR,
    concentrated_in VARCHAR,
    stage VARCHAR,
    agent VARCHAR,
    tool VARCHAR,
    metric VARCHAR,
    conversations BOOLEAN,
    thumbs_down BIGINT
);
COMMENT ON TABLE failures IS 'One row for each cause of failure in live traffic. spanscore failures, spanscore sql and the pages bring it up to date.';
COMMENT ON COLUMN failures.id IS 'Stays the same as traffic arrives.';
COMMENT ON COLUMN failures.title IS 'What goes wrong, in a sentence.';
COMMENT ON COLUMN failures.count IS 'Its rows in failure_cases.';
COMMENT ON COLUMN failures.share IS 'Its weighted share of traffic, from 0 to 1. NULL if no sample drew any of its cases.';
COMMENT ON COLUMN failures.low IS 'The lower end of its 95% interval, with sessions as clusters.';
COMMENT ON COLUMN failures.high IS 'The upper end.';
COMMENT ON COLUMN failures.first_seen IS 'When its first case started.';
COMMENT ON COLUMN failures.last_seen IS 'When its latest did.';
COMMENT ON COLUMN failures.status IS 'new, growing, gone, back or steady.';
COMMENT ON COLUMN failures.concentrated_in IS 'The version or metadata value that has more than its part of the cases, beyond chance.';
COMMENT ON COLUMN failures.stage IS 'As case_results.first_fault, or feedback for a thumbs-down that nothing explains.';
COMMENT ON COLUMN failures.agent IS 'The agent to blame, if the spans name one.';
COMMENT ON COLUMN failures.tool IS 'The tool or retriever concerned, if any.';
COMMENT ON COLUMN failures.metric IS 'The one that finds most of its cases.';
COMMENT ON COLUMN failures.conversations IS 'Its cases are whole sessions.';
COMMENT ON COLUMN failures.thumbs_down IS 'How many of its cases got one.';
