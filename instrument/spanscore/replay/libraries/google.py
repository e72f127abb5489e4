"""The tools of Google's ADK, and the functions that its google-genai client calls for the model."""

from collections.abc import Callable
from functools import partial
from typing import Any

from spanscore.replay.answers import intercept, intercept_async
from spanscore.replay.patches import at, in_subclasses

_STEERING = tuple(
    f"google.adk.tools.{name}_tool"
    for name in ("agent", "transfer_to_agent", "exit_loop", "set_model_response", "get_user_choice")
)
"""The modules of the tools that only steer a run, or start an agent whose own tools are replayed."""


def _adk_tool(wrapped: Any, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    real = partial(wrapped, *args, **kwargs)
    if type(tool).__module__ in _STEERING or getattr(getattr(tool, "func", None), "__module__", None) in _STEERING:
        return real()
    return intercept_async("tool", tool.name, kwargs.get("args"), real)


def _function(run: Callable[..., Any], wrapped: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    arguments, function = args
    return run("tool", function.__name__, arguments, partial(wrapped, *args, **kwargs))


PATCHES = {
    "google.adk.tools.base_tool": in_subclasses("BaseTool", {"run_async": _adk_tool}),
    "google.genai._extra_utils": at(
        {
            "invoke_function_from_dict_args": partial(_function, intercept),
            "invoke_function_from_dict_args_async": partial(_function, intercept_async),
        }
    ),
}
