"""LlamaIndex's tools and retrievers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from spanscore.replay.answers import Answer, intercept, intercept_async
from spanscore.replay.patches import in_subclasses
from spanscore.replay.player import Recorded
from spanscore.replay.restoring import as_text, documents_of


def _tool(run: Callable[..., Any], wrapped: Any, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    real = partial(wrapped, *args, **kwargs)
    if getattr(getattr(tool, "_real_fn", None), "__module__", "").startswith("llama_index.core.agent."):  # a hand-off
        return real()
    named = {name: value for name, value in kwargs.items() if name != getattr(tool, "ctx_param_name", None)}
    name, arguments = tool.metadata.get_name(), {"args": args, "kwargs": named} if args else named
    return run("tool", name, arguments, real, partial(_output, name, {"args": args, "kwargs": named}))


def _output(name: str, given: dict[str, Any], answer: Answer) -> Any:
    from llama_index.core.tools import ToolOutput

    if answer.record and answer.record.error_type == "tool_error":
        return ToolOutput(tool_name=name, content=answer.record.error, raw_input=given, is_error=True)
    result = answer.give()
    return ToolOutput(tool_name=name, content=str(result), raw_input=given, raw_output=result)


def _retrieve(
    run: Callable[..., Any], wrapped: Any, retriever: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    given = next(iter((*args, *kwargs.values())), None)
    real, respond = partial(wrapped, *args, **kwargs), partial(Answer.give, restore=_nodes)
    return run("retriever", type(retriever).__name__, {"query": getattr(given, "query_str", given)}, real, respond)


def _nodes(record: Recorded) -> list[Any]:
    from llama_index.core.schema import NodeWithScore, TextNode

    nodes = []
    for at, found in enumerate(documents_of(record)):
        text, metadata = as_text(found.get("content", "")), found.get("metadata") or {}
        node = TextNode(id_=str(found.get("id", at)), text=text, metadata=metadata)
        nodes.append(NodeWithScore(node=node, score=found.get("score")))
    return nodes


_PLAIN_TOOL = partial(_tool, intercept)
PATCHES = {
    "llama_index.core.tools.types": in_subclasses(
        "BaseTool", {"__call__": _PLAIN_TOOL, "call": _PLAIN_TOOL, "acall": partial(_tool, intercept_async)}
    ),
    "llama_index.core.base.base_retriever": in_subclasses(
        "BaseRetriever", {"retrieve": partial(_retrieve, intercept), "aretrieve": partial(_retrieve, intercept_async)}
    ),
}
