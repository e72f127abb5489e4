"""Model calls that are known only by what httpx or requests sends. tests/frameworks has the real libraries."""

import asyncio
import sys

import httpx
import pytest
import requests
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import spanscore
from support.model_apis import attributes_of, reply_text
from support.provider import Answer, chat_completion, chat_events, streamed, whole
from support.shop_model import ShopModel, answer_for

CHAT = {"model": "model", "messages": [{"role": "user", "content": "Where is R-1?"}]}
CONTENTS = {"contents": [{"parts": [{"text": "Where is R-1?"}]}]}
BLOCKS = {"messages": [{"role": "user", "content": [{"text": "Where is R-1?"}]}]}
CLAUDE = {"anthropic_version": "1", "messages": CHAT["messages"]}
VERTEX = "/v1/projects/p/locations/global/publishers"


@pytest.fixture(scope="module")
def http():
    with httpx.Client(verify=False, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def shop():
    with ShopModel() as model:
        yield model


@pytest.mark.parametrize(
    ("path", "body", "provider_name", "model"),
    [
        ("/v1/chat/completions", CHAT, "openai", "model"),
        ("/v1/chat/completions", {**CHAT, "stream": True}, "openai", "model"),
        ("/v1/responses", {"model": "model", "input": "Where is R-1?"}, "openai", "model"),
        ("/v1/messages", {**CHAT, "stream": True}, "anthropic", "model"),
        ("/v1beta/models/flash:generateContent", CONTENTS, "gcp.gemini", "flash"),
        (f"{VERTEX}/google/models/flash:streamGenerateContent?alt=sse", CONTENTS, "gcp.vertex_ai", "flash"),
        ("/model/nova%3A0/converse", BLOCKS, "aws.bedrock", "nova:0"),
        ("/model/nova%3A0/converse-stream", BLOCKS, "aws.bedrock", "nova:0"),
        ("/model/claude/invoke-with-response-stream", CLAUDE, "aws.bedrock", "claude"),
        ("/api/chat", {**CHAT, "stream": False}, "ollama", "model"),
        ("/api/chat", {**CHAT, "stream": True}, "ollama", "model"),
    ],
)
@pytest.mark.parametrize("piece", [None, 7])
def test_each_api_is_read_in_pieces_of_any_size(tracing, http, shop, path, body, provider_name, model, piece):
    request = http.build_request("POST", shop.url + path, json=body, headers={"User-Agent": "ollama-python"})
    response = http.send(request, stream=bool(piece))
    list(response.iter_bytes(piece))

    span = tracing.one()
    found = attributes_of(span)
    assert (found["gen_ai.provider.name"], found["gen_ai.request.model"]) == (provider_name, model)
    assert found["gen_ai.input.messages"] == [{"role": "user", "parts": [{"type": "text", "content": "Where is R-1?"}]}]
    assert (found["gen_ai.usage.input_tokens"], found["gen_ai.usage.output_tokens"]) == (120, 20)
    assert (reply_text(span), span.error, "spanscore.incomplete" in found) == (answer_for("R-1"), None, False)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("/v1/messages", {"json": {"to": "+4420", "text": "Your parcel is here."}}),
        ("/api/chat", {"json": CHAT}),
        ("/chat/completions", {"content": b"\xff not JSON"}),
        ("/chat/completions", {"json": [CHAT]}),
        ("/chat/completions", {"content": iter([b"{}"]), "headers": {"Content-Length": "2"}}),
        ("/orders", {"json": CHAT}),
    ],
)
def test_other_requests_leave_no_span(tracing, http, provider, path, options):
    provider.answer(whole({"ok": True}))
    assert http.post(provider.url + path, **options).json() == {"ok": True}
    assert tracing.spans() == []


def test_a_refusal_fails_the_span_and_raises_nothing(tracing, http, provider):
    provider.answer(whole({"error": {"message": "Slow down"}}, status=429))
    assert http.post(f"{provider.url}/chat/completions", json=CHAT).status_code == 429
    assert tracing.one().error == '429: {"error": {"message": "Slow down"}}'


def test_a_stream_that_breaks_keeps_what_came(tracing, provider):
    async def read():
        async with (
            httpx.AsyncClient(verify=False, trust_env=False) as client,
            client.stream("POST", f"{provider.url}/chat/completions", json={**CHAT, "stream": True}) as response,
        ):
            return [line async for line in response.aiter_lines()]

    provider.answer(streamed(chat_events("Hel", "lo")[:2], hang_up=True))
    with pytest.raises(httpx.RemoteProtocolError):
        asyncio.run(read())
    span = tracing.one()
    assert (reply_text(span), span.attributes["spanscore.incomplete"]) == ("Hel", True)
    assert "RemoteProtocolError" in span.error


