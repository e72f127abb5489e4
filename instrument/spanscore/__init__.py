"""Trace an LLM application with OpenTelemetry."""
