"""What holds for every model API's streams."""

import asyncio
import gc
import gzip
import threading
import time
from dataclasses import replace

import pytest
from opentelemetry import trace

import spanscore
from support.model_apis import ALL, attributes_of, reply_text
from support.provider import streamed, whole

pytestmark = pytest.mark.parametrize("api", ALL, ids=lambda api: api.name)
PIECES = ("Hel", "lo ", "there")


@pytest.fixture
def open_stream(api, provider, tracing):
    provider.answer(streamed(api.events(*PIECES)))
    return lambda **options: api.resource(provider, **options).create(**api.request(stream=True))


def read_first_piece(api, stream):
    for event in stream:
        if api.text_of(event):
            break


async def read_first_piece_async(api, stream):
    async for event in stream:
        if api.text_of(event):
            break


def assert_whole(span):
    assert reply_text(span) == "Hello there"
    assert (span.attributes["gen_ai.usage.input_tokens"], span.attributes["gen_ai.usage.output_tokens"]) == (30, 12)
    assert 0 < span.attributes["gen_ai.response.time_to_first_chunk"] <= span.seconds
    assert not {"spanscore.incomplete", "error.type"} & set(span.attributes)


def assert_partial(span):
    assert (reply_text(span), span.attributes["spanscore.incomplete"]) == ("Hel", True)
    assert "gen_ai.usage.output_tokens" not in span.attributes
    assert span.error is None


def test_a_stream_is_the_sdks_own_and_yields_the_same_events(api, provider, tracing, open_stream):
    traced = open_stream()
    assert tracing.spans() == []
    events = list(traced)
    spanscore.shutdown()
    untraced = open_stream()

    assert type(traced) is type(untraced)
    assert events == list(untraced)
    assert provider.requests[0] == provider.requests[1]
    assert_whole(tracing.one())


def test_a_stream_records_the_reply_of_the_same_call_unstreamed(api, provider, tracing, open_stream):
    list(open_stream())
    provider.answer(whole(api.body("Hello there")))
    api.resource(provider).create(**api.request())

    from_stream, from_body = map(attributes_of, tracing.spans())
    assert from_stream.items() >= from_body.items()


def test_an_async_stream_is_recorded(api, tracing, open_stream):
    async def read():
        async with await open_stream(is_async=True) as stream:
            return [text async for event in stream if (text := api.text_of(event))]

    assert asyncio.run(read()) == list(PIECES)
    assert_whole(tracing.one())


@pytest.mark.parametrize("framing", ["gzip", "crlf", "small chunks"])
def test_framing_changes_nothing(api, provider, tracing, open_stream, framing):
    answer = provider.answers[0]
    [data] = answer.chunks
    if framing == "gzip":
        provider.answer(replace(answer, chunks=[gzip.compress(data)], headers={"Content-Encoding": "gzip"}))
    elif framing == "crlf":
        provider.answer(replace(answer, chunks=[b": hello\r\n\r\n" + data.replace(b"\n", b"\r\n")]))
    else:
        provider.answer(replace(answer, chunks=[data[at : at + 7] for at in range(0, len(data), 7)]))
    list(open_stream())
    assert_whole(tracing.one())


def test_a_long_stream_with_one_huge_event_is_recorded_whole(api, provider, tracing, open_stream):
    pieces = [*(f"{number} " for number in range(400)), "long " * 20_000, "end"]
    [data] = streamed(api.events(*pieces)).chunks
    provider.answer(replace(provider.answers[0], chunks=[data[at : at + 999] for at in range(0, len(data), 999)]))
    list(open_stream())
    assert reply_text(tracing.one()) == "".join(pieces)


def test_the_first_chunk_is_timed_when_it_comes(api, tracing, open_stream):
    stream = open_stream()
    next(stream)
    first_seen = time.time_ns()
    list(stream)
    span = tracing.one()
    assert span.attributes["gen_ai.response.time_to_first_chunk"] <= (first_seen - span.raw.start_time_unix_nano) / 1e9


def test_the_stream_helper_is_recorded(api, provider, tracing, open_stream):
    with api.resource(provider).stream(**api.request()) as stream:
        stream.until_done()

    async def read():
        async with api.resource(provider, is_async=True).stream(**api.request()) as stream:
            await stream.until_done()

    asyncio.run(read())
    first, second = tracing.spans()
    assert_whole(first)
    assert_whole(second)


@pytest.mark.parametrize("how", ["break", "close", "with", "drop", "drop in a cycle", "helper", "shutdown"])
def test_an_abandoned_stream_is_one_span_with_the_partial_text(api, provider, tracing, open_stream, how):
    if how == "helper":
        with api.resource(provider).stream(**api.request()) as stream:
            next(event for event in stream if "Hel" in repr(event))
    elif how == "with":
        with open_stream() as stream:
            next(filter(api.text_of, stream))
    elif how == "break":
        stream = open_stream()
        read_first_piece(api, stream)
        spanscore.flush()
    else:
        stream = open_stream()
        while not api.text_of(next(stream)):
            pass
        spanscore.flush()
        assert tracing.spans() == []
        if how == "close":
            stream.close()
        elif how == "shutdown":
            spanscore.shutdown()
        elif how == "drop":
            del stream
        else:
            stream.itself = stream
            del stream
            gc.collect()
    assert_partial(tracing.one())


