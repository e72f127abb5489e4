"""The tools of Strands Agents."""

from collections.abc import AsyncIterator
from typing import Any

from spanscore.replay.answers import Answer, find_answer
from spanscore.replay.patches import in_subclasses
from spanscore.replay.restoring import as_text

_STEERING = ("strands.multiagent.", "strands.agent.", "strands.tools.structured_output.")
"""The packages of the tools that hand over, shape the answer, or start an agent whose own tools are replayed."""


def _stream(wrapped: Any, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    use, body = args[0] if args else kwargs["tool_use"], getattr(tool, "_tool_func", type(tool))
    steers = getattr(body, "__module__", "").startswith(_STEERING)
    answer = None if steers else find_answer("tool", tool.tool_name, use.get("input"))
    return _events(answer, use) if answer else wrapped(*args, **kwargs)


async def _events(answer: Answer, use: dict[str, Any]) -> AsyncIterator[Any]:
    """A tool's last event is its result."""
    try:
        status, text = "success", as_text(answer.give())
    except Exception as error:
        status, text = "error", f"Error: {type(error).__name__} - {error}"
    yield {"toolUseId": use.get("toolUseId"), "status": status, "content": [{"text": text}]}


PATCHES = {"strands.types.tools": in_subclasses("AgentTool", {"stream": _stream})}
