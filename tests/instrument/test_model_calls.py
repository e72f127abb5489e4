"""What holds for every model API, called without streaming."""

import asyncio
import inspect
import threading

import pytest
from opentelemetry import context, trace

import spanscore
from spanscore import guard
from support.model_apis import ALL, QUESTION, attributes_of, reply_text
from support.provider import Answer, whole

pytestmark = pytest.mark.parametrize("api", ALL, ids=lambda api: api.name)


def call(api, provider, is_async, **request):
    result = api.resource(provider, is_async=is_async).create(**api.request(**request))
    return asyncio.run(result) if inspect.isawaitable(result) else result


@pytest.mark.parametrize("is_async", [False, True])
def test_a_call_is_one_span_in_the_conventions(api, provider, tracing, is_async):
    provider.answer(whole(api.body("Hello there"), zipped=True))
    call(api, provider, is_async, extra_body={"temperature": 0.5})

    span = tracing.one()
    assert (span.name, span.raw.kind) == ("chat model", span.raw.SPAN_KIND_CLIENT)
    assert (
        attributes_of(span).items()
        >= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": api.library,
            "gen_ai.request.model": "model",
            "gen_ai.request.temperature": 0.5,
            "gen_ai.response.model": "model-2027",
            "gen_ai.response.id": "reply-1",
            "gen_ai.usage.input_tokens": 30,
            "gen_ai.usage.cache_read.input_tokens": 20,
            "gen_ai.usage.output_tokens": 12,
            "server.address": "127.0.0.1",
            "server.port": provider.port,
            "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}],
            "gen_ai.output.messages": [
                {"role": "assistant", "parts": [{"type": "text", "content": "Hello there"}], "finish_reason": "stop"}
            ],
        }.items()
    )
    assert not {"spanscore.incomplete", "spanscore.cut", "error.type"} & set(span.attributes)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_request_and_the_result_are_those_of_an_untraced_call(api, provider, tracing, is_async):
    provider.answer(whole(api.body("Hello there")))
    one_shot = list if api.name == "responses" else iter  # the SDK takes no iterator there
    traced = call(api, provider, is_async, messages=one_shot(QUESTION))
    spanscore.shutdown()
    untraced = call(api, provider, is_async, messages=one_shot(QUESTION))

    assert provider.requests[0] == provider.requests[1]
    assert (type(traced), traced) == (type(untraced), untraced)
    assert attributes_of(tracing.one())["gen_ai.input.messages"][0]["parts"][0]["content"] == "Hi"


def test_a_call_is_a_child_of_the_current_span_in_its_session(api, provider, tracing):
    provider.answer(whole(api.body("Hello")))

    @spanscore.agent
    def agent():
        before = trace.get_current_span()
        call(api, provider, False)
        assert trace.get_current_span() is before

    with spanscore.session("conv-1"):
        agent()
    parent, model = tracing.spans()
    assert model.parent_id == parent.span_id
    assert model.attributes["gen_ai.conversation.id"] == "conv-1"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_refused_call_raises_as_usual_and_keeps_its_input(api, provider, tracing, is_async):
    provider.answer(whole({"error": {"message": "Slow down"}}, status=429))
    with pytest.raises(Exception, match="Slow down") as raised:
        call(api, provider, is_async)

    assert (type(raised.value).__name__, raised.value.status_code) == ("RateLimitError", 429)
    span = tracing.one()
    assert span.error
    assert span.attributes["error.type"].endswith("RateLimitError")
    assert "Hi" in span.attributes["gen_ai.input.messages"]


def test_one_span_covers_the_retries(api, provider, tracing):
    provider.answer(whole({}, status=503), whole(api.body("At last")))
    api.resource(provider, max_retries=1).create(**api.request())

    assert len(provider.requests) == 2
    assert reply_text(tracing.one()) == "At last"
    assert "error.type" not in tracing.one().attributes


def test_a_cancelled_call_ends_its_span_with_its_input(api, provider, tracing):
    stall = threading.Event()
    provider.answer(Answer([b"{"], stall=stall))

    async def cancel():
        task = asyncio.create_task(api.resource(provider, is_async=True).create(**api.request()))
        while not provider.requests:
            await asyncio.sleep(0.001)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    stall.set()
    assert "Hi" in tracing.one().attributes["gen_ai.input.messages"]
    assert tracing.one().attributes["spanscore.incomplete"] is True


