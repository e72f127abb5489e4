"""What both receivers do with a request: admit it, make it durable, count it and word the reply."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsPartialSuccess, ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsPartialSuccess,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from spanscore.redaction.redactor import Redactor
from spanscore_collector.otlp.admission import Admission
from spanscore_collector.otlp.counting import check_json_parts, check_protobuf_parts
from spanscore_collector.otlp.decode import BadRequest, parse
from spanscore_collector.otlp.from_json import read_json
from spanscore_collector.otlp.json_text import load_json, signals_in
from spanscore_collector.otlp.limits import MAX_REQUEST_BYTES, MIB, TooLarge, TooMany
from spanscore_collector.otlp.signals import LOGS, TRACES, Signal
from spanscore_collector.receivers.backlog import Backlog
from spanscore_collector.receivers.refusal import Refusal

SignalName = Literal["traces", "logs", "metrics"]

_WORKERS = 4

_LARGE_BYTES = 2 * MIB
"""Larger requests all go to one thread: admitting one takes several times its size, which each thread would keep."""


class Intake:
    def __init__(self, backlog: Backlog, redactor: Redactor) -> None:
        self._backlog = backlog
        self._redactor = redactor
        self._workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="otlp")
        self._large = ThreadPoolExecutor(1, thread_name_prefix="otlp-large")
        self._counting = threading.Lock()
        self._counts: Counter[str] = Counter()
        # Once glibc has freed a block this large it keeps smaller ones, instead of paging in each request afresh.
        bytes(8 * _LARGE_BYTES)

    def submit(
        self, name: SignalName, read: Callable[[int], bytes], *, as_json: bool, arrived_at: float
    ) -> Future[Message]:
        """Gives the reply once all that was accepted is on disk, or else a Refusal.

        `read` gives the plain body, and may stop once it is past the given size.
        """
        return self._workers.submit(self._receive, name, read, as_json, arrived_at)

    def count_refusal(self, refusal: Refusal) -> None:
        with self._counting:
            self._counts["deferred_requests" if refusal.status == 503 else "refused_requests"] += 1

    def health(self) -> dict[str, int | str]:
        """The counts are since this process started, except those of what is waiting."""
        figures: dict[str, int | str] = {"status": self._backlog.state()}
        for signal, waiting in self._backlog.waiting_records().items():
            figures |= {name: self._counts[name] for name in (f"accepted_{signal.noun}", f"rejected_{signal.noun}")}
            figures[f"waiting_{signal.noun}"] = waiting
        figures |= {name: self._counts[name] for name in ("cut_values", "refused_requests", "deferred_requests")}
        return figures | {"backlog_bytes": self._backlog.size()}

    def _receive(self, name: SignalName, read: Callable[[int], bytes], as_json: bool, arrived_at: float) -> Message:
        try:
            if name != "metrics":
                self._backlog.wait_for_room(arrived_at=arrived_at)
            if len(body := read(_LARGE_BYTES)) <= _LARGE_BYTES:
                return self._take(name, body, as_json)
            return self._large.submit(lambda: self._take(name, read(MAX_REQUEST_BYTES), as_json)).result()
        except BadRequest as error:
            raise Refusal(413 if isinstance(error, TooLarge | TooMany) else 400, str(error)) from error
        except OSError as error:
            raise Refusal(503, f"the inbox cannot be written ({error.strerror}); send this again shortly") from error

    def _take(self, name: SignalName, body: bytes, as_json: bool) -> Message:
        if len(body) > MAX_REQUEST_BYTES:
            raise TooLarge
        if name == "metrics":
            return _decline_metrics(body, as_json)
        signal, admission = TRACES if name == "traces" else LOGS, Admission(self._redactor)
        if as_json:
            pieces = admission.from_json(signal, _load(name, body), len(body))
        else:
            check_protobuf_parts(signal.request_type.DESCRIPTOR, body)
            pieces = admission.from_protobuf(signal, body)
        accepted = 0
        for piece in pieces:
            self._backlog.write(piece)
            accepted += piece.records
        with self._counting:
            self._counts[f"accepted_{signal.noun}"] += accepted
            self._counts[f"rejected_{signal.noun}"] += admission.rejections.total()
            self._counts["cut_values"] += admission.cut_values
        return _reply(signal, admission)


def _load(name: SignalName, body: bytes) -> object:
    check_json_parts(body)
    data = load_json(body or b"{}")
    # To the letter these are unknown fields, but a success would hide that the sender loses everything.
    if (held := signals_in(data)) and all(signal.name != name for signal in held):
        raise BadRequest(f"the request holds {held[0].name}, which go to /v1/{held[0].name}")
    return data


def _reply(signal: Signal, admission: Admission) -> Message:
    losses, rejected = admission.losses(), admission.rejections.total()
    if not losses:
        return Empty()  # as every kind of reply is, on the wire, when all went well
    if signal is TRACES:
        of_spans = ExportTracePartialSuccess(rejected_spans=rejected, error_message=losses)
        return ExportTraceServiceResponse(partial_success=of_spans)
    of_logs = ExportLogsPartialSuccess(rejected_log_records=rejected, error_message=losses)
    return ExportLogsServiceResponse(partial_success=of_logs)


def _decline_metrics(body: bytes, as_json: bool) -> Message:
    """A partial success that rejects every point: exporters log it and never retry."""
    if as_json:
        request = read_json(MetricsData, _load("metrics", body), Counter())
    else:
        check_protobuf_parts(MetricsData.DESCRIPTOR, body)
        request = parse(MetricsData, body)
    points = sum(
        len(getattr(metric, kind).data_points)
        for by_resource in request.resource_metrics
        for by_scope in by_resource.scope_metrics
        for metric in by_scope.metrics
        if (kind := metric.WhichOneof("data"))
    )
    message = "spanscore stores traces and logs, not metrics; set OTEL_METRICS_EXPORTER=none or send them elsewhere"
    rejected = ExportMetricsPartialSuccess(rejected_data_points=points, error_message=message)
    return ExportMetricsServiceResponse(partial_success=rejected if points else None)
