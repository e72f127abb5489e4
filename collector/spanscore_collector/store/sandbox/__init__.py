"""Runs a query that someone typed into a page. It gets a process of its own, which can be limited and killed."""

from spanscore_collector.store.sandbox.messages import Answer, Limits
from spanscore_collector.store.sandbox.runner import QueryRefused, TooManyQueries, run_query

__all__ = ["Answer", "Limits", "QueryRefused", "TooManyQueries", "run_query"]
