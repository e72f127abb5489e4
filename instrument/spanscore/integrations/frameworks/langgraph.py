"""A run of a graph or a chain. Without a span around it, each model call in one would be a trace.

The output of `invoke` is what the run added to the state, and that of `stream` the model's last reply. A session that
the app has opened wins over `thread_id`. `interrupt()` and a Command to a parent graph are not errors.

When a run pauses, its question to the user is in spanscore.paused; if that is text, it is the case's answer. The run
that resumes is the next turn, with the `resume` value as its input. The tool that paused counts once.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from opentelemetry.context import create_key, get_value, set_value

from spanscore.guard import Guard
from spanscore.integrations.operations import Operation, Running, record_input, running, start_run
from spanscore.tracing import kinds
from spanscore.tracing.generators import Progress, follow, follow_async
from spanscore.tracing.spans import Span

_AGENT = kinds.LAYOUTS["agent"]
_RUN = create_key("spanscore-run")


def begin_run(runnable: Any, input: object = None, config: Any = None, *_: object, **__: object) -> Span | None:
    settings = (config or {}).get("configurable") or {}
    thread = settings.get("thread_id") or settings.get("session_id")
    span = start_run(runnable.get_name(), {}, session=thread)
    if span:
        span.context = set_value(_RUN, span, span.context)
        record_input(span, _by_name(input))
    return span


def _by_name(given: Any) -> Mapping[str, Any]:
    if type(given).__name__ == "Command":  # its other fields only steer the graph
        update = given.update if isinstance(given.update, Mapping) else {}
        return update if given.resume is None else {**update, "resume": given.resume}
    return given if isinstance(given, Mapping) else {} if given is None else {"input": given}


def _leave_loop(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The one place where a run shows that it has paused, whatever it streams or returns."""
    if isinstance(span := get_value(_RUN), Span) and len(args) > 1:
        span.note_pause(args[1])
    return wrapped(*args, **kwargs)


def finish_run(current: Running, state: Any) -> None:
    """A graph returns its input and every earlier turn as well. Only what this run added is its output."""
    if type(state).__name__ == "GraphOutput":
        state = state.value
    if isinstance(state, Mapping):
        given = current.first_argument if isinstance(current.first_argument, Mapping) else {}
        state = {key: value for key, value in state.items() if key not in given or given[key] is not value}
        if isinstance(state.get("messages"), list):
            state["messages"] = state["messages"][-1:]
    _AGENT.write_output(current.span, state)


def _stream(
    begin: Callable[..., Span | None],
    follower: Callable[[Any, Progress], Any],
    wrapped: Callable[..., Any],
    runnable: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """What is streamed depends on the mode and is seldom the answer, which is then the model's last reply."""
    items, span, outer = wrapped(*args, **kwargs), None, running.get()
    if not (outer and outer.instance is runnable):  # `invoke` works through `stream`
        with Guard("reading a library call's arguments"):
            span = begin(runnable, *args, **kwargs)
    return follower(items, Progress(span, None)) if span else items


def run_wrappers(owner: str, begin: Callable[..., Span | None]) -> dict[str, Callable[..., Any]]:
    operation = Operation(begin, finish_run)
    return {
        f"{owner}.invoke": operation.call,
        f"{owner}.ainvoke": operation.call_async,
        f"{owner}.stream": partial(_stream, begin, follow),
        f"{owner}.astream": partial(_stream, begin, follow_async),
    }


WRAPPERS = {
    "langgraph.pregel.main": run_wrappers("Pregel", begin_run),
    "langgraph.pregel._loop": {"SyncPregelLoop.__exit__": _leave_loop, "AsyncPregelLoop.__aexit__": _leave_loop},
}
