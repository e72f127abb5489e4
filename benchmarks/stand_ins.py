"""Made-up text, and loopback servers in a process of their own, so that their CPU time is not counted.

Run as a script, it is an OTLP sink. A peer's Python imports it too, so it needs only what every tracer installs.
"""

import gzip
import json
import random
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate

_LETTERS = "aaabcddeeeefghhiiiklmnnooooprrsssttttuvwy"
_spelling = random.Random("words")
_VOCABULARY = ["".join(_spelling.choices(_LETTERS, k=2 + number % 8)) for number in range(5000)]
_BY_RANK = list(accumulate(1 / (number + 1) for number in range(len(_VOCABULARY))))


def text(rng: random.Random, length: int) -> str:
    """Words with Zipf's frequencies, so that it compresses about as prose does."""
    return " ".join(rng.choices(_VOCABULARY, cum_weights=_BY_RANK, k=1 + length // 3))[:length]


def serve(answer: Callable[[bytes], bytes], take_counts: Callable[[], dict[str, int]], content_type: str) -> None:
    """Prints its address, and serves until it is ended."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1  # buffered, or a reply's second packet waits for an ACK

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send(answer(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body))

        def do_GET(self) -> None:
            self.send(json.dumps(take_counts()).encode())

        def send(self, body: bytes) -> None:
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


@contextmanager
def started(*script_and_args: str) -> Iterator[str]:
    """The address of a script that calls `serve`; by default the sink."""
    with subprocess.Popen([sys.executable, *(script_and_args or [__file__])], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()


def counts_at(address: str) -> dict[str, int]:
    """Since they were last asked for."""
    with urllib.request.urlopen(address) as reply:
        return json.load(reply)


def sdk_provider(sink: str, **options: object):
    """OpenTelemetry's own way to the sink."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(**options)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{sink}/v1/traces")))
    return provider


def _be_the_sink() -> None:
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    bodies: list[bytes] = []

    def keep(body: bytes) -> bytes:
        bodies.append(body)
        return b""

    def take_counts() -> dict[str, int]:
        groups = [group for body in bodies for group in TracesData.FromString(body).resource_spans]
        bodies.clear()
        return {"spans": sum(len(scope.spans) for group in groups for scope in group.scope_spans)}

    serve(keep, take_counts, "application/x-protobuf")


if __name__ == "__main__":
    _be_the_sink()
