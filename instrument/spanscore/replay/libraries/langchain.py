"""LangChain's tools and retrievers, and so LangGraph's."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from spanscore.integrations.frameworks.langchain import arguments_of
from spanscore.replay.answers import Answer, intercept, intercept_async, stubs, with_attributes
from spanscore.replay.patches import at
from spanscore.replay.player import Recorded
from spanscore.replay.restoring import as_text, documents_of, result_of

_COMMAND = {"graph", "update", "resume", "goto"}


def _tool(run: Callable[..., Any], wrapped: Any, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def respond(answer: Answer) -> Any:
        plain, asynchronous = stubs(partial(_response, answer, tool, kwargs.get("tool_call_id")))
        return wrapped.__func__(with_attributes(tool, _run=plain, _arun=asynchronous), *args, **kwargs)

    arguments = arguments_of(tool, args[0] if args else kwargs.get("tool_input"))
    return run("tool", tool.name, arguments, partial(wrapped, *args, **kwargs), respond)


def _response(answer: Answer, tool: Any, call_id: str | None) -> Any:
    """An artifact is not recorded."""
    from langchain_core.messages import ToolMessage

    if answer.record and answer.record.error_type == "tool_error" and call_id:
        content = ToolMessage(answer.record.error or "", tool_call_id=call_id, name=tool.name, status="error")
    else:
        content = answer.give(partial(_content, tool, call_id))
    return (content, None) if tool.response_format == "content_and_artifact" else content


def _content(tool: Any, call_id: str | None, record: Recorded) -> Any:
    result = result_of(record, getattr(tool, "func", None) or getattr(tool, "coroutine", None))
    if not (isinstance(record.result, dict) and record.result.keys() == _COMMAND and "langgraph.types" in sys.modules):
        return result
    fields = result_of(record)
    messages = fields["update"].get("messages") if isinstance(fields["update"], dict) else None
    if messages and isinstance(messages[-1], dict) and "tool_call_id" in messages[-1]:
        # Any before the tool's own are the recorded run's history, which this run has its own of.
        from langchain_core.messages import ToolMessage

        fields["update"]["messages"] = [ToolMessage(messages[-1]["content"], tool_call_id=call_id, name=tool.name)]
    return sys.modules["langgraph.types"].Command(**fields)


def _retriever(
    run: Callable[..., Any], wrapped: Any, retriever: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    def respond(answer: Answer) -> Any:
        plain, asynchronous = stubs(partial(answer.give, _documents))
        stubbed = with_attributes(retriever, _get_relevant_documents=plain, _aget_relevant_documents=asynchronous)
        return wrapped.__func__(stubbed, *args, **kwargs)

    query = args[0] if args else kwargs.get("input")
    return run("retriever", retriever.get_name(), {"query": query}, partial(wrapped, *args, **kwargs), respond)


def _documents(record: Recorded) -> list[Any]:
    from langchain_core.documents import Document

    return [
        Document(as_text(found.get("content", "")), id=found.get("id"), metadata=found.get("metadata") or {})
        for found in documents_of(record)
    ]


PATCHES = {
    "langchain_core.tools.base": at(
        {"BaseTool.run": partial(_tool, intercept), "BaseTool.arun": partial(_tool, intercept_async)}
    ),
    "langchain_core.retrievers": at(
        {
            "BaseRetriever.invoke": partial(_retriever, intercept),
            "BaseRetriever.ainvoke": partial(_retriever, intercept_async),
        }
    ),
}
