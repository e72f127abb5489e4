import json
import struct
import zlib
from base64 import b64encode

import pydantic
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from support.model_apis import ANTHROPIC, QUESTION, attributes_of, reply_text
from support.provider import Answer, anthropic_block_events, anthropic_message, streamed, whole

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOL_USE = {"type": "tool_use", "id": "call-1", "name": "lookup", "input": {"order_id": "7"}}
TOOL_CALL = {"type": "tool_call", "id": "call-1", "name": "lookup", "arguments": {"order_id": "7"}}


@pytest.mark.parametrize("stream", [False, True])
def test_input_tokens_include_the_cache(provider, tracing, stream):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 100}
    provider.answer(streamed(anthropic_block_events(**usage)) if stream else whole(anthropic_message(**usage)))
    list(ANTHROPIC.resource(provider).create(**ANTHROPIC.request(stream=stream)))

    attributes = tracing.one().attributes
    names = ["input_tokens", "cache_read.input_tokens", "cache_write.input_tokens", "output_tokens"]
    assert [attributes[f"gen_ai.usage.{name}"] for name in names] == [1105, 1000, 100, 12]


def test_a_tool_round_with_a_system_prompt_and_documents(provider, tracing):
    provider.answer(whole(anthropic_message(TOOL_USE, stop_reason="tool_use")))
    create = ANTHROPIC.resource(provider).create
    first = create(**ANTHROPIC.request(tools=[{"name": "lookup", "input_schema": SCHEMA}], system="Be brief"))
    screenshot = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBO" * 999}}
    policy = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "30 days"}}
    result = {"type": "tool_result", "tool_use_id": "call-1", "is_error": True, "content": [policy, screenshot]}
    history = [*QUESTION, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    create(**ANTHROPIC.request(history))

    asked, answered = map(attributes_of, tracing.spans())
    assert asked["gen_ai.system_instructions"] == [{"type": "text", "content": "Be brief"}]
    assert asked["gen_ai.tool.definitions"] == [{"type": "function", "name": "lookup", "parameters": SCHEMA}]
    assert asked["gen_ai.output.messages"] == [
        {"role": "assistant", "parts": [TOOL_CALL], "finish_reason": "tool_call"}
    ]
    response = [
        {"type": "text", "content": "30 days"},
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": ""},
    ]
    assert answered["gen_ai.input.messages"][1:] == [
        {"role": "assistant", "parts": [TOOL_CALL]},
        {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": "call-1", "response": response, "is_error": True}],
        },
    ]
    assert list(answered["spanscore.cut"]) == ["gen_ai.input.messages"]


def test_streamed_thinking_and_tool_calls_are_joined(provider, tracing):
    def json_deltas(*pieces):
        return [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]

    thinking = [{"type": "thinking_delta", "thinking": "Hmm"}, {"type": "signature_delta", "signature": "EqQB"}]
    search = {"type": "server_tool_use", "id": "s-1", "name": "web_search", "input": {}}
    page = {"type": "web_search_result", "title": "Refunds", "encrypted_content": "EqgF"}
    events = anthropic_block_events(
        ({"type": "thinking", "thinking": "", "signature": ""}, thinking),
        (search, json_deltas('{"query": "refunds"}')),
        ({"type": "web_search_tool_result", "tool_use_id": "s-1", "content": [page]}, []),
        ({**TOOL_USE, "input": {}}, json_deltas('{"order', '_id": "7"}')),
        ({**TOOL_USE, "input": {}}, json_deltas("")),
    )
    provider.answer(streamed(events))
    list(ANTHROPIC.resource(provider).create(**ANTHROPIC.request(stream=True)))

    thought, searched, found, *calls = attributes_of(tracing.one())["gen_ai.output.messages"][0]["parts"]
    assert thought == {"type": "reasoning", "content": "Hmm"}
    assert searched["server_tool_call"]["arguments"] == {"query": "refunds"}
    assert found["server_tool_call_response"]["content"] == [{"type": "web_search_result", "title": "Refunds"}]
    assert calls == [TOOL_CALL, {**TOOL_CALL, "arguments": {}}]


def test_parse_and_the_beta_client_are_traced_and_token_counting_is_not(provider, tracing):
    class Order(pydantic.BaseModel):
        status: str

    provider.answer(whole(ANTHROPIC.body('{"status":"shipped"}')))
    client = ANTHROPIC.client(provider)
    assert client.messages.parse(**ANTHROPIC.request(output_format=Order)).parsed_output == Order(status="shipped")
    client.beta.messages.create(**ANTHROPIC.request())
    client.messages.count_tokens(model="model", messages=QUESTION)

    assert [reply_text(span) for span in tracing.spans()] == ['{"status":"shipped"}'] * 2
    assert tracing.spans()[0].attributes["gen_ai.output.type"] == "json"


def aws_frame(event):
    headers = b"\x0b:event-type\x07\x00\x05chunk\x0d:message-type\x07\x00\x05event"
    payload = json.dumps({"bytes": b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", len(headers + payload) + 16, len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def test_bedrocks_binary_stream_is_recorded(provider, tracing):
    from anthropic import AnthropicBedrock

    data = b"".join(map(aws_frame, ANTHROPIC.events("Hel", "lo")))
    provider.answer(Answer([data[:5], data[5:700], data[700:]], "application/vnd.amazon.eventstream"))
    client = AnthropicBedrock(api_key="key", aws_region="us-east-1", base_url=provider.url)
    with client.messages.with_streaming_response.create(**ANTHROPIC.request(stream=True)) as raw:
        assert raw.read() == data

    span = tracing.one()
    assert (span.name, span.attributes["gen_ai.provider.name"]) == ("chat model", "aws.bedrock")
    assert (reply_text(span), span.attributes["gen_ai.usage.output_tokens"]) == ("Hello", 12)


def test_no_trace_ids_are_sent_to_anthropic_unasked(provider, tracing):
    provider.answer(whole(ANTHROPIC.body("Hello")))
    ANTHROPIC.resource(provider).create(**ANTHROPIC.request())
    assert "traceparent" not in provider.requests[0][1]
    assert tracing.one().scope == "spanscore"


def test_the_sdks_own_span_stays_when_the_app_asks_for_it(provider, tracing):
    exporter, own = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    own.add_span_processor(SimpleSpanProcessor(exporter))
    provider.answer(streamed(ANTHROPIC.events("Hello")))
    messages = ANTHROPIC.resource(provider, open_telemetry={"tracer_provider": own})
    with messages.stream(**ANTHROPIC.request()) as stream:
        assert stream.get_final_text() == "Hello"

    [theirs] = exporter.get_finished_spans()
    assert f"{theirs.parent.span_id:016x}" == tracing.one().span_id
    assert theirs.attributes["gen_ai.usage.output_tokens"] == 12
    assert "traceparent" in provider.requests[0][1]
