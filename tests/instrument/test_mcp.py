import asyncio

import pytest

from support.model_apis import attributes_of


@pytest.fixture(scope="module")
def server():
    from mcp.server.mcpserver import Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("orders", log_level="CRITICAL")

    @server.tool()
    def lookup(order_id: str) -> dict[str, str]:
        if order_id == "0":
            raise ToolError("No such order")
        return {"status": "shipped"}

    @server.tool()
    def greet() -> str:
        return "Hello"

    @server.tool()
    def screenshot():
        return ["The page", Image(data=b"\x89PNG" * 9999, format="png")]

    @server.tool()
    async def hang() -> None:
        await asyncio.sleep(60)

    return server


def call(server, *args, through_session=False, **kwargs):
    from mcp import Client

    async def run():
        async with Client(server) as client:
            try:
                return await (client.session if through_session else client).call_tool(*args, **kwargs)
            except Exception as error:
                return error

    return asyncio.run(run())


def our_span(tracing):
    """The MCP SDK makes spans of its own."""
    [span] = [span for span in tracing.spans() if span.scope == "spanscore"]
    return span


@pytest.mark.parametrize("through_session", [False, True])
def test_a_call_is_one_tool_span(server, tracing, through_session):
    result = call(server, "lookup", {"order_id": "7"}, through_session=through_session)

    assert result.structured_content == {"status": "shipped"}
    assert our_span(tracing).name == "execute_tool lookup"
    assert (
        attributes_of(our_span(tracing)).items()
        >= {
            "gen_ai.tool.name": "lookup",
            "gen_ai.tool.call.arguments": {"order_id": "7"},
            "gen_ai.tool.call.result": {"status": "shipped"},
        }.items()
    )


def test_a_text_result_is_recorded_as_text(server, tracing):
    call(server, name="greet")
    attributes = attributes_of(our_span(tracing))
    assert (attributes["gen_ai.tool.call.arguments"], attributes["gen_ai.tool.call.result"]) == ({}, "Hello")


def test_an_error_result_is_a_failed_tool(server, tracing):
    assert call(server, "lookup", arguments={"order_id": "0"}).is_error

    span = our_span(tracing)
    assert span.attributes["error.type"] == "tool_error"
    assert "No such order" in span.error
    assert "gen_ai.tool.call.result" not in span.attributes


def test_a_timeout_is_raised_and_fails_the_span(server, tracing):
    error = call(server, "hang", read_timeout_seconds=0.01)
    assert our_span(tracing).attributes["error.type"].endswith(type(error).__name__)


def test_an_image_in_a_result_is_not_copied(server, tracing):
    call(server, "screenshot")
    attributes = attributes_of(our_span(tracing))
    assert attributes["gen_ai.tool.call.result"] == [
        {"type": "text", "content": "The page"},
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": ""},
    ]
    assert list(attributes["spanscore.cut"]) == ["gen_ai.tool.call.result"]