def test_concurrent_calls_keep_their_own_content(api, provider, tracing):
    provider.answer(whole(api.body("Hello")))
    resource = api.resource(provider, is_async=True)

    async def ask_all():
        requests = [api.request([{"role": "user", "content": f"q{n}"}], model=f"m{n}") for n in range(4)]
        await asyncio.gather(*(resource.create(**request) for request in requests))

    asyncio.run(ask_all())
    asked = {span.name: attributes_of(span)["gen_ai.input.messages"][0]["parts"] for span in tracing.spans()}
    assert asked == {f"chat m{n}": [{"type": "text", "content": f"q{n}"}] for n in range(4)}


def test_a_raw_response_is_recorded_whether_or_not_it_is_parsed(api, provider, tracing):
    provider.answer(whole(api.body("Hello there")))
    raw = api.resource(provider).with_raw_response.create(**api.request())

    assert reply_text(tracing.one()) == "Hello there"
    assert raw.headers["x-request-id"] == "req-1"
    assert raw.parse().id == "reply-1"


def test_a_streaming_response_is_read_by_the_app_alone(api, provider, tracing):
    provider.answer(whole(api.body("Hello there"), zipped=True))
    with api.resource(provider).with_streaming_response.create(**api.request()) as raw:
        assert not raw.is_closed
        assert raw.parse().id == "reply-1"
    assert reply_text(tracing.one()) == "Hello there"
    assert "spanscore.incomplete" not in tracing.one().attributes


@pytest.mark.parametrize("size", [20, 20_000])
def test_a_history_of_200_messages_keeps_usage_output_and_its_latest(api, provider, tracing, size):
    provider.answer(whole(api.body("The end")))
    history = [{"role": ("assistant", "user")[n % 2], "content": f"{n} " + "word " * (size // 5)} for n in range(200)]
    with spanscore.session("conv-1"):
        call(api, provider, False, messages=[{"role": "system", "content": "Be brief"}, *history])

    span = tracing.one()
    attributes = attributes_of(span)
    system, *kept = [message["parts"][0]["content"] for message in attributes["gen_ai.input.messages"]]
    assert system == "Be brief"
    assert kept[-2:] == [message["content"] for message in history[-2:]]
    assert (len(kept) == 200) == (size == 20) == ("spanscore.cut" not in attributes)
    assert (attributes["gen_ai.usage.input_tokens"], attributes["gen_ai.conversation.id"]) == (30, "conv-1")
    assert (reply_text(span), span.raw.dropped_attributes_count) == ("The end", 0)


def test_secrets_are_masked_in_both_directions(api, provider, tracing):
    key = "sk-proj-" + "a1B2c3D4" * 6
    provider.answer(whole(api.body(f"Your key is {key}")))
    call(api, provider, False, messages=[{"role": "user", "content": f"Is {key} mine?"}])

    assert key.encode() in provider.requests[0][2]
    assert key not in str(dict(tracing.one().attributes))
    assert reply_text(tracing.one()).startswith("Your key is ")


def test_half_an_emoji_in_a_reply_loses_nothing_else(api, provider, tracing):
    provider.answer(whole(api.body("Hello \ud83e there")))
    call(api, provider, False)
    assert reply_text(tracing.one()).endswith(" there")


@pytest.mark.parametrize("body", [[], {"choices": 7, "output": 7, "content": 7, "usage": "many"}])
def test_a_body_of_the_wrong_shape_still_ends_the_span(api, provider, tracing, body):
    provider.answer(whole(body))
    api.resource(provider).with_raw_response.create(**api.request())
    assert "Hi" in tracing.one().attributes["gen_ai.input.messages"]
    guard.failures.clear()


def test_suppressed_calls_are_not_traced(api, provider, tracing):
    provider.answer(whole(api.body("Hello")))
    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        call(api, provider, False)
        call(api, provider, True)
    finally:
        context.detach(token)
    assert (len(provider.requests), tracing.spans()) == (2, [])
