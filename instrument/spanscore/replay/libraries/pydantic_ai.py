"""The tools of Pydantic AI, of every toolset."""

from contextlib import ExitStack
from functools import partial
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from spanscore.replay.answers import Answer, intercept_async, stubs, with_attributes
from spanscore.replay.patches import at

_RAISED_AS = {"ToolRetryError": "ModelRetry", "ToolFailedError": "ToolFailed"}
"""What the tool raised, by what the library had made of it when it was recorded."""


def _execute(wrapped: Any, manager: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def respond(answer: Answer) -> Any:
        toolset = SimpleNamespace(call_tool=stubs(partial(_give, answer))[1])
        return wrapped.__func__(with_attributes(manager, toolset=toolset), *args, **kwargs)

    validated, real = args[0], partial(wrapped, *args, **kwargs)
    if validated.tool.tool_def.kind == "output":
        return real()
    return intercept_async("tool", validated.call.tool_name, validated.call.args_as_dict(), real, respond)


def _give(answer: Answer) -> Any:
    if (record := answer.record) and (name := _RAISED_AS.get((record.error_type or "").rpartition(".")[2])):
        raise getattr(import_module("pydantic_ai.exceptions"), name)(record.error or "")
    return answer.give()


def _patch(undo: ExitStack, _: ModuleType) -> None:
    at({"ToolManager._raw_execute": _execute})(undo, import_module("pydantic_ai.tool_manager"))


PATCHES = {"pydantic_ai.agent": _patch}
