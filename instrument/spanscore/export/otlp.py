"""Sends through opentelemetry-exporter-otlp, which owns TLS, headers and compression."""

import logging
from collections.abc import Callable
from http import HTTPStatus
from importlib import import_module
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace.export import SpanExportResult

from spanscore import environment, guard
from spanscore.export.backlog import Unavailable
from spanscore.export.decoding import readable_spans
from spanscore.export.outbox import THREAD_NAME
from spanscore.settings import Endpoint

_PACKAGE = "opentelemetry.exporter.otlp.proto"
# What OTLP lets a client send again, and 408.
_PASSING_STATUSES = (408, 429, 502, 503, 504)
_PASSING_CODES = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_COMPRESSION = ("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "OTEL_EXPORTER_OTLP_COMPRESSION")
_RETRY_HINTS = {"google.rpc.retryinfo-bin", "grpc-status-details-bin"}


def _is_not_ours(record: logging.LogRecord) -> bool:
    """The exporter logs every retry, where we warn once."""
    return record.threadName != THREAD_NAME


class OtlpSender:
    """Hands our bytes to the private step that follows the exporter's encoding.

    Its public method takes only SDK spans, which doubles the cost of a traced call, and does not tell an outage from a
    refusal. That way is kept for a release whose private step is not as we know it.
    """

    def __init__(self, endpoint: Endpoint, mask: Callable[[str], str]) -> None:
        for name in ("http.trace_exporter", "grpc.exporter"):
            logging.getLogger(f"{_PACKAGE}.{name}").addFilter(_is_not_ours)
        self._url = endpoint.url
        self._mask = mask
        self._transport = "grpc" if endpoint.protocol == "grpc" else "http"
        self._exporter = self._connect()
        self._shortcut: Callable[[bytes], None] | None = self._call if self._transport == "grpc" else self._post

    def send(self, request: bytes) -> None:
        if self._shortcut:
            try:
                self._shortcut(request)
                return
            except OSError:
                raise
            except Exception:
                guard.logger.info("spanscore takes a slower way through this release of the exporter", exc_info=True)
                self._shortcut = None
        if self._exporter.export(readable_spans(request)) is not SpanExportResult.SUCCESS:
            raise Unavailable("the exporter gave no reason")

    def close(self) -> None:
        self._exporter.shutdown()

    def _connect(self) -> Any:
        # gRPC's exporter raises on any other compression, even on "none".
        unusable = [name for name in _COMPRESSION if environment.read(name).lower() != "gzip"]
        with environment.vetted(*unusable if self._transport == "grpc" else ()):
            return import_module(f"{_PACKAGE}.{self._transport}.trace_exporter").OTLPSpanExporter(endpoint=self._url)

    def _post(self, request: bytes) -> None:
        if hasattr(self._exporter, "_client"):
            result = self._exporter._client.export(request)
            status, error = result.status_code, result.error
        else:  # earlier releases
            try:
                status, error = self._exporter._export(request).status_code, None
            except OSError as failure:
                status, error = None, failure
        if status is None:
            raise Unavailable(self._mask(str(error)))  # it may quote the URL
        if status in _PASSING_STATUSES:
            raise Unavailable(f"it answered {status}")
        if status >= HTTPStatus.BAD_REQUEST:
            raise OSError(f"the collector answered {status}")
        if status >= HTTPStatus.MULTIPLE_CHOICES:  # the exporter neither follows it nor calls it a failure
            raise OSError(f"the collector answered {status}; set the endpoint to the address that it redirects to")

    def _call(self, request: bytes) -> None:
        import grpc

        exporter, message = self._exporter, ExportTraceServiceRequest.FromString(request)
        try:
            exporter._client.Export(message, metadata=exporter._headers, timeout=exporter._timeout)
        except grpc.RpcError as error:
            code = error.code().name
            reason = self._mask(f"{code}: {error.details()}")
            metadata: Any = error.trailing_metadata() or ()
            is_throttled = code == "RESOURCE_EXHAUSTED" and any(key in _RETRY_HINTS for key, _ in metadata)
            if code not in _PASSING_CODES and not is_throttled:
                raise OSError(f"the collector answered {reason}") from error
            self._exporter = self._connect()  # a channel that has failed waits up to two minutes to try again
            exporter.shutdown()
            raise Unavailable(reason) from error
