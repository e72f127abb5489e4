"""Metrics of the retrieved documents."""
