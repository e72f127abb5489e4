-- The calls of a tool loop with no span around it are stored as one trace.

ALTER TABLE trace_rows ADD COLUMN awaited VARCHAR;
COMMENT ON COLUMN trace_rows.awaited IS 'As JSON, the tools that a model call with no span around it asked for last, or excerpts of what a lone retrieval found. A later trace may go on from these.';