@pytest.mark.parametrize("how", ["break", "close", "drop"])
def test_an_abandoned_async_stream_is_one_span_with_the_partial_text(api, tracing, open_stream, how):
    async def abandon():
        stream = await open_stream(is_async=True)
        await read_first_piece_async(api, stream)
        if how == "close":
            await stream.close()
        elif how == "break":
            spanscore.flush()
        else:
            del stream
            gc.collect()
            await asyncio.sleep(0)
        assert_partial(tracing.one())

    asyncio.run(abandon())
    assert len(tracing.spans()) == 1


def test_a_stream_that_is_never_read_is_one_span(api, tracing, open_stream):
    open_stream()
    attributes = tracing.one().attributes
    assert attributes["spanscore.incomplete"] is True
    assert "Hi" in attributes["gen_ai.input.messages"]
    assert "gen_ai.output.messages" not in attributes


def test_a_second_loop_carries_on_the_same_span(api, tracing, open_stream):
    stream = open_stream()
    read_first_piece(api, stream)
    assert [text for event in stream if (text := api.text_of(event))] == ["lo ", "there"]
    assert_whole(tracing.one())


def test_the_span_is_not_current_between_chunks(api, tracing, open_stream):
    assert not any(trace.get_current_span().get_span_context().is_valid for _ in open_stream())
    assert_whole(tracing.one())


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("failure", ["error event", "hang up"])
def test_an_error_midway_is_raised_as_usual_and_fails_the_span(api, provider, tracing, open_stream, failure, is_async):
    events = api.events_until("Hel", *PIECES)
    provider.answer(streamed(events, hang_up=True) if failure == "hang up" else streamed([*events, api.error_event]))

    async def read_async():
        return [event async for event in await open_stream(is_async=True)]

    def raised():
        with pytest.raises(Exception, match=r"Try later|Connection") as error:
            asyncio.run(read_async()) if is_async else list(open_stream())
        return type(error.value), str(error.value)

    traced = raised()
    span = tracing.one()
    spanscore.shutdown()
    assert traced == raised()
    assert (reply_text(span), bool(span.error)) == ("Hel", True)
    kinds = ("overloaded",) if failure == "error event" else ("RemoteProtocolError", "APIConnectionError")
    assert span.attributes["error.type"].endswith(kinds)


def test_a_stream_that_ends_early_without_an_error_is_incomplete(api, provider, tracing, open_stream):
    provider.answer(streamed(api.events_until("Hel", *PIECES)))
    list(open_stream())
    assert_partial(tracing.one())


def test_cancelling_a_reader_keeps_the_partial_text(api, provider, tracing, open_stream):
    stall = threading.Event()
    provider.answer(streamed(api.events_until("Hel", *PIECES), stall=stall))

    async def cancel():
        stream = await open_stream(is_async=True)
        await read_first_piece_async(api, stream)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.01)

    asyncio.run(cancel())
    stall.set()
    assert (reply_text(tracing.one()), tracing.one().attributes["spanscore.incomplete"]) == ("Hel", True)


def test_a_raw_streaming_call_behaves_alike_traced_and_untraced(api, provider, tracing, open_stream):
    def observe():
        raw = api.resource(provider).with_raw_response.create(**api.request(stream=True))
        stream = raw.parse()
        return type(raw), dict(raw.headers), type(stream), stream is raw.parse(), list(stream)

    async def observe_async():
        resource = api.resource(provider, is_async=True)
        async with resource.with_streaming_response.create(**api.request(stream=True)) as raw:
            stream = await raw.parse()
            return type(raw), dict(raw.headers), type(stream), [event async for event in stream]

    traced = observe(), asyncio.run(observe_async())
    spanscore.shutdown()
    assert traced == (observe(), asyncio.run(observe_async()))
    first, second = tracing.spans()
    assert_whole(first)
    assert_whole(second)


@pytest.mark.parametrize("read", [lambda raw: list(raw.iter_lines()), lambda raw: list(raw.iter_bytes(500))])
def test_a_stream_that_the_app_forwards_unparsed_is_recorded(api, provider, tracing, open_stream, read):
    def forward():
        with api.resource(provider).with_streaming_response.create(**api.request(stream=True)) as raw:
            return read(raw)

    traced = forward()
    spanscore.shutdown()
    assert traced == forward()
    assert_whole(tracing.one())


def test_a_stream_from_a_mock_transport_is_recorded_as_it_is_read(api, provider, tracing, open_stream):
    import httpx2

    [data] = provider.answers[0].chunks
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, content=data))
    stream = open_stream(http_client=httpx2.Client(transport=transport))
    read_first_piece(api, stream)
    stream.close()
    assert_partial(tracing.one())


def test_the_input_is_what_was_sent_though_the_app_changes_its_list(api, provider, tracing, open_stream):
    messages = [{"role": "user", "content": "Hi"}]
    stream = api.resource(provider).create(**api.request(messages, stream=True))
    messages[0]["content"] = "Changed"
    list(stream)
    assert "Changed" not in tracing.one().attributes["gen_ai.input.messages"]
