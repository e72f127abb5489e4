"""Sends scores on as OpenTelemetry `gen_ai.evaluation.result` events, each tied to the span that it is about."""

import time
from collections.abc import Sequence
from typing import Any

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import LogRecord
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.logs.export import LogRecordExportResult
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, set_span_in_context

from spanscore.errors import SpanscoreError
from spanscore_scorer.result import Score
from spanscore_scorer.results.outcomes import verdict_of

EVENT_NAME = "gen_ai.evaluation.result"
EVENTS_A_REQUEST = 512
LOGS_PATH = "/v1/logs"


class EventSender:
    """Takes an OTLP/HTTP address. Headers, certificates and the timeout come from OTEL_EXPORTER_OTLP_*."""

    def __init__(self, endpoint: str) -> None:
        if not endpoint.startswith(("http://", "https://")):
            raise SpanscoreError("the address for evaluation events must start with http:// or https://")
        self._exporter = OTLPLogExporter(endpoint.rstrip("/").removesuffix(LOGS_PATH) + LOGS_PATH)
        self._resource = Resource({"service.name": "spanscore"})
        self._scope = InstrumentationScope("spanscore")

    def send(self, scores: Sequence[Score]) -> None:
        records = [ReadableLogRecord(_event(score), self._resource, self._scope) for score in scores]
        for start in range(0, len(records), EVENTS_A_REQUEST):
            if self._exporter.export(records[start : start + EVENTS_A_REQUEST]) != LogRecordExportResult.SUCCESS:
                raise SpanscoreError("the evaluation events were not accepted; check the address, then score again")


def _event(score: Score) -> LogRecord:
    attributes: dict[str, Any] = {
        "gen_ai.evaluation.name": score.metric,
        "gen_ai.evaluation.score.value": score.score,
        "gen_ai.evaluation.score.label": None if score.status == "error" else verdict_of(score),
        "gen_ai.evaluation.explanation": score.reason,
        "gen_ai.conversation.id": score.session_id,
        "error.type": "_OTHER" if score.status == "error" else None,
        "spanscore.case_id": score.case_id,
        "spanscore.method": score.method,
        "spanscore.stage": score.stage,
    }
    trace_id, span_id = int(score.trace_id or "0", 16), int(score.span_ids[0], 16) if score.span_ids else 0
    parent = SpanContext(trace_id, span_id if trace_id else 0, is_remote=True, trace_flags=TraceFlags(1))
    return LogRecord(
        timestamp=time.time_ns(),
        context=set_span_in_context(NonRecordingSpan(parent)),
        event_name=EVENT_NAME,
        attributes={key: value for key, value in attributes.items() if value is not None},
    )
