"""Small builders of spans, logs and OTLP requests. An id may be given as a number: `span(trace=1, id=2, parent=1)`."""

import json
from base64 import b64decode

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from spanscore_collector.otlp.encode import encode_logs, encode_spans
from spanscore_collector.records import Log, Resource, Scope, Span

START_NS = 1_780_000_000 * 10**9
RESOURCE = Resource({"service.name": "shop"})
SCOPE = Scope("tests")


def trace_id(number):
    return f"{number:032x}" if isinstance(number, int) else number


def span_id(number):
    return f"{number:016x}" if isinstance(number, int) else number


def span(name="work", attributes=None, *, trace=1, id=1, parent=None, start_ns=START_NS, ms=10, **fields):
    fields = {"resource": RESOURCE, "scope": SCOPE, "end_ns": start_ns + ms * 10**6, **fields}
    return Span(trace_id(trace), span_id(id), span_id(parent), name, start_ns, attributes=attributes or {}, **fields)


def log(body=None, attributes=None, *, trace=1, id=1, event_name="", time_ns=START_NS, **fields):
    fields = {"resource": RESOURCE, "scope": SCOPE, **fields}
    return Log(trace_id(trace), span_id(id), event_name, time_ns, body, attributes or {}, **fields)


def chat_span(question="Where is my order?", answer="It ships today.", *, model="gpt-4o-mini", **fields):
    """A model call in the GenAI conventions."""

    def messages(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
        "gen_ai.input.messages": messages("user", question),
        "gen_ai.output.messages": messages("assistant", answer),
        "gen_ai.usage.input_tokens": 25,
        "gen_ai.usage.output_tokens": 5,
    }
    return span(f"chat {model}", attributes | fields.pop("attributes", {}), **fields)


def as_protobuf(records):
    return encode_logs(records) if isinstance(records[0], Log) else encode_spans(records)


def as_json(records):
    """The request as OTLP/JSON data, by protobuf's own printer, with the ids turned into hex."""
    message = (LogsData if isinstance(records[0], Log) else TracesData).FromString(as_protobuf(records))
    return _with_hex_ids(MessageToDict(message, use_integers_for_enums=True))


def _with_hex_ids(data):
    if isinstance(data, list):
        return [_with_hex_ids(item) for item in data]
    if isinstance(data, dict):
        ids = ("traceId", "spanId", "parentSpanId")
        return {key: b64decode(value).hex() if key in ids else _with_hex_ids(value) for key, value in data.items()}
    return data
