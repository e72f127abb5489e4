"""Sampling by session, for traces that begin before their session is known, as a web request's does.

Such a trace is recorded at full cost, and then kept or dropped whole. Up to 1,000 spans wait for their session; past
that, and for a trace with no session, the trace id decides.
"""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

from opentelemetry.sdk.trace import ReadableSpan

from spanscore import conventions

MAX_HELD_SPANS = 1000
_REMEMBERED_TRACES = 50_000


class Finished(NamedTuple):
    span: ReadableSpan
    attributes: Mapping[str, Any]
    session: str | None = None
    """The one by which its whole trace is kept or dropped."""


class Deferral:
    """Holds a trace's spans back until one of them names a session, or its outermost one ends."""

    def __init__(self) -> None:
        self._sessions: OrderedDict[int, str | None] = OrderedDict()
        self.reset()

    def reset(self) -> None:
        """A forked child does this, since what was held is its parent's to send."""
        self._lock = threading.RLock()
        self._held: dict[int, list[Finished]] = {}
        self._count = 0

    def add(self, span: ReadableSpan, attributes: Mapping[str, Any]) -> list[Finished]:
        """The spans whose session is now known, or known to be none."""
        trace_id, session = span.context.trace_id, attributes.get(conventions.CONVERSATION_ID)
        with self._lock:
            if trace_id in self._sessions:
                return [Finished(span, attributes, self._sessions[trace_id])]
            self._held.setdefault(trace_id, []).append(Finished(span, attributes))
            self._count += 1
            if session or span.parent is None or span.parent.is_remote:
                return self._release(trace_id, str(session) if session else None)
            return self._release(next(iter(self._held)), None) if self._count > MAX_HELD_SPANS else []

    def release_all(self) -> list[Finished]:
        with self._lock:
            return [finished for trace_id in list(self._held) for finished in self._release(trace_id, None)]

    def _release(self, trace_id: int, session: str | None) -> list[Finished]:
        self._sessions[trace_id] = session
        if len(self._sessions) > _REMEMBERED_TRACES:
            self._sessions.popitem(last=False)
        held = self._held.pop(trace_id)
        self._count -= len(held)
        return [finished._replace(session=session) for finished in held]
