"""Replay of LangChain, LangGraph, MCP and the vector stores. The other frameworks are in tests/frameworks."""

import asyncio
from typing import Annotated

import pytest

import spanscore
from spanscore.errors import SpanscoreError
from spanscore.replay import session
from spanscore_scorer import Golden
from support.replaying import goldens, harvested, no_replay_left, replayed  # noqa: F401

NOTHING = Golden(input="Go", recorded_calls=[])


def check(work, real):
    """Replayed, it gives what it gave and leaves `real` alone; with no record it diverges."""
    got = []

    def app(question):
        result = work()
        got.append(asyncio.run(result) if asyncio.iscoroutine(result) else result)
        return "Done."

    given = harvested(app, "Go")
    before = real()
    for is_traced in (False, True):  # whichever patches came first
        if is_traced:
            session.uninstall()
            spanscore.init()
        attempt = replayed(app, given)
        assert (attempt.reason, got[-1]) == (None, got[0])
        assert attempt.case.tools_called or attempt.case.retrievals
    assert "has no record" in replayed(app, NOTHING).reason
    assert real() == before


def graph_of(*tools, **options):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    return StateGraph(MessagesState).add_node("tools", ToolNode(tools)).add_edge(START, "tools").compile(**options)


def asking(*calls):
    from langchain_core.messages import AIMessage

    requests = [{"name": name, "args": {"order": order}, "id": f"{name}-{order}"} for name, order in calls]
    return {"messages": [AIMessage("", tool_calls=requests)]}


@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
def test_the_parallel_tools_of_a_graph(method):
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import InjectedToolCallId, ToolException, tool
    from langgraph.prebuilt import InjectedState
    from langgraph.types import Command

    real = []

    @tool
    @spanscore.tool
    def look(order: str, state: Annotated[dict, InjectedState]) -> dict:
        """Finds an order."""
        real.append(order)
        if order == "0":
            raise ToolException("No such order")
        return {"order": order, "seen": len(state["messages"])}

    @tool
    def note(order: str, call_id: Annotated[str, InjectedToolCallId]):
        """Updates the state."""
        real.append(order)
        return Command(update={"messages": [ToolMessage("noted", tool_call_id=call_id)]})

    look.handle_tool_error = True

    async def work():
        state = getattr(graph_of(look, note), method)(
            asking(("look", "A"), ("look", "B"), ("look", "0"), ("note", "A"))
        )
        messages = (await state if method == "ainvoke" else state)["messages"][1:]
        return [(message.content, message.status, message.tool_call_id) for message in messages]

    check(work, real.copy)


def test_a_tool_that_asks_a_person_pauses_again():
    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt

    real = []

    @tool
    def refund(order: str):
        """Refunds."""
        real.append(order)
        return f"They said {interrupt('Really?')}"

    def work():
        graph, config = graph_of(refund, checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
        [paused] = graph.invoke(asking(("refund", "A")), config)["__interrupt__"]
        return paused.value, graph.invoke(Command(resume="yes"), config)["messages"][-1].content

    check(work, real.copy)


def test_a_langchain_retriever():
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever

    real = []

    class Pages(BaseRetriever):
        def _get_relevant_documents(self, query):
            real.append(query)
            return [Document(f"About {query}", metadata={"doc_id": 7, "source": "faq.md"})]

    async def work():
        return Pages().invoke("fines"), await Pages().ainvoke("loans")

    check(work, real.copy)


def test_mcp_tools():
    from mcp import Client
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server, real = MCPServer("orders", log_level="CRITICAL"), []

    @server.tool()
    def look(order: str) -> dict[str, str]:
        real.append(order)
        if order == "0":
            raise ToolError("No such order")
        return {"status": "shipped"}

    @server.tool()
    def greet() -> str:
        real.append("greet")
        return "Hello"

    async def work():
        async with Client(server) as client:
            found, failed = [await client.call_tool("look", {"order": order}) for order in "A0"]
            greeted = await client.session.call_tool("greet")
        return found.structured_content, failed.is_error, failed.content, greeted.content, greeted.structured_content

    check(work, real.copy)


def test_chroma_and_qdrant_answer_as_they_did_after_their_data_is_gone():
    import chromadb
    from qdrant_client import QdrantClient, models

    chroma = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    collection = chroma.create_collection("replayed", embedding_function=None)
    collection.add(ids=["a"], documents=["Loans last 21 days"], embeddings=[[1.0, 0.0]], metadatas=[{"page": 3}])
    qdrant = QdrantClient(":memory:")
    qdrant.create_collection("pages", vectors_config=models.VectorParams(size=2, distance=models.Distance.DOT))
    qdrant.upsert("pages", [models.PointStruct(id=1, vector=[1.0, 0.0], payload={"body": "Fines", "page": 4})])

    def emptied():
        collection.delete(ids=["a"])
        qdrant.delete("pages", [1])

    check(lambda: (collection.query(query_embeddings=[[1.0, 0.0]]), qdrant.query_points("pages", [1.0, 0.0])), emptied)
    chroma.delete_collection("replayed")


def test_a_release_that_cannot_be_intercepted_is_refused(monkeypatch):
    from langchain_core.tools import BaseTool

    monkeypatch.delattr(BaseTool, "arun")
    with pytest.raises(SpanscoreError, match="cannot intercept the tools of this release of langchain_core"):
        replayed(pytest.fail, NOTHING)
