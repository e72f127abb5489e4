"""Tool calls of the Model Context Protocol's client.

A result with `isError` is a failure. The SDK passes the trace's ids in `_meta`, so a traced server's spans join it.
"""

from typing import Any

from spanscore import conventions
from spanscore.integrations.apis import Json, parts
from spanscore.integrations.operations import Operation, Running, running, start_tool
from spanscore.tracing.spans import Span


def _begin(caller: Any, name: str, arguments: Json | None = None, *_: object, **__: object) -> Span | None:
    # A `Client` makes one call out of one or more of its session's, when the server asks for input.
    outer = running.get()
    if outer and getattr(outer.instance, "_session", None) is caller:
        return None
    return start_tool(name, arguments or {})


def _read_block(block: Json) -> Json:
    match block:
        case {"type": "text", "text": text} | {"resource": {"text": text}}:
            return parts.text(text)
        case {"type": "image" | "audio" as modality}:
            return parts.blob(modality, block.get("mimeType"))
        case {"resource": dict(resource)}:
            return parts.blob("file", resource.get("mimeType"))
    return block


def _merged(shown: object, structured: object) -> object:
    """Servers usually send one result in both forms. Both are kept only if they differ."""
    if structured is None or structured == {"result": shown}:
        return shown
    if not shown:
        return structured
    data = parts.decoded(shown)
    return data if structured in (data, {"result": data}) else {"content": shown, "structuredContent": structured}


def _finish(current: Running, result: Any) -> None:
    # The protocol's names hold in every version of the SDK, and its Python names do not.
    reply = result.model_dump(by_alias=True, exclude_none=True)
    content = parts.read_content(reply.get("content"), _read_block)
    shown, structured = parts.flattened(content), reply.get("structuredContent")
    if reply.get("isError"):
        current.fail("tool_error", str(shown or structured or ""))
        return
    current.span.set_json(conventions.TOOL_RESULT, _merged(shown, structured))
    if parts.holds_blob(content):
        current.span.mark_cut(conventions.TOOL_RESULT)


_CALL = Operation(_begin, _finish)
WRAPPERS = {
    "mcp.client.session": {"ClientSession.call_tool": _CALL.call_async},
    "mcp.client.client": {"Client.call_tool": _CALL.call_async},
}
