"""The official client drives `spanscore mcp`, in a process of its own."""

import asyncio
import json
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

from spanscore_scorer import Store
from spanscore_scorer.results.stored_runs import save_run
from support.failing import score, visit, visits
from support.runs import run_of
from support.stores import contents, send


class Agent:
    def __init__(self, client):
        self.client = client

    async def text(self, tool, *, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        [content] = result.content
        assert bool(result.is_error) == fails, content.text
        assert len(content.text) < 10_000
        return content.text

    async def data(self, tool, **arguments):
        return json.loads(await self.text(tool, **arguments))


async def follow_a_cause(agent):
    first = await agent.data("list_causes", limit=1)
    [cause] = first["causes"]
    assert cause["title"].startswith("lookup_order times out") and (first["total"], first["next_offset"]) == (2, 1)
    assert "next_offset" not in await agent.data("list_causes", offset=1)

    cases, offset = [], 0
    while offset is not None:
        page = await agent.data("list_cases", cause_id=cause["id"], offset=offset)
        cases, offset = cases + page["cases"], page.get("next_offset")
    assert len({case["trace_id"] for case in cases}) == len(cases) == 12

    trace = await agent.data("read_trace", trace_id=cases[0]["trace_id"])
    [found] = trace["scores"]
    assert (found["metric"], found["passed"], found["blames"][0]) == ("error_recovery", False, cases[0]["span_id"])
    assert [span["depth"] for span in trace["spans"]] == [0, 1, 1]
    assert "returned 504" in await agent.text("read_span", trace_id=trace["trace_id"], span_id=cases[0]["span_id"])

    long = {"trace_id": f"{120:032x}", "span_id": f"{3:016x}"}
    assert "more characters" in (await agent.data("read_trace", trace_id=long["trace_id"]))["output"]
    assert "next_offset: 8000" in await agent.text("read_span", **long)


async def query_and_compare(agent):
    assert "failures:" in await agent.text("describe_tables")
    assert "positive BOOLEAN" in await agent.text("describe_tables", table="feedback")
    assert (await agent.data("run_sql", sql="SELECT count FROM failures ORDER BY 1"))["rows"] == [[3], [12]]
    page = await agent.data("run_sql", sql="FROM range(1000000)", offset=5, limit=2)
    assert (page["rows"], page["next_offset"]) == ([[5], [6]], 7)
    assert "next_offset" in await agent.data("run_sql", sql="SELECT repeat('x', 9999) FROM range(99)", limit=50)

    assert [run["name"] for run in (await agent.data("list_runs"))["runs"]] == ["after", "before"]
    assert "Gate failed" in await agent.text("compare_runs", baseline="before", run="after")
    assert (await agent.data("list_causes", run="after"))["causes"][0]["count"] == 15


async def make_mistakes(agent):
    Path("own.txt").write_text("not for the agent")
    for tool, arguments, message in [
        ("list_cases", {"cause_id": "nope"}, "no cause has the id 'nope'"),
        ("read_trace", {"trace_id": "ffff"}, "ffff"),
        ("read_span", {"trace_id": f"{101:032x}", "span_id": "beef"}, "span"),
        ("list_causes", {"since": "soon"}, "soon"),
        ("list_causes", {"limit": 0}, "limit"),
        ("describe_tables", {"table": "nope"}, "there is no table 'nope'"),
        ("compare_runs", {"baseline": "own.txt"}, "own.txt"),
        ("run_sql", {"sql": "SELECT colour FROM traces"}, "colour"),
        ("run_sql", {"sql": "DELETE FROM spans"}, ""),
        ("run_sql", {"sql": "FROM read_text('own.txt')"}, ""),
        ("run_sql", {"sql": "COPY spans TO 'out.csv'"}, ""),
    ]:
        said = await agent.text(tool, fails=True, **arguments)
        assert message in said and "not for the agent" not in said
    assert not Path("out.csv").exists()


def test_an_agent_goes_from_a_cause_to_its_span_and_changes_nothing():
    store = Store(create=True)
    send(
        store, visits(range(101, 113), "timeout") + visits(range(113, 116), "crash") + visit(120, reply="word " * 4000)
    )
    score(store)
    save_run(store, run_of(["P"] * 20, name="before"))
    save_run(store, run_of(["F"] * 15 + ["P"] * 5, name="after"))
    before = contents(store)
    command = str(Path(sys.executable).with_name("spanscore"))

    async def drive():
        async with Client(StdioServerParameters(command=command, args=["mcp", "--db", str(store.path)])) as client:
            tools = (await client.list_tools()).tools
            assert len(tools) == 8 and all(tool.annotations.read_only_hint and tool.description for tool in tools)
            for steps in (follow_a_cause, query_and_compare, make_mistakes):
                await steps(Agent(client))

    asyncio.run(drive())
    assert contents(store) == before


def test_a_missing_database_is_named(cli):
    assert "absent.duckdb" in cli("mcp", "--db", "absent.duckdb", code=2).output
