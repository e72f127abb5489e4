"""Starts the real tracer on a database in the test's folder, and reads back what reached the inbox."""

import json
import time
from dataclasses import dataclass

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import spanscore
from spanscore import guard, inbox
from spanscore.export.encoding import read_attributes
from spanscore.paths import inbox_path


@dataclass
class Exported:
    name: str
    trace_id: str
    span_id: str
    parent_id: str | None
    attributes: dict
    events: list[tuple[str, dict]]
    error: str | None
    seconds: float
    scope: str
    resource: dict
    raw: object

    def json(self, attribute):
        return json.loads(self.attributes[attribute])


def read_spans(*requests):
    """The spans of OTLP requests, in the order in which they started."""
    spans = [
        Exported(
            name=span.name,
            trace_id=span.trace_id.hex(),
            span_id=span.span_id.hex(),
            parent_id=span.parent_span_id.hex() or None,
            attributes=_attributes(span),
            events=[(event.name, _attributes(event)) for event in span.events],
            error=span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None,
            seconds=(span.end_time_unix_nano - span.start_time_unix_nano) / 1e9,
            scope=scope_spans.scope.name,
            resource=_attributes(resource_spans.resource),
            raw=span,
        )
        for request in requests
        for resource_spans in ExportTraceServiceRequest.FromString(request).resource_spans
        for scope_spans in resource_spans.scope_spans
        for span in scope_spans.spans
    ]
    return sorted(spans, key=lambda span: span.raw.start_time_unix_nano)


def _attributes(message):
    return read_attributes(message.attributes)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Tracing:
    def __init__(self, db):
        self.db = db

    def init(self, **options):
        """Starts again with other options."""
        spanscore.init(db=self.db, **options)

    def requests(self):
        assert spanscore.flush()
        return [path.read_bytes() for path in inbox.waiting(inbox_path(self.db))]

    def spans(self, name=None):
        return [span for span in read_spans(*self.requests()) if name in (None, span.name)]

    def one(self, name=None):
        (span,) = self.spans(name)
        return span


@pytest.fixture
def tracing(tmp_path):
    """Tracing is on. The test fails if the tracer swallowed an error of its own: clear `guard.failures` to allow it."""
    guard.failures.clear()
    started = Tracing(tmp_path / "spanscore.duckdb")
    started.init()
    yield started
    spanscore.shutdown()
    assert not guard.failures