def test_geminis_thoughts_cache_files_and_errors(tracing, http, provider):
    sent = [
        {"role": "user", "parts": [{"inline_data": {"mime_type": "image/png", "data": "QUJD"}}]},
        {"role": "model", "parts": [{"function_call": {"name": "look", "args": {"at": 1}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "look", "response": {"error": "Too dark"}}}]},
    ]
    said = [{"text": "Hm.", "thought": True}, {"text": "A cat."}]
    usage = {"promptTokenCount": 90, "cachedContentTokenCount": 60, "candidatesTokenCount": 3, "thoughtsTokenCount": 8}
    provider.answer(
        whole({"candidates": [{"content": {"parts": said}, "finishReason": "STOP"}], "usageMetadata": usage})
    )
    body = {"contents": sent, "generationConfig": {"maxOutputTokens": 50}}
    http.post(f"{provider.url}/v1beta/models/flash:generateContent", json=body)

    found = attributes_of(tracing.one())
    image, call, result = (message["parts"][0] for message in found["gen_ai.input.messages"])
    assert (image["modality"], image["content"], call["arguments"], result["is_error"]) == (
        "image",
        "",
        {"at": 1},
        True,
    )
    assert [part["type"] for part in found["gen_ai.output.messages"][0]["parts"]] == ["reasoning", "text"]
    counts = ("usage.input_tokens", "usage.cache_read.input_tokens", "usage.output_tokens", "request.max_tokens")
    assert [found[f"gen_ai.{name}"] for name in counts] == [90, 60, 11, 50]


def test_bedrocks_input_count_gains_the_cache(tracing, http, provider):
    usage = {"inputTokens": 10, "cacheReadInputTokens": 70, "cacheWriteInputTokens": 20, "outputTokens": 2}
    provider.answer(whole({"output": {"message": {"content": [{"text": "Hi"}]}}, "usage": usage}))
    http.post(f"{provider.url}/model/nova/converse", json=BLOCKS)
    assert tracing.one().attributes["gen_ai.usage.input_tokens"] == 100


def test_an_error_inside_ollamas_stream_fails_the_span(tracing, http, provider):
    lines = b'{"message": {"content": "Hel"}}\n{"error": "The runner stopped"}\n'
    provider.answer(Answer([lines], "application/x-ndjson"))
    http.post(f"{provider.url}/api/chat", json=CHAT, headers={"User-Agent": "ollama-python"})
    assert (reply_text(span := tracing.one()), span.error) == ("Hel", "error: The runner stopped")


def test_a_span_of_a_provider_that_is_not_the_global_one_is_kept_as_the_parent(tracing, http, provider):
    provider.answer(whole(chat_completion()))
    tracer = TracerProvider().get_tracer("instrumentor")
    for _ in range(2):
        with tracer.start_as_current_span("theirs"):
            http.post(f"{provider.url}/chat/completions", json=CHAT)

    assert [span.parent_id for span in tracing.spans("chat model")] == [s.span_id for s in tracing.spans("theirs")]


READINGS = {
    "whole": lambda response: response.text,
    "lines": lambda response: "".join(line.decode() for line in response.iter_lines()),
    "text": lambda response: "".join(response.iter_content(None, decode_unicode=True)),
}


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reading", READINGS)
def test_a_call_through_requests(tracing, shop, reading, stream, is_lazy):
    with requests.post(f"{shop.url}/v1/chat/completions", json={**CHAT, "stream": stream}, stream=is_lazy) as response:
        assert "42.50" in READINGS[reading](response)
    span = tracing.one()
    assert (reply_text(span), span.attributes["gen_ai.usage.input_tokens"]) == (answer_for("R-1"), 120)


def test_requests_that_is_refused_left_unread_or_for_no_model(tracing, shop):
    url = f"{shop.url}/v1/chat/completions"
    requests.post(f"{shop.url}/orders", json=CHAT)
    requests.post(url, json={**CHAT, "messages": []})
    requests.post(url, json={**CHAT, "stream": True}, stream=True).close()
    refused, unread = tracing.spans()
    assert (refused.error[:3], unread.attributes["spanscore.incomplete"]) == ("400", True)


def test_an_instrumentors_span_that_is_not_current_is_the_parent_of_one_call(tracing, http, shop):
    tracer = trace.get_tracer("instrumentor")
    opened = [tracer.start_span("job"), *(tracer.start_span("theirs", attributes={"llm.system": "x"}) for _ in "12")]
    for _ in range(3):
        http.post(f"{shop.url}/chat/completions", json=CHAT)
    for span in opened:
        span.end()
    parents = [span.parent_id for span in tracing.spans("chat model")]
    assert parents == [*(span.span_id for span in tracing.spans("theirs")), None]


def test_an_applications_own_agents_package_is_left_alone(tracing, tmp_path, monkeypatch):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/run.py").write_text("class AgentRunner:\n    def run(self):\n        return 'Mine'\n")
    monkeypatch.syspath_prepend(tmp_path)
    from agents.run import AgentRunner

    del sys.modules["agents"], sys.modules["agents.run"]
    assert spanscore.agent(AgentRunner().run)() == "Mine"
