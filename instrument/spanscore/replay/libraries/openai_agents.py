"""The function tools of the OpenAI Agents SDK. An agent that serves as a tool runs for real: its tools are replayed."""

from contextlib import ExitStack
from copy import copy
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from spanscore.integrations.apis import parts
from spanscore.integrations.frameworks.openai_agents import is_library
from spanscore.replay.answers import Answer, forbid, intercept_async, stubs
from spanscore.replay.patches import at

_ACTIONS = {
    "ComputerAction": "computer",
    "LocalShellAction": "local_shell",
    "ShellAction": "shell",
    "ApplyPatchAction": "apply_patch",
    "CustomToolAction": "custom_tool",
}


def _invoke(wrapped: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    tool, real = kwargs["function_tool"], partial(wrapped, *args, **kwargs)

    def respond(answer: Answer) -> Any:
        stubbed, (_, body) = copy(tool), stubs(answer.give)
        if hasattr(stubbed.on_invoke_tool, "_invoke_tool_impl"):  # the copy's own, which turns errors into messages
            stubbed.on_invoke_tool = copy(stubbed.on_invoke_tool)
            stubbed.on_invoke_tool._invoke_tool_impl = body
        else:
            stubbed.on_invoke_tool = body
        return wrapped(*args, **kwargs | {"function_tool": stubbed})

    if tool._is_agent_tool:
        return real()
    return intercept_async("tool", tool.qualified_name, parts.decoded(kwargs["arguments"] or "{}"), real, respond)


def _action(name: str, wrapped: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    custom = getattr(kwargs.get("call"), "custom_tool", None)
    forbid(custom.name if custom else name, "is not a function tool, and so cannot be answered from a record")
    return wrapped(*args, **kwargs)


def _patch(undo: ExitStack, run: ModuleType) -> None:
    if is_library(run):
        at({"_invoke_function_tool_with_metadata": _invoke})(undo, import_module("agents.run_internal.tool_execution"))
        actions = {f"{owner}.execute": partial(_action, name) for owner, name in _ACTIONS.items()}
        at({**actions})(undo, import_module("agents.run_internal.tool_actions"))


PATCHES = {"agents.run": _patch}
