"""The destination that sends through opentelemetry-exporter-otlp, which owns TLS, headers, compression and retries."""

import logging
from importlib import import_module
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace.export import SpanExportResult

from spanscore.export.decoding import readable_spans
from spanscore.export.outbox import THREAD_NAME
from spanscore.settings import Endpoint

_PACKAGE = "opentelemetry.exporter.otlp.proto"


class _Complaints(logging.Filter):
    """The exporter logs every retry. On our thread its complaint is kept instead, for the one warning we log."""

    last = "no reason given"

    def filter(self, record: logging.LogRecord) -> bool:
        if record.threadName != THREAD_NAME:
            return True
        self.last = record.getMessage()
        return False


_complaints = _Complaints()


class OtlpDestination:
    def __init__(self, endpoint: Endpoint) -> None:
        for name in ("http.trace_exporter", "grpc.exporter"):
            logging.getLogger(f"{_PACKAGE}.{name}").addFilter(_complaints)
        transport = "grpc" if endpoint.protocol == "grpc" else "http"
        self._exporter = import_module(f"{_PACKAGE}.{transport}.trace_exporter").OTLPSpanExporter(endpoint=endpoint.url)

        # The public method encodes SDK spans itself, at five times our cost. So where the exporter has the private
        # step after that, it gets our bytes; in a release without it, the spans take the public way.
        self._deliver = self._export_spans
        if transport == "http" and hasattr(getattr(self._exporter, "_client", None), "export"):
            self._deliver = self._post_bytes
        elif transport == "grpc" and hasattr(self._exporter, "_translate_data"):
            self._exporter._translate_data = lambda requests: requests[0]
            self._deliver = self._export_message

    def send(self, request: bytes) -> None:
        if not self._deliver(request):
            raise OSError(f"the collector did not take them ({_complaints.last})")

    def tend(self) -> None:
        pass

    def close(self) -> None:
        self._exporter.shutdown()

    def _post_bytes(self, request: bytes) -> bool:
        result = self._exporter._client.export(request)
        if result.error:
            _complaints.last = str(result.error)
        return bool(result.success)

    def _export_message(self, request: bytes) -> bool:
        return self._export([ExportTraceServiceRequest.FromString(request)])

    def _export_spans(self, request: bytes) -> bool:
        return self._export(readable_spans(request))

    def _export(self, batch: list[Any]) -> bool:
        return self._exporter.export(batch) is SpanExportResult.SUCCESS
