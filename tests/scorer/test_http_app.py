"""A service that knows nothing of spanscore: it continues the trace and exports with the stock SDK."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from spanscore_scorer import ConversationalGolden, Golden, HttpApp, ToolCorrectness, evaluate
from support.serving import receive


@pytest.fixture
def service(tmp_path):
    provider = TracerProvider(sampler=ParentBased(ALWAYS_OFF), shutdown_on_exit=False)
    tracer = provider.get_tracer("shop")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            parent = None if self.path == "/untraced" else TraceContextTextMapPropagator().extract(self.headers)
            tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": request["input"]}
            with tracer.start_as_current_span("POST /chat", parent), tracer.start_as_current_span("t", attributes=tool):
                body = json.dumps({"output": f"Done, after {len(request.get('turns', ()))} turns."}).encode()
            self.send_response(200 if self.headers["X-Key"] == "open" else 403)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with receive(tmp_path / "spanscore.duckdb") as collector, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        exporter = OTLPSpanExporter(collector.url + "/v1/traces")
        provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=700))
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
        provider.shutdown()


def test_the_spans_of_a_service_are_awaited_and_scored(service):
    goldens = [
        Golden(input="cancel", expected_tools=["cancel"]),
        Golden(input="refund", expected_tools=["cancel"]),
        ConversationalGolden(scenario="Two steps", user_turns=["look", "cancel"], expected_tools=["look", "cancel"]),
    ]
    run = evaluate(HttpApp(service + "/chat?key=secret", headers={"X-Key": "open"}), goldens, [ToolCorrectness()])
    outcomes = [attempt.outcome for attempt in run.attempts]
    assert outcomes == ["passed", "failed", "passed"], [attempt.reason for attempt in run.attempts]
    assert (run.app, run.attempts[2].case.output) == (service + "/chat", "Done, after 2 turns.")


def test_spans_that_never_come_are_an_error_and_a_refusal_is_a_failure(service):
    goldens = [Golden(input="cancel", expected_tools=[])]
    untraced = HttpApp(service + "/untraced", headers={"X-Key": "open"})
    [missing] = evaluate(untraced, goldens, [ToolCorrectness()], wait=0.2).attempts
    assert (missing.outcome, "did not reach" in missing.reason) == ("unchecked", True)
    [refused] = evaluate(service, goldens, [ToolCorrectness()], wait=0.2).attempts
    assert (refused.outcome, "HTTP 403" in refused.reason) == ("failed", True)


@pytest.mark.parametrize(
    ("media_type", "body"),
    [
        ("text/plain", "Hello there"),
        ("application/json; charset=utf-8", '{"message": {"role": "assistant", "content": "Hello there"}}'),
        ("application/x-ndjson", '{"text": "Hello"}\n{"text": " there"}\n'),
        ("text/event-stream", 'data: {"text": "Hello"}\n\ndata: {"text": " there"}\n\ndata: [DONE]\n\n'),
    ],
)
def test_a_conversation_gets_the_text_of_any_reply_and_keeps_no_cookie(media_type, body):
    cookies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            cookies.append(self.headers["Cookie"])
            self.send_response(200)
            self.send_header("Content-Type", media_type)
            self.send_header("Set-Cookie", "session=1")
            self.end_headers()
            self.wfile.write(body.encode())

    async def talk_twice(app):
        async with app.connected():
            return [(await app.conversation()("Hi", [], thread)).content for thread in "ab"]

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        replies = asyncio.run(talk_twice(HttpApp(f"http://127.0.0.1:{server.server_port}")))
        server.shutdown()
    assert (replies, cookies) == (["Hello there"] * 2, [None, None])
