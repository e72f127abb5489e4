import json
from itertools import pairwise

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanscore.integrations.events import cut_after_events, take_events
from support import provider as wire
from support.model_apis import CHAT, QUESTION, RESPONSES, attributes_of, reply_text
from support.provider import chat_chunk, streamed, whole

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
FUNCTION = {"name": "lookup", "description": "Finds an order", "parameters": SCHEMA}
PICTURE = "data:image/png;base64," + "iVBO" * 50_000
PICTURE_PART = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": ""}


class Order(pydantic.BaseModel):
    status: str


def text(content):
    return {"type": "text", "content": content}


def tool_call(call_id, arguments):
    return {"type": "tool_call", "id": call_id, "name": "lookup", "arguments": arguments}


def test_a_tool_round_of_chat_completions(provider, tracing):
    asked = {"id": "call-1", "type": "function", "function": {"name": "lookup", "arguments": '{"order_id": "7"}'}}
    provider.answer(
        whole(wire.chat_completion(None, finish_reason="tool_calls", tool_calls=[asked])),
        whole(wire.chat_completion("Shipped")),
    )
    create = CHAT.resource(provider).create
    messages = [{"role": "system", "content": "Be brief"}, *QUESTION]
    tools = [{"type": "function", "function": FUNCTION}]
    messages.append(create(model="model", messages=messages, tools=tools).choices[0].message)
    messages.append({"role": "tool", "tool_call_id": "call-1", "content": "shipped"})
    create(model="model", messages=messages, max_completion_tokens=50, stop="END", top_p=1, n=1)

    first, second = map(attributes_of, tracing.spans())
    call = tool_call("call-1", {"order_id": "7"})
    assert first["gen_ai.tool.definitions"] == [{"type": "function", **FUNCTION}]
    assert first["gen_ai.output.messages"] == [{"role": "assistant", "parts": [call], "finish_reason": "tool_call"}]
    assert list(first["gen_ai.response.finish_reasons"]) == ["tool_calls"]
    assert first["gen_ai.usage.reasoning.output_tokens"] == 4
    assert second["gen_ai.input.messages"] == [
        {"role": "system", "parts": [text("Be brief")]},
        {"role": "user", "parts": [text("Hi")]},
        {"role": "assistant", "parts": [call]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call-1", "response": "shipped"}]},
    ]
    assert second["gen_ai.request.max_tokens"] == 50
    assert list(second["gen_ai.request.stop_sequences"]) == ["END"]


def call_delta(index, arguments, call_id=None):
    opening = {"id": call_id, "type": "function"} if call_id else {}
    function = {"arguments": arguments, **({"name": "lookup"} if call_id else {})}
    return chat_chunk({"tool_calls": [{"index": index, **opening, "function": function}]})


@pytest.mark.parametrize(
    "deltas",
    [
        [call_delta(0, '{"a"', "one"), call_delta(1, "", "two"), call_delta(1, '{"b": '), call_delta(0, ": 1}")],
        [call_delta(0, '{"a": 1}', "one"), call_delta(0, '{"b": ', "two")],
    ],
    ids=["interleaved", "one index for all"],
)
def test_tool_call_deltas_are_joined(provider, tracing, deltas):
    provider.answer(streamed([*deltas, chat_chunk({}, finish_reason="length"), "[DONE]"]))
    list(CHAT.resource(provider).create(**CHAT.request(stream=True)))

    [message] = attributes_of(tracing.one())["gen_ai.output.messages"]
    assert message["parts"] == [tool_call("one", {"a": 1}), tool_call("two", '{"b": ')]
    assert "gen_ai.usage.input_tokens" not in tracing.one().attributes


def test_streamed_choices_reasoning_and_refusals_stay_apart(provider, tracing):
    opening = {"id": "", "model": "", "choices": [], "prompt_filter_results": []}
    deltas = [(1, {"refusal": "No"}), (0, {"reasoning_content": "Hmm"}), (0, {"content": "Yes"}), (1, {"refusal": "!"})]
    provider.answer(streamed([opening, *(chat_chunk(delta, index=index) for index, delta in deltas), "[DONE]"]))
    list(CHAT.resource(provider).create(**CHAT.request(stream=True, n=2)))

    attributes = attributes_of(tracing.one())
    assert [message["parts"] for message in attributes["gen_ai.output.messages"]] == [
        [{"type": "reasoning", "content": "Hmm"}, text("Yes")],
        [text("No!")],
    ]
    assert (attributes["gen_ai.response.model"], attributes["gen_ai.request.choice.count"]) == ("model-2027", 2)


def test_images_audio_and_files_are_named_and_not_copied(provider, tracing):
    provider.answer(whole(wire.chat_completion(None, audio={"id": "a", "data": "UklG" * 999, "transcript": "A cat"})))
    content = [
        {"type": "image_url", "image_url": {"url": PICTURE}},
        {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}},
        {"type": "input_audio", "input_audio": {"data": "UklG" * 999, "format": "wav"}},
        {"type": "file", "file": {"file_data": "JVBE" * 999}},
        {"type": "video_url", "video_url": {"url": PICTURE}},
        {"type": "text", "text": "What is this?"},
    ]
    CHAT.resource(provider).create(**CHAT.request([{"role": "user", "content": content}]))

    span = tracing.one()
    parts = attributes_of(span)["gen_ai.input.messages"][0]["parts"]
    assert (parts[0], parts[1]["uri"], parts[-1]) == (
        PICTURE_PART,
        "https://example.com/cat.png",
        text("What is this?"),
    )
    assert reply_text(span) == "A cat"
    assert len(str(dict(span.attributes))) < 2000
    assert list(span.attributes["spanscore.cut"]) == ["gen_ai.input.messages"]


