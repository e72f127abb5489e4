"""LangChain's retrievers and tools.

Arguments that LangChain injects, such as state and stores, are left out. A tool has also failed when
`handle_tool_error` or `handle_validation_error` turns its exception into a message, or it returns a ToolMessage with
the status "error".
"""

from collections.abc import Callable
from typing import Any

from spanscore import conventions
from spanscore.integrations.apis import parts
from spanscore.integrations.operations import Operation, Running, record_documents, running, start_retrieval, start_tool
from spanscore.tracing.spans import Span


def _begin_retrieval(retriever: Any, input: object = None, *_: object, **kwargs: object) -> Span | None:
    settings = {"k": getattr(retriever, "k", None), **(getattr(retriever, "search_kwargs", None) or {}), **kwargs}
    return start_retrieval(retriever.get_name(), query=input, top_k=settings["k"])


def arguments_of(tool: Any, tool_input: Any) -> dict[str, Any]:
    """The graph's state, stores and the like are injected, and were not the model's choice."""
    if not isinstance(tool_input, dict):
        return {next(iter(tool.args), "input"): tool_input}
    return getattr(tool, "_filter_injected_args", dict)(tool_input)


def _begin_tool(
    tool: Any, tool_input: Any = None, *_: object, tool_call_id: object = None, **__: object
) -> Span | None:
    span = start_tool(tool.name, arguments_of(tool, tool_input))
    if span:
        span.set(conventions.TOOL_CALL_ID, tool_call_id)
        span.set_text(conventions.TOOL_DESCRIPTION, tool.description)
    return span


def _finish_tool(current: Running, result: Any) -> None:
    if getattr(result, "type", None) == "tool" and hasattr(result, "tool_call_id"):  # a ToolMessage
        if result.status == "error":
            current.fail("tool_error", str(result.text))
            return
        result = result.content
    if isinstance(result, list):
        result = [_without_blob(block, current.span) for block in result]
    current.span.set_json(conventions.TOOL_RESULT, result)


def _without_blob(block: Any, span: Span) -> Any:
    match block:
        case {"type": str(modality), "base64": _}:
            part = parts.blob(modality, block.get("mime_type"))
        case {"type": "image_url", "image_url": {"url": str(url)}} if url.startswith("data:"):
            part = parts.media("image", url=url)
        case _:
            return block
    span.mark_cut(conventions.TOOL_RESULT)
    return part


def _handling(wrapped: Callable[..., Any], _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """LangChain is about to turn a tool's exception into an ordinary result."""
    if args and (current := running.get()):
        current.fail(args[0])
    return wrapped(*args, **kwargs)


_RETRIEVAL, _TOOL = Operation(_begin_retrieval, record_documents), Operation(_begin_tool, _finish_tool)
WRAPPERS = {
    "langchain_core.retrievers": {
        "BaseRetriever.invoke": _RETRIEVAL.call,
        "BaseRetriever.ainvoke": _RETRIEVAL.call_async,
    },
    "langchain_core.tools.base": {
        "BaseTool.run": _TOOL.call,
        "BaseTool.arun": _TOOL.call_async,
        "_handle_tool_error": _handling,
        "_handle_validation_error": _handling,
    },
}
