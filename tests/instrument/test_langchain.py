import asyncio
from typing import Annotated

import pytest

import spanscore
from support.model_apis import attributes_of


@pytest.fixture(autouse=True)
def no_langsmith(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


def invoke(runnable, value, is_async):
    return asyncio.run(runnable.ainvoke(value)) if is_async else runnable.invoke(value)


def lookup_tool(**options):
    from langchain_core.tools import InjectedToolArg, StructuredTool, ToolException

    @spanscore.step
    def query_database():
        pass

    def lookup(order_id: str, account: Annotated[str, InjectedToolArg] = "") -> dict:
        """Finds an order."""
        query_database() if order_id == "nested" else None
        if order_id == "0":
            raise ToolException("No such order")
        return {"status": "shipped"}

    return StructuredTool.from_function(lookup, **options)


def model_call(**arguments):
    return {"type": "tool_call", "id": "call-1", "name": "lookup", "args": arguments}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_retriever_is_one_retrieval(tracing, is_async):
    from langchain_core.documents import Document
    from langchain_core.embeddings import DeterministicFakeEmbedding
    from langchain_core.vectorstores import InMemoryVectorStore

    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=8))
    store.add_documents([Document("Refunds take 30 days", id="a"), Document("Shipping is free", id="b")])
    found = invoke(store.as_retriever(search_kwargs={"k": 1}), "Shipping is free", is_async)

    assert found == [Document("Shipping is free", id="b")]
    assert tracing.one().name == "retrieval VectorStoreRetriever"
    assert (
        attributes_of(tracing.one()).items()
        >= {
            "gen_ai.retrieval.query.text": "Shipping is free",
            "gen_ai.retrieval.top_k": 1,
            "gen_ai.retrieval.documents": [{"id": "b", "content": "Shipping is free"}],
        }.items()
    )


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "value", ["7", {"order_id": "7", "account": "mine"}, model_call(order_id="7")], ids=["text", "dict", "tool call"]
)
def test_a_tool_has_its_arguments_by_name_and_its_result(tracing, value, is_async):
    result = invoke(lookup_tool(), value, is_async)

    attributes = attributes_of(tracing.one())
    assert tracing.one().name == "execute_tool lookup"
    assert (
        attributes.items()
        >= {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "lookup",
            "gen_ai.tool.description": "Finds an order.",
            "gen_ai.tool.call.arguments": {"order_id": "7"},
        }.items()
    )
    assert attributes["gen_ai.tool.call.result"] == getattr(result, "content", result)
    assert attributes.get("gen_ai.tool.call.id") == getattr(result, "tool_call_id", None)


@pytest.mark.parametrize("is_async", [False, True])
def test_work_inside_a_tool_is_its_child(tracing, is_async):
    invoke(lookup_tool(), "nested", is_async)
    tool, inner = tracing.spans()
    assert inner.parent_id == tool.span_id


def test_a_coroutine_tool_is_traced(tracing):
    from langchain_core.tools import tool

    @tool
    async def double(number: int) -> int:
        """Doubles a number."""
        return number * 2

    assert asyncio.run(double.ainvoke({"number": 4})) == 8
    assert attributes_of(tracing.one())["gen_ai.tool.call.result"] == 8


def test_a_tool_that_raises_has_failed(tracing):
    with pytest.raises(Exception, match="No such order"):
        lookup_tool().invoke("0")
    assert tracing.one().attributes["error.type"].endswith("ToolException")


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("value", "error"), [("0", "ToolException"), (model_call(order_id="0"), "ToolException"), ({}, "ValidationError")]
)
def test_an_error_that_langchain_turns_into_a_message_is_still_a_failure(tracing, value, error, is_async):
    result = invoke(lookup_tool(handle_tool_error="Sorry", handle_validation_error="Sorry"), value, is_async)

    span = tracing.one()
    assert getattr(result, "content", result) == "Sorry"
    assert span.attributes["error.type"].endswith(error)
    assert "gen_ai.tool.call.result" not in span.attributes


def test_a_tool_message_with_an_error_status_is_a_failure(tracing):
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import tool

    @tool
    def lookup() -> ToolMessage:
        """Finds an order."""
        return ToolMessage("Database down", tool_call_id="call-1", status="error")

    lookup.invoke(model_call())
    assert tracing.one().error == "tool_error: Database down"


def test_an_image_in_a_tools_result_is_not_copied(tracing):
    from langchain_core.tools import tool

    caption = {"type": "text", "text": "The page"}

    @tool
    def lookup() -> list:
        """Shows a page."""
        url = {"url": "data:image/png;base64,iVBO"}
        return [
            caption,
            {"type": "image", "base64": "iVBO", "mime_type": "image/png"},
            {"type": "image_url", "image_url": url},
        ]

    assert lookup.invoke(model_call()).content[1]["base64"] == "iVBO"
    attributes = attributes_of(tracing.one())
    blob = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": ""}
    assert attributes["gen_ai.tool.call.result"] == [caption, blob, blob]
    assert list(attributes["spanscore.cut"]) == ["gen_ai.tool.call.result"]