def test_a_long_tool_loop_keeps_the_question_and_the_last_result(provider, tracing):
    provider.answer(whole(CHAT.body("Done")))
    results = [{"role": "tool", "tool_call_id": f"call-{n}", "content": "ok"} for n in range(3000)]
    huge = {"role": "tool", "tool_call_id": "last", "content": "row " * 500_000}
    CHAT.resource(provider).create(**CHAT.request([*QUESTION, *results, huge]))

    attributes = attributes_of(tracing.one())
    question, *_, before, last = (message["parts"][0] for message in attributes["gen_ai.input.messages"])
    assert (question, before["id"], last["id"], last["response"][:8]) == (text("Hi"), "call-2999", "last", "row row ")
    assert list(attributes["spanscore.cut"]) == ["gen_ai.input.messages"]


def test_parse_gives_its_model_and_records_the_text(provider, tracing):
    reply = '{"status": "shipped"}'
    provider.answer(whole(CHAT.body(reply)), whole(RESPONSES.body(reply)))
    completion = CHAT.resource(provider).parse(**CHAT.request(response_format=Order))
    response = RESPONSES.resource(provider).parse(**RESPONSES.request(text_format=Order))

    assert completion.choices[0].message.parsed == response.output_parsed == Order(status="shipped")
    recorded = [(json.loads(reply_text(span)), span.attributes["gen_ai.output.type"]) for span in tracing.spans()]
    assert recorded == [({"status": "shipped"}, "json")] * 2


def test_a_reply_that_does_not_parse_keeps_its_text_and_tokens(provider, tracing):
    provider.answer(whole(CHAT.body("Not JSON")))
    with pytest.raises(pydantic.ValidationError):
        CHAT.resource(provider).parse(**CHAT.request(response_format=Order))

    span = tracing.one()
    assert (reply_text(span), span.attributes["gen_ai.usage.output_tokens"]) == ("Not JSON", 12)
    assert span.attributes["error.type"].endswith("ValidationError")


