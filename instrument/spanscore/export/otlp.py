"""Destinations that send through opentelemetry-exporter-otlp, which owns TLS, headers, compression and retries.

Its public method takes SDK spans and encodes them itself. Ours are already encoded and masked, so each class hands
its bytes to the step after that.
"""

import logging
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace.export import SpanExportResult

from spanscore.export.outbox import THREAD_NAME


class _Complaints(logging.Filter):
    """The exporter logs every retry. On our thread its last complaint is kept instead, for the one warning we log."""

    last = "no reason given"

    def filter(self, record: logging.LogRecord) -> bool:
        if record.threadName != THREAD_NAME:
            return True
        self.last = record.getMessage()
        return False


_complaints = _Complaints()


class HttpDestination:
    def __init__(self, url: str | None) -> None:
        from opentelemetry.exporter.otlp.proto.http import trace_exporter

        logging.getLogger(trace_exporter.__name__).addFilter(_complaints)
        self._client = trace_exporter.OTLPSpanExporter(endpoint=url)._client

    def send(self, request: bytes) -> None:
        result = self._client.export(request)
        if not result.success:
            raise OSError(f"the collector did not take them ({result.status_code or result.error or _complaints.last})")

    def tend(self) -> None:
        pass

    def close(self) -> None:
        self._client.shutdown()


class GrpcDestination:
    def __init__(self, url: str | None) -> None:
        from opentelemetry.exporter.otlp.proto.grpc import exporter, trace_exporter

        logging.getLogger(exporter.__name__).addFilter(_complaints)
        stock: Any = trace_exporter.OTLPSpanExporter(endpoint=url)
        stock._translate_data = lambda requests: requests[0]
        self._exporter = stock

    def send(self, request: bytes) -> None:
        if self._exporter.export([ExportTraceServiceRequest.FromString(request)]) is not SpanExportResult.SUCCESS:
            raise OSError(f"the collector did not take them ({_complaints.last})")

    def tend(self) -> None:
        pass

    def close(self) -> None:
        self._exporter.shutdown()
