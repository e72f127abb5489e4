"""Pydantic AI: each run gets one more capability, which traces the run and its tools.

`Agent.instrument_all` is left to the application. Switching it on would hand unmasked content to the application's own
exporters, and would serialise every history a second time.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from spanscore import conventions
from spanscore.guard import Guard
from spanscore.integrations.operations import Operation, Running, record_answer, record_result, start_run, start_tool
from spanscore.tracing.spans import Span


def _begin_run(ctx: Any) -> Span | None:
    prompt = ctx.prompt
    if not isinstance(prompt, str):
        prompt = "\n".join(part for part in prompt or () if isinstance(part, str))
    name = getattr(ctx.agent, "name", None) or "agent"
    return start_run(name, {"input": prompt} if prompt else {}, session=getattr(ctx, "conversation_id", None))


def _finish_run(current: Running, result: Any) -> None:
    if type(result.output).__name__ == "DeferredToolRequests":
        current.span.set_json(conventions.PAUSED, [])
    else:
        record_answer(current.span, result.output)


def _begin_tool(call: Any, _: object) -> Span | None:
    span = start_tool(call.tool_name, call.args_as_dict())
    if span:
        span.set(conventions.TOOL_CALL_ID, call.tool_call_id)
    return span


def _finish_tool(current: Running, result: Any) -> None:
    record_result(current, result.return_value if type(result).__name__ == "ToolReturn" else result)


_RUN, _TOOL = Operation(_begin_run, _finish_run), Operation(_begin_tool, _finish_tool)


@cache
def _capability() -> object:
    """None for a release that has no capabilities. Its model calls are traced all the same."""
    import pydantic_ai

    if "capabilities" not in inspect.signature(pydantic_ai.Agent.iter).parameters:
        return None
    from pydantic_ai.capabilities import AbstractCapability

    @dataclass
    class Spanscore(AbstractCapability):  # type: ignore[misc]
        async def wrap_run(self, ctx: Any, *, handler: Callable[..., Any]) -> Any:
            return await _RUN.call_async(handler, ctx, (), {})

        async def wrap_tool_execute(self, ctx: Any, *, call: Any, args: Any, handler: Any, **_: object) -> Any:
            return await _TOOL.call_async(handler, call, (args,), {})

        def durable_traits(self) -> Any:
            return replace(super().durable_traits(), safe_at_runtime=True)

    return Spanscore()


def _iter(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Every way of running an agent goes through here."""
    with Guard("adding a capability to a run"):
        if ours := _capability():
            kwargs = {**kwargs, "capabilities": [ours, *(kwargs.get("capabilities") or ())]}
    return wrapped(*args, **kwargs)


WRAPPERS = {"pydantic_ai.agent": {"Agent.iter": _iter}}