def test_responses_items_become_messages(provider, tracing):
    search = {"type": "file_search_call", "id": "fs-1", "queries": ["refunds"], "results": [{"text": "30 days"}]}
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm"}], "encrypted_content": "gAAA"}
    asked = {"type": "function_call", "call_id": "call-1", "name": "lookup", "arguments": '{"order_id": "7"}'}
    picture = {"type": "image_generation_call", "id": "ig-1", "result": "iVBO" * 999}
    provider.answer(whole(wire.response(thought, search, picture, {**asked, "call_id": "call-2"})))
    RESPONSES.resource(provider).create(
        model="model",
        instructions="Be brief",
        previous_response_id="reply-0",
        conversation={"id": "conv-9"},
        input=[
            {
                "role": "user",
                "content": [{"type": "input_text", "text": "Hi"}, {"type": "input_image", "image_url": PICTURE}],
            },
            asked,
            {"type": "function_call_output", "call_id": "call-1", "output": "shipped"},
        ],
        tools=[
            {"type": "function", **FUNCTION},
            {"type": "mcp", "server_label": "crm", "headers": {"X-Pass": "hunter2"}},
        ],
    )

    attributes = attributes_of(tracing.one())
    assert attributes["gen_ai.system_instructions"] == [text("Be brief")]
    assert attributes["gen_ai.request.previous_response.id"] == "reply-0"
    assert attributes["gen_ai.conversation.id"] == "conv-9"
    assert attributes["gen_ai.tool.definitions"] == [{"type": "function", **FUNCTION}, {"type": "mcp", "name": "crm"}]
    assert attributes["gen_ai.input.messages"] == [
        {"role": "user", "parts": [text("Hi"), PICTURE_PART]},
        {"role": "assistant", "parts": [tool_call("call-1", {"order_id": "7"})]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call-1", "response": "shipped"}]},
    ]
    [message] = attributes["gen_ai.output.messages"]
    reasoning, searched, found, blob, call = message["parts"]
    assert (reasoning["content"], searched["name"], blob["content"]) == ("Hmm", "file_search", "")
    assert found["server_tool_call_response"]["results"] == [{"text": "30 days"}]
    assert (call, message["finish_reason"]) == (tool_call("call-2", {"order_id": "7"}), "tool_call")


def test_a_responses_stream_cut_inside_a_tool_call_keeps_the_arguments_so_far(provider, tracing):
    item = {"type": "function_call", "call_id": "call-1", "name": "lookup", "arguments": ""}
    delta = {"type": "response.function_call_arguments.delta", "output_index": 0, "delta": '{"order'}
    provider.answer(streamed([{"type": "response.output_item.added", "output_index": 0, "item": item}, delta]))
    list(RESPONSES.resource(provider).create(model="model", input="Hi", stream=True))

    attributes = attributes_of(tracing.one())
    assert attributes["gen_ai.input.messages"] == [{"role": "user", "parts": [text("Hi")]}]
    assert attributes["gen_ai.output.messages"][0]["parts"] == [tool_call("call-1", '{"order')]


@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_response_fails_the_span_though_nothing_is_raised(provider, tracing, stream):
    failed = wire.response(status="failed", error={"code": "server_error", "message": "It broke"})
    provider.answer(streamed([{"type": "response.failed", "response": failed}]) if stream else whole(failed))
    list(RESPONSES.resource(provider).create(**RESPONSES.request(stream=stream)))

    span = tracing.one()
    assert (span.attributes["error.type"], span.error) == ("server_error", "server_error: It broke")


def test_embeddings_record_tokens_and_no_vectors(provider, tracing):
    data = [{"object": "embedding", "index": 0, "embedding": [0.25] * 999}]
    provider.answer(whole({"object": "list", "model": "small-1", "data": data, "usage": {"prompt_tokens": 3}}))
    result = CHAT.client(provider).embeddings.create(model="small", input=["Hi"], dimensions=999)

    span = tracing.one()
    assert (result.data[0].embedding, span.name) == ([0.25] * 999, "embeddings small")
    assert (span.attributes["gen_ai.usage.input_tokens"], span.attributes["gen_ai.response.model"]) == (3, "small-1")
    assert span.attributes["gen_ai.embeddings.dimension.count"] == 999
    assert len(str(dict(span.attributes))) < 1000


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_text_completions_are_recorded(provider, tracing):
    chunks = [{"id": "c", "choices": [{"index": 0, "text": piece}]} for piece in ("Hel", "lo")]
    provider.answer(whole({"choices": [{"text": "Hello", "finish_reason": "stop"}]}), streamed([*chunks, "[DONE]"]))
    completions = CHAT.client(provider).completions
    completions.create(model="model", prompt="Hi")
    list(completions.create(model="model", prompt="Hi", stream=True))
    assert [(span.name, reply_text(span)) for span in tracing.spans()] == [("text_completion model", "Hello")] * 2


def test_azure_is_named_as_the_provider(provider, tracing):
    from openai import AzureOpenAI

    provider.answer(whole(CHAT.body("Hello")))
    AzureOpenAI(api_key="key", api_version="1", azure_endpoint=provider.url).chat.completions.create(**CHAT.request())
    assert (tracing.one().attributes["gen_ai.provider.name"], reply_text(tracing.one())) == ("azure.ai.openai", "Hello")


def test_other_endpoints_are_not_traced(provider, tracing):
    provider.answer(whole({"id": "m", "model": "m", "results": []}))
    CHAT.client(provider).moderations.create(input="Hi")
    assert (len(provider.requests), tracing.spans()) == (1, [])


@given(
    st.lists(st.text("ab: é", min_size=1).map(str.strip).filter(bool), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.lists(st.integers(0, 150)),
)
def test_events_are_found_wherever_the_network_cuts_them(payloads, newline, cuts):
    data = "".join(f"event: x{newline}data: {payload}{newline * 2}" for payload in payloads).encode()
    edges = sorted({0, len(data), *cuts})
    pieces = [piece for start, end in pairwise(edges) for piece in cut_after_events(data[start:end])]
    assert b"".join(pieces) == data

    buffer, found = bytearray(), []
    for piece in pieces:
        buffer += piece
        found += take_events(buffer)
    assert ([event.decode() for event in found], buffer) == (payloads, b"")
