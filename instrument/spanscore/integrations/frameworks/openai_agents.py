"""The OpenAI Agents SDK: runs, and the agents, tools, hand-offs and guardrails in them.

A trace processor hears nothing once the SDK's export to OpenAI is switched off, as it is in most applications that send
their traces elsewhere, and `set_trace_processors` would drop it. The SDK opens and closes its spans either way, so
those are followed instead.

The runs in one `with trace(...)` are one request, until its first agent starts again or a run brings earlier turns.
"""

import asyncio
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from time import time_ns
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from opentelemetry.context import Context, create_key, get_value, set_value
from opentelemetry.trace import get_current_span, use_span

from spanscore import conventions
from spanscore.guard import guarded
from spanscore.integrations.apis import parts
from spanscore.integrations.operations import Scope, record_answer, start_run, start_step
from spanscore.tracing import unentered
from spanscore.tracing.spans import Span

_RUN = create_key("spanscore-agents-run")


@dataclass
class _Workflow:
    """An application's `with trace(...)`. Its runs are one request, until a run starts over or brings earlier turns."""

    name: str
    group: object
    request: "_Request | None" = None
    instrumented: Context | None = None
    """Holds the span that another instrumentor has opened for it, which then is the request."""

    def request_of(self, agent: str, *, is_next_turn: bool) -> "_Request | None":
        if self.request and (is_next_turn or self.request.first_agent == agent):
            self.close()
        if self.request is None and (span := start_run(self.name, {}, session=self.group)):
            self.request = _Request(span, agent)
        return self.request

    def close(self) -> None:
        request, self.request = self.request, None
        if request:
            request.release()


@dataclass
class _Request:
    span: Span
    first_agent: str
    holders: int = 1
    ended_at: int | None = None

    def release(self, ended_at: int | None = None) -> None:
        """By its workflow, and by each of its runs."""
        self.ended_at = ended_at or self.ended_at
        self.holders -= 1
        if not self.holders:
            self.span.end(self.ended_at)


_workflows: WeakKeyDictionary[object, _Workflow] = WeakKeyDictionary()
"""By the SDK's trace."""


@dataclass
class _Run:
    span: Span
    agent: str
    """The one that the run's own span stands for."""
    request: _Request | None = None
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
        if self.request:
            self.request.release(time_ns())


def _has_history(input: object, options: dict[str, Any]) -> bool:
    roles = [item.get("role") for item in input if isinstance(item, dict)] if isinstance(input, list) else []
    is_held = any(options.get(name) is not None for name in ("session", "conversation_id", "previous_response_id"))
    return is_held or ("assistant" in roles and roles[-1] == "user")


@guarded
def _begin_run(starting_agent: Any, input: object = None, **options: Any) -> _Run | None:
    config = options.get("run_config")
    group = config.get("group_id") if isinstance(config, dict) else getattr(config, "group_id", None)
    session = getattr(options.get("session"), "session_id", None) or options.get("conversation_id") or group
    arguments = {"input": input} if isinstance(input, str | list) else {}  # else the state of a run that goes on
    request = None
    parent: AbstractContextManager[object] = nullcontext()
    theirs = sys.modules["agents.tracing"].get_current_trace()
    if workflow := theirs and _workflows.get(theirs):
        session = session or workflow.group
        if not get_current_span().get_span_context().is_valid:
            workflow.instrumented = workflow.instrumented or unentered.claim_parent()
            if workflow.instrumented:
                parent = use_span(get_current_span(workflow.instrumented))
            elif request := workflow.request_of(starting_agent.name, is_next_turn=_has_history(input, options)):
                parent = request.span.current()
    with parent:
        span = start_run(starting_agent.name, arguments, session=session)
    if span is None:
        return None
    run = _Run(span, starting_agent.name, request)
    if request:
        request.holders += 1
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


@guarded
def _note_workflow(
    theirs: object, name: str = "workflow", trace_id: object = None, group_id: object = None, *_: object, **__: object
) -> None:
    if get_value(_RUN) is None:  # else it is the trace that a run makes for itself
        _workflows[theirs] = _Workflow(name, group_id)


def _create_trace(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    theirs = wrapped(*args, **kwargs)
    _note_workflow(theirs, *args, **kwargs)
    return theirs


@guarded
def _close_workflow(theirs: object) -> None:
    if workflow := _workflows.pop(theirs, None):
        workflow.close()


def _finish_trace(wrapped: Callable[..., Any], theirs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    _close_workflow(theirs)
    wrapped(*args, **kwargs)


def is_library(module: ModuleType) -> bool:
    return any(hasattr(module, name) for name in ("DEFAULT_AGENT_RUNNER", "NoOpSpan", "NoOpTrace"))


WRAPPERS = {
    "agents.run": {"AgentRunner.run": _run, "AgentRunner.run_streamed": _run_streamed},
    "agents.tracing.provider": {"DefaultTraceProvider.create_trace": _create_trace},
    "agents.tracing.traces": {"TraceImpl.finish": _finish_trace, "NoOpTrace.finish": _finish_trace},
    "agents.tracing.spans": {
        f"{owner}.{name}": wrapper
        for owner in ("SpanImpl", "NoOpSpan")
        for name, wrapper in {"start": _start, "finish": _finish, "set_error": _set_error}.items()
    },
}
