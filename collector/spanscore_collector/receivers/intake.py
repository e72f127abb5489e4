"""What both receivers do with a request: admit it, make it durable, count it and word the reply."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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

from spanscore.inbox import write_request
from spanscore.redaction import Redactor
from spanscore_collector.otlp.admission import Admitted, admit_json, admit_protobuf, describe_losses
from spanscore_collector.otlp.counting import check_json_parts, check_protobuf_parts
from spanscore_collector.otlp.decode import BadRequest, parse
from spanscore_collector.otlp.from_json import load_json, read_json
from spanscore_collector.otlp.limits import MAX_REQUEST_BYTES, MIB, TooLarge, TooMany
from spanscore_collector.otlp.signals import LOGS, TRACES, Signal
from spanscore_collector.receivers.backlog import Backlog
from spanscore_collector.receivers.refusal import Refusal

SignalName = Literal["traces", "logs", "metrics"]

WORKERS = 4
"""How many requests each receiver works on at once. With the limit on a request's size, this bounds memory."""

LARGE_BYTES = 2 * MIB
"""Larger requests all go to one thread: admitting one takes several times its size, which each thread would keep."""


class Intake:
    def __init__(self, backlog: Backlog, redactor: Redactor) -> None:
        self._backlog = backlog
        self._redactor = redactor
        self._lock = threading.Lock()
        # Once glibc has freed a block this large it keeps smaller ones, instead of paging in each request afresh.
        bytes(8 * LARGE_BYTES)
        self._large = ThreadPoolExecutor(1, thread_name_prefix="otlp-large")
        self._counts: Counter[str] = Counter()

    def receive(self, name: SignalName, read: Callable[[int], bytes], *, as_json: bool, arrived_at: float) -> Message:
        """Returns the reply once all that was accepted is on disk. Raises Refusal.

        `read` gives the plain body, and may stop once it is past the given size.
        """
        try:
            if name != "metrics":
                self._backlog.wait_for_room(arrived_at=arrived_at)
            if len(body := read(LARGE_BYTES)) <= LARGE_BYTES:
                return self._take(name, body, as_json=as_json)
            return self._large.submit(lambda: self._take(name, read(MAX_REQUEST_BYTES), as_json=as_json)).result()
        except BadRequest as error:
            raise Refusal(413 if isinstance(error, TooLarge | TooMany) else 400, str(error)) from error
        except OSError as error:
            raise Refusal(503, f"the inbox cannot be written ({error.strerror}); send this again shortly") from error

    def _take(self, name: SignalName, body: bytes, *, as_json: bool) -> Message:
        if len(body) > MAX_REQUEST_BYTES:
            raise TooLarge
        signal = TRACES if name == "traces" else LOGS
        if not as_json:
            check_protobuf_parts((MetricsData if name == "metrics" else signal.request_type).DESCRIPTOR, body)
        if name == "metrics":
            return _decline_metrics(body, as_json=as_json)
        if as_json:
            admitted = admit_json(signal, _load(body), self._redactor)
        else:
            admitted = admit_protobuf(signal, body, self._redactor)
        for piece in admitted.bodies:
            written = write_request(self._backlog.inbox, piece, signal=signal.name, durable=True)
            self._backlog.add(written, len(piece), admitted.accepted if len(admitted.bodies) == 1 else None)
        with self._lock:
            self._counts[f"accepted_{_noun(signal)}"] += admitted.accepted
            self._counts[f"rejected_{_noun(signal)}"] += admitted.rejections.total()
            self._counts["cut_values"] += admitted.cut
        return _reply(signal, admitted)

    def count_refusal(self, refusal: Refusal) -> None:
        with self._lock:
            self._counts["deferred_requests" if refusal.status == 503 else "refused_requests"] += 1

    def health(self) -> dict[str, int | str]:
        """The counts are since this process started, except those of what is waiting."""
        figures: dict[str, int | str] = {"status": self._backlog.state()}
        for signal, waiting in self._backlog.waiting_records().items():
            noun = _noun(signal)
            figures |= {name: self._counts[name] for name in (f"accepted_{noun}", f"rejected_{noun}")}
            figures[f"waiting_{noun}"] = waiting
        figures |= {name: self._counts[name] for name in ("cut_values", "refused_requests", "deferred_requests")}
        return figures | {"backlog_bytes": self._backlog.size()}


def _noun(signal: Signal) -> str:
    return "spans" if signal is TRACES else "logs"


def _load(body: bytes) -> object:
    text = body.decode("utf-8-sig", "replace")
    check_json_parts(text)
    return load_json(text) if body else {}


def _reply(signal: Signal, admitted: Admitted) -> Message:
    losses = describe_losses(admitted.rejections, admitted.cut)
    rejected = admitted.rejections.total()
    if not losses:
        return Empty()  # as every kind of reply is, on the wire, when all went well
    if signal is TRACES:
        of_spans = ExportTracePartialSuccess(rejected_spans=rejected, error_message=losses)
        return ExportTraceServiceResponse(partial_success=of_spans)
    of_logs = ExportLogsPartialSuccess(rejected_log_records=rejected, error_message=losses)
    return ExportLogsServiceResponse(partial_success=of_logs)


def _decline_metrics(body: bytes, *, as_json: bool) -> Message:
    """A partial success that rejects every point: exporters log it and never retry."""
    request = read_json(MetricsData, _load(body), Counter()) if as_json else parse(MetricsData, body)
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
