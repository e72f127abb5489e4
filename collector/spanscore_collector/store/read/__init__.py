"""Choosing traces, loading their cases and running users' queries."""
