"""OTLP over gRPC."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from spanscore.errors import SpanscoreError
from spanscore_collector.otlp.limits import MAX_REQUEST_BYTES, MIB
from spanscore_collector.receivers.access import Access
from spanscore_collector.receivers.intake import WORKERS, Intake, SignalName
from spanscore_collector.receivers.refusal import RETRY_AFTER_SECONDS, Refusal

_SERVICES: dict[SignalName, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # A call that waits for a worker may send this much ahead. Left to itself, gRPC would take in all of every call.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", MIB),
    ("grpc.so_reuseport", 0),  # or a second server on the same port would quietly take half of the traffic
]
_STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}


def start_grpc(
    intake: Intake, access: Access, address: str, *, key_and_certificate: tuple[bytes, bytes] | None = None
) -> tuple[grpc.Server, int]:
    """Returns the running server and its port."""
    # Export is unary, but on the wire so is a stream of one message. A stream's handler runs before its message is
    # read, so the token is checked first. The message comes as bytes, so that one bad span need not fail it.
    handlers = [
        grpc.method_handlers_generic_handler(
            service, {"Export": grpc.stream_unary_rpc_method_handler(partial(_export, intake, access, name))}
        )
        for name, service in _SERVICES.items()
    ]
    server = grpc.server(ThreadPoolExecutor(WORKERS, thread_name_prefix="otlp-grpc"), handlers, options=_OPTIONS)
    try:
        if key_and_certificate:
            port = server.add_secure_port(address, grpc.ssl_server_credentials([key_and_certificate]))
        else:
            port = server.add_insecure_port(address)
    except RuntimeError as error:
        raise SpanscoreError(f"cannot listen for gRPC on {address}; choose another --grpc-port") from error
    server.start()
    return server, port


def _export(
    intake: Intake, access: Access, name: SignalName, messages: Iterator[bytes], context: grpc.ServicerContext
) -> bytes:
    try:
        access.check_sender(str(dict(context.invocation_metadata()).get("authorization", "")))
        body = next(messages, None)
        if body is None:
            raise Refusal(400, "the call carried no request")
        return intake.receive(name, lambda _: body, as_json=False, arrived_at=time.monotonic()).SerializeToString()
    except Refusal as refusal:
        intake.count_refusal(refusal)
        if refusal.status == 503:
            context.set_trailing_metadata(_retry_trailers(refusal))
        context.abort(_STATUS_CODES[refusal.rpc_code], str(refusal))


def _retry_trailers(refusal: Refusal) -> tuple[tuple[str, bytes], ...]:
    """Most exporters look for the delay in the status details, and Python's under a key of its own."""
    retry = RetryInfo(retry_delay={"seconds": RETRY_AFTER_SECONDS})
    status = Status(code=refusal.rpc_code, message=str(refusal))
    status.details.add().Pack(retry)
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),
    )
