"""Graphs and chains with no decorator in them, through to the rebuilt case."""

import asyncio
from operator import add
from typing import Annotated, TypedDict

import openai
import pytest

import spanscore
from spanscore_collector.otlp.decode import decode_spans
from spanscore_scorer.scripted import ScriptedModel
from support.traces import ANSWER, QUESTION, rebuild

THREAD = {"configurable": {"thread_id": 7}}


async def drained(stream):
    return [item async for item in stream]


WAYS = {
    "invoke": lambda runnable, *args: runnable.invoke(*args),
    "ainvoke": lambda runnable, *args: asyncio.run(runnable.ainvoke(*args)),
    "stream": lambda runnable, *args: list(runnable.stream(*args)),
    "astream": lambda runnable, *args: asyncio.run(drained(runnable.astream(*args))),
}


@pytest.fixture(autouse=True)
def no_langsmith(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


@pytest.fixture(scope="module")
def complete():
    with ScriptedModel(lambda request: ANSWER) as model, openai.OpenAI(base_url=model.base_url, api_key="x") as client:

        def call(text):
            reply = client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": text}])
            return reply.choices[0].message.content

        yield call


def cases(tracing):
    traces = {}
    for span in sorted((s for request in tracing.requests() for s in decode_spans(request)), key=lambda s: s.start_ns):
        traces.setdefault(span.trace_id, []).append(span)
    return [rebuild(spans).case for spans in traces.values()]


def graph_of(state, *nodes):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph

    builder = StateGraph(state).add_sequence([(f"node{index}", node) for index, node in enumerate(nodes)])
    return builder.add_edge(START, "node0").compile(checkpointer=InMemorySaver())


def find_repair():
    from langchain_core.tools import tool

    return tool("find_repair", description="Finds a repair.")(lambda ticket: "ready")


@pytest.mark.parametrize("way", WAYS)
def test_each_run_of_a_graph_is_one_turn_of_its_thread(tracing, complete, way):
    from langgraph.graph import MessagesState

    graph = graph_of(
        MessagesState,
        lambda state: find_repair().invoke({"ticket": "R-7"}) and None,
        lambda state: {"messages": [("assistant", complete("Be brief. " + state["messages"][-1].content))]},
    )
    for question in (QUESTION, "And R-8?"):
        WAYS[way](graph, {"messages": [("user", question)]}, THREAD)
    assert [(c.input, c.output, c.session_id, len(c.tools_called), len(c.model_calls)) for c in cases(tracing)] == [
        (QUESTION, ANSWER, "7", 1, 1),
        ("And R-8?", ANSWER, "7", 1, 1),
    ]
    assert len(tracing.spans("invoke_agent LangGraph")) == 2


class Notes(TypedDict):
    text: str
    summary: str
    seen: Annotated[list, add]


def test_what_a_graph_was_given_is_not_taken_for_its_answer(tracing, complete):
    graph = graph_of(Notes, lambda state: {"summary": complete(state["text"])})
    with spanscore.session("ours"):
        graph.invoke({"text": QUESTION}, THREAD)
    assert [(case.input, case.output, case.session_id) for case in cases(tracing)] == [(QUESTION, ANSWER, "ours")]


def test_a_tool_that_pauses_for_approval_has_not_failed(tracing):
    from langchain_core.tools import tool
    from langgraph.types import interrupt

    refund = tool("refund", description="Refunds.")(lambda ticket: interrupt("Approve?"))
    assert graph_of(Notes, lambda state: refund.invoke("R-7")).invoke({"text": QUESTION}, THREAD)["__interrupt__"]
    assert [span.error for span in tracing.spans()] == [None, None]


@pytest.mark.parametrize("way", WAYS)
def test_a_chain_is_one_trace_and_adds_no_span_inside_another(tracing, complete, way):
    chain = find_repair() | (lambda state: f"It is {state}.") | complete
    WAYS[way](chain, QUESTION)
    spanscore.agent(lambda question: chain.invoke(question))(QUESTION)
    assert [(c.input, c.output, len(c.tools_called)) for c in cases(tracing)] == [(QUESTION, ANSWER, 1)] * 2
    assert len(tracing.spans("invoke_agent RunnableSequence")) == 1
