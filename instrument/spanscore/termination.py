"""Sends the queued spans when the process ends in a way that skips atexit: `os._exit`, or SIGTERM.

At exit, what is left goes to disk once the destination has taken nothing for 5 s. The end of a multiprocessing.Pool job
waits at most 2 s. SIGTERM, also from uvicorn or gunicorn, waits at most 3 s and then ends the process as it would have.
`Process.terminate()` loses the last second's spans.

The SIGTERM handler is set only in the main thread of the main process, and only if there is none. One that the
application sets later replaces it. Like any Python handler, it waits for a running call into C to return.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from spanscore import guard
from spanscore.tracing import runtime
from spanscore.tracing.hooks import wrap

SIGNAL_WAIT_SECONDS = 3
"""Well inside the ten seconds that Docker allows between SIGTERM and SIGKILL."""

_handler_of = signal.getsignal


def install(undo: ExitStack) -> None:
    wrap(undo, os, "_exit", _exit)
    # A server such as uvicorn handles SIGTERM itself, then restores the default and signals itself again.
    wrap(undo, signal, "raise_signal", _raise_signal)
    wrap(undo, os, "kill", _kill)
    # A Python handler waits for a long call into C, and `Process.terminate()` must not.
    is_worker = multiprocessing.current_process().name != "MainProcess"
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and not is_worker and _handler_of(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)
        undo.callback(restore_default)
        wrap(undo, signal, "getsignal", _hide_handler)


def restore_default() -> None:
    if _handler_of(signal.SIGTERM) is _on_sigterm:
        with suppress(ValueError):  # not the main thread; with tracing off, our handler acts as the default does
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _exit(exit_now: Callable[[int], None], status: int) -> None:
    """Forked workers, multiprocessing's among them, end this way."""
    try:
        if runtime.active and runtime.active.outbox:
            _queue_stragglers(runtime.active)
            runtime.active.outbox.close(None)
    finally:
        exit_now(status)


@guard.guarded
def _queue_stragglers(current: runtime.Runtime) -> None:
    from spanscore.integrations import bodies

    # On a thread of its own, because a signal may have stopped this one while it held a span's lock.
    ending = threading.Thread(target=bodies.end_open_streams, daemon=True)
    with suppress(RuntimeError):  # no thread starts once the interpreter is shutting down
        ending.start()
        ending.join(1)
    current.release_held()


def _on_sigterm(number: int, frame: object) -> None:
    if _handler_of(number) is not _on_sigterm:  # a later handler is calling the one that it replaced
        return
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    signal.signal(number, _on_sigterm)  # reached only by a container's first process, which the default does not end


def _hide_handler(getsignal: Callable[[int], Any], number: int) -> Any:
    """Some libraries set their own handler only in place of the default."""
    handler = getsignal(number)
    return signal.SIG_DFL if handler is _on_sigterm else handler


def _raise_signal(raise_signal: Callable[[int], None], number: int) -> None:
    _send_if_fatal(number)
    raise_signal(number)


def _kill(kill: Callable[[int, int], None], pid: int, number: int) -> None:
    if pid == os.getpid():
        _send_if_fatal(number)
    kill(pid, number)


@guard.guarded
def _send_if_fatal(number: int) -> None:
    current = runtime.active
    if (
        current
        and current.outbox
        and number in (signal.SIGTERM, signal.SIGINT)
        and _handler_of(number) is signal.SIG_DFL
    ):
        _queue_stragglers(current)
        current.outbox.secure(SIGNAL_WAIT_SECONDS)
