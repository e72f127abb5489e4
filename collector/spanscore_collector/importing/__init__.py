"""Stores OTLP files."""
