"""Metrics of the final answer."""
