"""Metrics of the tools that were called, and of their arguments."""
