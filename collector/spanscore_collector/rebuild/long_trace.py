"""Rebuilds a trace that is too large to hold, to the same case as if it were held.

Its spans pass by one at a time. Each model's messages are read then and shared with the calls before, and the rest of
the span's content goes on a shelf.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, cast

from msgspec import Struct, msgpack, structs

from spanscore_collector.dialects import MAX_CACHED_NAMES
from spanscore_collector.dialects.histories import Histories
from spanscore_collector.dialects.step import Step
from spanscore_collector.rebuild import Rebuilder
from spanscore_collector.rebuild.length_limit import find_length_limit, with_cuts_marked
from spanscore_collector.rebuild.shelf import Place, Shelf, ShelvedAttributes, ShelvedList
from spanscore_collector.records import Attributes, Event, Log, Span

MAX_DISTINCT_BYTES = 128 * 2**20
SPAN_BYTES = 1024
LOG_BYTES = 128
_SHELVED_FROM_BYTES = 1024

_decode_logs = msgpack.Decoder(list[Log]).decode


class TooLong(Exception):
    def __init__(self) -> None:
        super().__init__(f"it holds over {MAX_DISTINCT_BYTES >> 20} MiB even when repeated messages count once")


class _Content(Struct, array_like=True):
    attributes: Attributes
    events: tuple[Event, ...]
    as_read: Attributes | None
    """With what its events, its logs and the user's mapping add, if anything."""


def check_counts(spans: int, logs: int) -> None:
    if spans * SPAN_BYTES + logs * LOG_BYTES > MAX_DISTINCT_BYTES:
        raise TooLong


class LongTrace:
    def __init__(self, rebuilder: Rebuilder, shelf: Shelf, logs: Iterable[Log]) -> None:
        self._rebuilder = rebuilder
        self._shelf = shelf
        decode = msgpack.Decoder(_Content).decode
        self._content = lru_cache(maxsize=2)(lambda place: decode(shelf.get(place)))
        self._logs: defaultdict[str | None, list[Place]] = defaultdict(list)
        self._log_count = 0
        for span_id, of_span in groupby(logs, attrgetter("span_id")):
            together = list(of_span)
            self._log_count += len(together)
            self._logs[span_id].append(shelf.put(msgpack.encode(together)))

    def steps(self, spans: Callable[[], Iterable[Span]], limit: int | None = None) -> dict[str, Step]:
        """By span id. The spans are asked for a second time if their sender turns out to have cut them at a `limit`."""
        histories, steps, size = Histories(), {}, self._log_count * LOG_BYTES
        for span in spans():
            step = self._rebuilder.step(with_cuts_marked(span, limit) if limit else span, self._logs_of(span.span_id))
            if not limit and (found := find_length_limit([step])):
                return self.steps(spans, found)
            if step.kind == "llm":
                step.histories = histories
                step.exchange()
            content_bytes = self._shelve(step)
            steps[span.span_id] = step
            # What a tool or a retriever was given and found goes into the case whole.
            size += SPAN_BYTES + (content_bytes if step.kind in ("tool", "retriever") else 0)
            if size + histories.size > MAX_DISTINCT_BYTES:
                raise TooLong
        return steps

    def _logs_of(self, span_id: str) -> list[Log]:
        logs = [log for place in self._logs.get(span_id, ()) for log in _decode_logs(self._shelf.get(place))]
        return sorted(logs, key=lambda log: log.time_ns or log.observed_ns)

    def _shelve(self, step: Step) -> int:
        """Returns the size of its content."""
        span, span_id = step.span, step.span.span_id
        as_read = None if step.attributes is span.attributes else step.attributes
        encoded = msgpack.encode(_Content(span.attributes, span.events, as_read))
        if step.logs:
            step.logs = ShelvedList(len(step.logs), lambda: self._logs_of(span_id))
        if len(encoded) < _SHELVED_FROM_BYTES:
            return len(encoded)
        place, content = self._shelf.put(encoded), self._content
        attributes = ShelvedAttributes(span.attributes, lambda: content(place).attributes)
        events: Sequence[Any] = span.events and ShelvedList(len(span.events), lambda: content(place).events)
        step.span = structs.replace(span, attributes=attributes, events=events)
        if as_read is not None:
            attributes = ShelvedAttributes(as_read, lambda: content(place).as_read or {})
        if len(attributes) > MAX_CACHED_NAMES:
            step.layout.forget(attributes)
        step.attributes = cast(Attributes, attributes)
        return len(encoded)
