"""Rebuilds the test case that one trace records."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec import Struct

from spanscore import conventions
from spanscore_collector.case import Case
from spanscore_collector.dialects import read_span
from spanscore_collector.dialects.mapping import Mapping
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.values import as_name
from spanscore_collector.prices import Prices
from spanscore_collector.rebuild.assemble import assemble
from spanscore_collector.rebuild.facts import read_context, sample_probability
from spanscore_collector.rebuild.length_limit import find_length_limit, with_cuts_marked
from spanscore_collector.rebuild.sequels import Leg, find_leg
from spanscore_collector.rebuild.serving import client_left
from spanscore_collector.rebuild.tree import link
from spanscore_collector.records import Log, Span

VERSION = 5
"""Raised whenever the same spans would give another case, so that stored cases are derived again."""

_start, _end = attrgetter("start"), attrgetter("end")


class Rebuilt(Struct, gc=False):
    case: Case | None
    """None when the trace did no LLM work."""
    kinds: list[str]
    """For each span. Of several spans that record one call, one has its kind and the rest are steps."""
    dialects: list[str]
    name: str
    service: str | None
    version: str | None
    user_id: str | None
    session_id: str | None
    root_span_id: str | None
    start_ns: int
    end_ns: int
    error: bool
    """The root span failed, or the agent that it called."""
    sample_probability: float | None
    metadata: dict[str, Any]
    leg: Leg | None = None
    """Set if it may be part of a tool loop with no span around it."""


class Rebuilder:
    def __init__(self, config: Path | None) -> None:
        self._mapping = Mapping(config) or None
        self._prices = Prices(config)

    def step(self, span: Span, logs: Sequence[Log]) -> Step:
        return read_span(span, logs, self._mapping)

    def _steps(self, spans: list[Span], logs: list[Log]) -> dict[str, Step]:
        """Each span as its dialect reads it, by span id."""
        logs_of: dict[str | None, list[Log]] = {}
        for log in sorted(logs, key=lambda log: log.time_ns or log.observed_ns) if logs else ():
            logs_of.setdefault(log.span_id, []).append(log)
        mapping = self._mapping
        return {span.span_id: read_span(span, logs_of.get(span.span_id, ()) if logs else (), mapping) for span in spans}

    def trace(self, spans: list[Span], logs: list[Log]) -> Rebuilt:
        """Reads the spans of one trace, of which there is at least one. Their order makes no difference."""
        by_id = self._steps(spans, logs)
        if limit := find_length_limit(by_id.values()):
            by_id = self._steps([with_cuts_marked(span, limit) for span in spans], logs)
        return self.from_steps(by_id, spans)

    def from_steps(self, by_id: dict[str, Step], spans: list[Span]) -> Rebuilt:
        """`spans` give only the order of `kinds` and `dialects`."""
        steps = link(by_id)
        top = steps[0]
        root = None if top.span.parent_span_id else top
        outermost = top.kind  # which becomes a step if a span inside it records the same call
        ids, metadata = read_context(steps)
        session_id = ids.get("mapped_session") or ids.get("session")
        start_ns, end_ns = min(map(_start, steps)), max(map(_end, steps))
        case = assemble(
            steps, root, self._prices, session_id=session_id, user_id=ids.get("user"), metadata=metadata,
            start_ns=start_ns, end_ns=end_ns,
        )  # fmt: skip
        resource = top.span.resource.attributes
        service = as_name(resource.get("service.name"))
        given = [by_id[span.span_id] for span in spans]
        return Rebuilt(
            case,
            [step.kind for step in given],
            [step.dialect for step in given],
            top.span.name,
            service,
            ids.get("version") or as_name(resource.get(conventions.SERVICE_VERSION)),
            ids.get("user"),
            session_id,
            root.span.span_id if root else None,
            start_ns,
            end_ns,
            case.error is not None if case else root is not None and root.failed() and not client_left(steps, top),
            sample_probability(steps),
            metadata,
            find_leg(case, steps, outermost, service, end_ns) if case and root else None,
        )
