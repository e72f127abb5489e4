import asyncio
import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import Depends, FastAPI
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient

import spanscore


@spanscore.tool
def note(text):
    return text


@spanscore.agent
def words(question):
    for word in ("one ", "two ", "three"):
        yield note(word)


@spanscore.agent
async def async_words(question):
    for word in ("one ", "two ", "three"):
        yield note(word)


def test_nested_async_generators_cover_their_iteration(tracing):
    @spanscore.llm
    async def inner():
        for piece in "abc":
            await asyncio.sleep(0.01)
            yield piece

    @spanscore.agent
    async def outer():
        async for piece in inner():
            yield piece

    async def consume():
        return [piece async for piece in outer()]

    assert asyncio.run(consume()) == ["a", "b", "c"]
    parent, child = tracing.spans()
    assert child.parent_id == parent.span_id
    assert parent.seconds >= child.seconds >= 0.025
    assert parent.json("spanscore.output") == "abc"


@pytest.mark.parametrize("stream", [words, async_words])
def test_a_fastapi_stream_is_one_trace_in_its_session(tracing, stream):
    api = FastAPI()

    @spanscore.step
    def prefix():
        yield "Q: "

    @api.get("/ask")
    def ask(question: str, start: str = Depends(prefix)):
        with spanscore.session("chat-1"):
            return StreamingResponse(stream(start + question))

    assert TestClient(api).get("/ask?question=why").text == "one two three"
    (root,) = tracing.spans(f"invoke_agent {stream.__name__}")
    tools = tracing.spans("execute_tool note")
    assert root.json("spanscore.input") == {"question": "Q: why"}
    assert [(tool.trace_id, tool.parent_id) for tool in tools] == [(root.trace_id, root.span_id)] * 3
    assert {span.attributes["gen_ai.conversation.id"] for span in [root, *tools]} == {"chat-1"}


def test_a_generator_may_be_closed_by_another_task(tracing, caplog):
    @spanscore.agent
    async def stream():
        with spanscore.span("held across a yield"):
            yield "first"
            yield "second"

    async def main():
        generator = stream()
        await asyncio.ensure_future(anext(generator))
        with spanscore.span("closer"):
            mine = spanscore.trace_id()
            await generator.aclose()
            assert spanscore.trace_id() == mine
        assert spanscore.trace_id() is None

    asyncio.run(main())
    root, held, closer = tracing.spans()
    assert (root.json("spanscore.output"), root.error, held.error) == ("first", None, None)
    assert (held.parent_id, closer.parent_id) == (root.span_id, None)
    assert caplog.records == []


def test_a_generator_left_open_is_closed_once_when_the_loop_ends(tracing, caplog):
    kept, closed = [], []

    @spanscore.agent
    async def stream():
        try:
            yield "first"
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main():
        kept.append(stream())
        await anext(kept[0])

    asyncio.run(main())
    assert (closed, caplog.records, tracing.one().error) == ([True], [], None)


def test_a_generator_still_suspended_at_shutdown_keeps_its_span(tracing):
    generator = words("q")
    next(generator)
    spanscore.shutdown()
    assert tracing.one("invoke_agent words").json("spanscore.output") == "one "
    assert list(generator) == ["two ", "three"]


def test_the_consumer_is_not_inside_the_generator(tracing):
    generator = words("q")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(next, generator).result() == "one "
    assert [spanscore.trace_id() for _ in generator] == [None, None]
    assert len({span.trace_id for span in tracing.spans()}) == 1


@pytest.mark.parametrize("steps", [0, 2])
def test_a_dropped_generator_ends_its_span(tracing, steps):
    generator = words("q")
    taken = [next(generator) for _ in range(steps)]
    del generator
    assert tracing.one("invoke_agent words").json("spanscore.output") == ("".join(taken) or [])


def test_send_throw_and_return_pass_through(tracing):
    @spanscore.step
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"
        return "done"

    generator = echo()
    assert [next(generator), generator.send("hi"), generator.throw(KeyError())] == ["ready", "hi", "caught"]
    with pytest.raises(StopIteration, match="done"):
        next(generator)
    assert tracing.one().error is None


def test_a_failing_generator_keeps_what_it_yielded(tracing):
    @contextlib.contextmanager
    @spanscore.step
    def transaction():
        yield {"open": True}

    with pytest.raises(OSError, match="disk"), transaction() as state:
        state["open"] = False
        raise OSError("disk")
    assert (tracing.one().json("spanscore.output"), tracing.one().error) == ([{"open": True}], "OSError: disk")


@pytest.mark.parametrize("item", ["word " * 20, {"n": 1}])
def test_a_long_stream_is_cut_and_marked(tracing, item):
    @spanscore.step
    def flood():
        for _ in range(15_000):
            yield item

    assert sum(1 for _ in flood()) == 15_000
    span = tracing.one()
    assert span.attributes["spanscore.cut"] == ["spanscore.output"]
    assert 1000 < len(span.json("spanscore.output")) <= 262_144


def test_a_retriever_may_yield_its_documents(tracing):
    @spanscore.retriever
    def search(query):
        yield "first"
        yield {"id": 2, "text": "second"}

    list(search("q"))
    assert tracing.one().json("gen_ai.retrieval.documents") == [{"content": "first"}, {"id": "2", "content": "second"}]


def test_a_generator_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(words)) is words


def plain_words():
    for word in ("café ", "au ", "lait"):
        yield note(word)


async def async_words():
    for word in plain_words():
        yield word


def halves_of_characters():
    yield from (bytes([byte]) for byte in "".join(plain_words()).encode())


def assert_one_trace_with_the_whole_answer(tracing):
    (handler,) = tracing.spans("invoke_agent handler")
    assert handler.json("spanscore.output") == "café au lait"
    assert [span.parent_id for span in tracing.spans("execute_tool note")] == [handler.span_id] * 3


def test_a_function_that_returns_a_generator_is_followed(tracing):
    returned = spanscore.agent(lambda: plain_words(), name="handler")()
    assert tracing.spans() == []
    assert list(returned) == ["café ", "au ", "lait"]
    assert_one_trace_with_the_whole_answer(tracing)


@pytest.mark.parametrize("body", [plain_words, async_words, halves_of_characters])
def test_a_handler_that_returns_a_streaming_response_is_followed(tracing, body):
    api = FastAPI()

    @api.get("/")
    @spanscore.agent
    async def handler():
        return StreamingResponse(body())

    assert TestClient(api).get("/").text == "café au lait"
    assert_one_trace_with_the_whole_answer(tracing)


def test_a_returned_generator_is_sampled_out_with_its_function(tracing):
    tracing.init(sample_rate=0.5)
    for _ in range(40):
        list(spanscore.agent(lambda: plain_words())())
    assert all(span.parent_id for span in tracing.spans("execute_tool note"))
