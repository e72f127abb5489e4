"""Tool calls of the Model Context Protocol's client. The server is still connected to, and lists its tools."""

from functools import partial
from typing import Any

from spanscore.replay.answers import Answer, intercept_async
from spanscore.replay.patches import at
from spanscore.replay.restoring import as_text


def _call(wrapped: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given = dict(zip(("name", "arguments"), args, strict=False)) | kwargs
    real = partial(wrapped, *args, **kwargs)
    return intercept_async("tool", given["name"], given.get("arguments") or {}, real, _result)


def _result(answer: Answer) -> Any:
    from mcp.types import CallToolResult

    if answer.record and answer.record.error_type == "tool_error":
        shown, fields = answer.record.error or "", {"isError": True}
    elif isinstance(shown := answer.give(), dict) and shown.keys() == {"content", "structuredContent"}:
        shown, fields = shown["content"], {"structuredContent": shown["structuredContent"]}
    else:
        fields = {"structuredContent": shown if isinstance(shown, dict) else {"result": shown}}  # type: ignore[dict-item]
    return CallToolResult.model_validate({"content": [{"type": "text", "text": as_text(shown)}], **fields})


PATCHES = {
    "mcp.client.session": at({"ClientSession.call_tool": _call}),
    "mcp.client.client": at({"Client.call_tool": _call}),
}
