"""The OpenAI Agents SDK: runs, and the agents, tools, hand-offs and guardrails in them.

A trace processor hears nothing once the SDK's export to OpenAI is switched off, as it is in most applications that send
their traces elsewhere, and `set_trace_processors` would drop it. The SDK opens and closes its spans either way, so
those are followed instead.
"""

import asyncio
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from time import time_ns
from types import ModuleType
from typing import Any

from opentelemetry.context import create_key, get_value, set_value

from spanscore import conventions
from spanscore.guard import guarded
from spanscore.integrations.apis import parts
from spanscore.integrations.operations import Scope, record_answer, start_run, start_step
from spanscore.tracing.spans import Span

_RUN = create_key("spanscore-agents-run")


@dataclass
class _Run:
    span: Span
    agent: str
    """The one that the run's own span stands for."""
    is_refused: bool = False
    resultless: list[tuple[str, Span, int]] = field(default_factory=list)
    """Tools that gave nothing, with the time. Only the run's result tells which of them wait for approval."""

    @guarded
    def finish(self, result: Any, error: BaseException | None) -> None:
        """A guardrail that stops a run has done its job, so that is no failure."""
        waiting = {item.tool_name for item in getattr(result, "interruptions", None) or ()}
        for name, span, ended_at in self.resultless:
            if name in waiting:
                span.set_json(conventions.PAUSED, [])
            span.end(ended_at)
        if error is None:
            record_answer(self.span, None if self.is_refused else result.final_output)
        elif not (self.is_refused or type(error).__name__.endswith("TripwireTriggered")):
            self.span.fail(error)
        self.span.end()


@guarded
def _begin_run(starting_agent: Any, input: object = None, **options: Any) -> _Run | None:
    config = options.get("run_config")
    group = config.get("group_id") if isinstance(config, dict) else getattr(config, "group_id", None)
    session = getattr(options.get("session"), "session_id", None) or options.get("conversation_id") or group
    arguments = {"input": input} if isinstance(input, str | list) else {}  # else the state of a run that goes on
    if (span := start_run(starting_agent.name, arguments, session=session)) is None:
        return None
    run = _Run(span, starting_agent.name)
    span.context = set_value(_RUN, run, span.context)
    return run


async def _run(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (run := _begin_run(*args, **kwargs)) is None:
        return await wrapped(*args, **kwargs)
    try:
        with run.span.current():
            result = await wrapped(*args, **kwargs)
    except BaseException as error:
        run.finish(None, error)
        raise
    run.finish(result, None)
    return result


def _run_streamed(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (run := _begin_run(*args, **kwargs)) is None:
        return wrapped(*args, **kwargs)
    with run.span.running():
        result = wrapped(*args, **kwargs)
    _await_end(run, result)
    return result


@guarded
def _await_end(run: _Run, result: Any) -> None:
    task = getattr(result, "run_loop_task", None) or result._run_impl_task  # its name before version 0.8
    task.add_done_callback(partial(_finish_streamed, run, result))


def _finish_streamed(run: _Run, result: Any, task: "asyncio.Task[Any]") -> None:
    if task.cancelled() and not run.is_refused:
        run.span.set(conventions.INCOMPLETE, True)
    run.finish(result, None if task.cancelled() else task.exception())


@dataclass
class _Step:
    span: Span
    run: _Run
    scope: Scope
    has_failed: bool = False


_open: dict[int, _Step] = {}
"""By the id of the SDK's span."""


def _start_step(run: _Run, data: Any) -> Span | None:
    match data.type:
        case "agent" if data.name != run.agent:
            return start_step("agent", data.name)
        case "function":
            return start_step("tool", data.name)
        case "guardrail":
            return start_step("guardrail", data.name)
        case "handoff":
            return start_step("handoff", "")  # the next agent is known only at the end
    return None


@guarded
def _enter(theirs: Any) -> None:
    if isinstance(run := get_value(_RUN), _Run) and (span := _start_step(run, theirs.span_data)):
        _open[id(theirs)] = _Step(span, run, Scope(span))


@guarded
def _leave(theirs: Any) -> None:
    if (step := _open.pop(id(theirs), None)) is None:
        return
    step.scope.leave()
    span, data = step.span, theirs.span_data
    if data.type == "guardrail":
        span.set(conventions.TRIGGERED, bool(data.triggered))
        # Those of a tool only keep that call from running, unless they raise.
        step.run.is_refused |= bool(data.triggered) and not data.name.startswith("Tool ")
    elif data.type == "handoff":
        span.set(conventions.HANDOFF_TARGET, data.to_agent)
        span.otel.update_name(f"{conventions.HANDOFF} {data.to_agent or ''}".strip())
    elif data.type == "function":
        if data.input is not None:
            span.set_json(conventions.TOOL_ARGUMENTS, parts.decoded(data.input or "{}"))
        if data.output is None and not step.has_failed:
            step.run.resultless.append((data.name, span, time_ns()))
            return
        if not step.has_failed:
            span.set_json(conventions.TOOL_RESULT, data.output)
    span.end()


@guarded
def _note_error(theirs: Any, error: Any) -> None:
    step = _open.get(id(theirs))
    if step and not step.run.is_refused and "ripwire" not in error["message"]:
        step.has_failed = True
        # The SDK is handling the exception, and gives its spans only a fixed text in its place.
        step.span.fail(sys.exception() or "error", error["message"])


def _start(wrapped: Callable[..., Any], theirs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    wrapped(*args, **kwargs)
    _enter(theirs)


def _finish(wrapped: Callable[..., Any], theirs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    _leave(theirs)
    wrapped(*args, **kwargs)


def _set_error(wrapped: Callable[..., Any], theirs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    _note_error(theirs, *args, **kwargs)
    wrapped(*args, **kwargs)


def is_library(module: ModuleType) -> bool:
    return hasattr(module, "DEFAULT_AGENT_RUNNER") or hasattr(module, "NoOpSpan")


WRAPPERS = {
    "agents.run": {"AgentRunner.run": _run, "AgentRunner.run_streamed": _run_streamed},
    "agents.tracing.spans": {
        f"{owner}.{name}": wrapper
        for owner in ("SpanImpl", "NoOpSpan")
        for name, wrapper in {"start": _start, "finish": _finish, "set_error": _set_error}.items()
    },
}
