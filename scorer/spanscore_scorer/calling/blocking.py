"""The bridge from synchronous callers to the asynchronous implementations."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """On a new loop, which is closed afterwards."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    try:
        return run_on(runner, work)
    finally:
        _outside_any_loop(runner.close)


def run_on(runner: asyncio.Runner, work: Coroutine[Any, Any, T]) -> T:
    """In the caller's thread, to which the work may be tied, unless a loop runs there already, as in a notebook."""
    context = contextvars.copy_context()
    if not _in_event_loop():
        return runner.run(work, context=context)
    loop = runner.get_loop()
    task = loop.create_task(work, context=context)
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(loop.run_until_complete, task).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise


def _outside_any_loop(call: Callable[[], None]) -> None:
    if not _in_event_loop():
        return call()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
