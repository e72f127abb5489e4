"""CrewAI's tools and knowledge. Delegation to a co-worker runs for real, since that agent's tools are replayed."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from spanscore.integrations.apis import parts
from spanscore.replay.answers import intercept, intercept_async
from spanscore.replay.patches import at, in_subclasses


def _delegates(tool: Any) -> bool:
    return type(getattr(tool, "_original_tool", None) or tool).__module__.startswith("crewai.tools.agent_tools")


def _tool(run: Callable[..., Any], wrapped: Any, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    real = partial(wrapped, *args, **kwargs)
    arguments = {"args": args, "kwargs": kwargs} if args else kwargs
    return real() if _delegates(tool) else run("tool", tool.name, arguments, real)


def _structured(run: Callable[..., Any], wrapped: Any, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    real, given = partial(wrapped, *args, **kwargs), parts.decoded(args[0] if args else kwargs.get("input"))
    arguments = given if isinstance(given, Mapping) else {"input": given}
    return real() if _delegates(tool) else run("tool", tool.name, arguments, real)


def _search(run: Callable[..., Any], wrapped: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    query = "\n".join(args[0] if args else kwargs["query"])
    return run("retriever", "knowledge", {"query": query}, partial(wrapped, *args, **kwargs))


def _both(plain: str, asynchronous: str, wrapper: Callable[..., Any]) -> dict[str, Any]:
    return {plain: partial(wrapper, intercept), asynchronous: partial(wrapper, intercept_async)}


PATCHES = {
    "crewai.tools.base_tool": in_subclasses("BaseTool", _both("run", "arun", _tool)),
    "crewai.tools.structured_tool": at(_both("CrewStructuredTool.invoke", "CrewStructuredTool.ainvoke", _structured)),
    "crewai.knowledge.knowledge": at(_both("Knowledge.query", "Knowledge.aquery", _search)),
}
