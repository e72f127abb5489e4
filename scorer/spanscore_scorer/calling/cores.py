"""The threads that run trained models on the cores."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from spanscore_collector.children import usable_cores

MOST_MODEL_THREADS = 4
"""They share one copy of a model, but each needs working memory."""


def model_threads(share: float = 1.0) -> int:
    """How many to use, given this share of the cores."""
    return max(1, min(MOST_MODEL_THREADS, int(share * usable_cores())))


@cache
def model_pool(threads: int) -> ThreadPoolExecutor:
    """One for the process, however many runs it scores at once. A model's runtime releases the interpreter's lock."""
    return ThreadPoolExecutor(threads, thread_name_prefix="spanscore-model")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=model_pool.cache_clear)
