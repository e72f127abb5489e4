"""Starts the process for one query, and waits no longer than its limits allow."""

import subprocess
import sys
import threading

from msgspec import json

from spanscore.inbox import waiting
from spanscore_collector.store.access import database
from spanscore_collector.store.errors import StoreBusy, StoreError
from spanscore_collector.store.sandbox.messages import Answer, Failure, Limits, Request
from spanscore_collector.store.store import Store

AT_ONCE = 2
MAX_QUERY_CHARACTERS = 100_000
START_SECONDS = 10.0
DEFAULT_LIMITS = Limits()

_running = threading.BoundedSemaphore(AT_ONCE)


class QueryRefused(StoreError):
    """The query is wrong, is not allowed, or went past a limit."""


class TooManyQueries(StoreBusy):
    """As many queries as may run at once are running."""


def run_query(store: Store, sql: str, limits: Limits = DEFAULT_LIMITS) -> Answer:
    """Runs one read-only query that reaches nothing but the database. Blocks, and may be called from many threads."""
    if len(sql) > MAX_QUERY_CHARACTERS:
        raise QueryRefused(f"the query is longer than {MAX_QUERY_CHARACTERS:,} characters")
    if not _running.acquire(blocking=False):
        raise TooManyQueries(f"{AT_ONCE} queries are running already; try again when one has ended")
    try:
        if waiting(store.inbox) or database.is_absent(store.path):
            with Store(store.path, timeout=limits.wait_seconds).read():  # a process that may be killed stores nothing
                pass
        reply = _ask(Request(str(store.path), sql.encode(errors="replace").decode(), limits))
    finally:
        _running.release()
    if isinstance(reply, Failure):
        raise (StoreBusy if reply.busy else QueryRefused)(reply.message)
    return reply


def _ask(request: Request) -> Answer | Failure:
    limits = request.limits
    too_slow = Failure(f"the query was stopped after {limits.seconds:g} s. Narrow it, or use `spanscore sql`.")
    try:
        # -P keeps modules in the current folder from being imported. On a timeout, `run` kills the process.
        ended = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            input=json.encode(request),
            capture_output=True,
            timeout=START_SECONDS + limits.wait_seconds + limits.seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return too_slow
    if ended.returncode == 0:
        reply: Answer | Failure = json.decode(ended.stdout, type=Answer | Failure)
        return reply
    if b"Timeout (" in ended.stderr:  # from the worker's watchdog
        return too_slow
    cause = (ended.stderr.decode(errors="replace").strip().splitlines() or [f"exit code {ended.returncode}"])[-1]
    return Failure(f"the query's process ended early ({cause[:200]}); it may need more than {limits.memory_mb} MB")
