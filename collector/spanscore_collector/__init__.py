"""OTLP receivers, dialect readers and the DuckDB store."""
