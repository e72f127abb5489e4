"""Stores OTLP files, and other tracing tools' exports."""
