-- The agent of each step, by which traces can be filtered.

ALTER TABLE llm_calls ADD COLUMN agent VARCHAR;
ALTER TABLE tool_calls ADD COLUMN agent VARCHAR;
ALTER TABLE retrievals ADD COLUMN agent VARCHAR;
COMMENT ON COLUMN llm_calls.agent IS 'The innermost agent around it, if the spans name one.';
COMMENT ON COLUMN tool_calls.agent IS 'The innermost agent around it, if the spans name one.';
COMMENT ON COLUMN retrievals.agent IS 'The innermost agent around it, if the spans name one.';
