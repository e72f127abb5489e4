"""DSPy, through a callback: programs, tools, retrievers, and the model calls that it sends by a client of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from dspy.utils.callback import BaseCallback
from opentelemetry.context import create_key, get_value, set_value

from spanscore import conventions
from spanscore.guard import guarded
from spanscore.integrations.apis import lm15
from spanscore.integrations.model_call import ModelCall, start_call
from spanscore.integrations.operations import Scope, record_answer, start_retrieval, start_run, start_tool
from spanscore.tracing.kinds import LAYOUTS
from spanscore.tracing.spans import Span

_IN_PROGRAM = create_key("spanscore-dspy")
_WORKINGS = ("reasoning", "history", "trajectory", "termination_reason")
"""What DSPy's own modules add to the fields of a signature."""
_LAST_STEPS = ("submit", "finish")
"""The tools by which ReAct says that it is done."""
_RECENT_CALLS = 256


@dataclass
class _Call:
    span: Span
    finish: Callable[[Any], object]
    scope: Scope


_open: dict[str, _Call] = {}


def _enter(call_id: str, span: Span, finish: Callable[[Any], object]) -> None:
    _open[call_id] = _Call(span, finish, Scope(span))


@guarded
def _leave(call_id: str, outputs: object, exception: BaseException | None = None) -> None:
    if (call := _open.pop(call_id, None)) is None:
        return
    call.scope.leave()
    if exception is None:
        guarded(call.finish)(outputs)
    else:
        call.span.fail(exception)
    call.span.end()


@guarded
def _begin_module(call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
    """A program has a span, and so does each agent in it. The predictors in between are only its model calls."""
    name, named, positional = type(instance).__name__, inputs.get("kwargs", inputs), inputs.get("args") or ()
    if not hasattr(instance, "named_predictors"):  # a retriever
        query = named.get("query") or next(iter(positional), None)
        if span := start_retrieval(name, query=query, top_k=named.get("k") or getattr(instance, "k", None)):
            _enter(call_id, span, partial(_finish_retrieval, span))
    elif not get_value(_IN_PROGRAM) or hasattr(instance, "tools"):
        given = {name: value for name, value in named.items() if name not in ("history", "lm", "config", "demos")}
        if span := start_run(name, {"args": positional, "kwargs": given} if positional else given):
            span.context = set_value(_IN_PROGRAM, True, span.context)
            _enter(call_id, span, partial(_finish_program, span))


def _finish_retrieval(span: Span, result: Any) -> None:
    LAYOUTS["retriever"].write_output(span, getattr(result, "passages", result))


def _finish_program(span: Span, result: Any) -> None:
    if hasattr(result, "toDict"):  # a Prediction
        fields = {name: value for name, value in result.items() if name not in _WORKINGS}
        result = next(iter(fields.values())) if len(fields) == 1 else fields or None
    record_answer(span, result)


@guarded
def _begin_tool(call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
    is_reacts_own = instance.name in _LAST_STEPS and getattr(instance.func, "__module__", "").startswith("dspy.")
    if not is_reacts_own and (span := start_tool(instance.name, inputs.get("kwargs", inputs))):
        _enter(call_id, span, partial(span.set_json, conventions.TOOL_RESULT))


@guarded
def _begin_model_call(call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
    provider, _, model = instance.model.partition("/") if "/" in instance.model else ("openai", "", instance.model)
    if call := start_call(lm15.COMPLETE, provider, model, None, stream=False):
        call.record_request({"request": inputs.get("prompt") or inputs.get("options", {}).get("request")})
        _enter(call_id, call.span, partial(_finish_model_call, call, instance))


def _finish_model_call(call: ModelCall, lm: Any, result: Any) -> None:
    """Only the history has the response to a plain text, and shows that one came from the cache, at no cost."""
    recent = reversed(lm.history[-_RECENT_CALLS:])
    entry: dict[str, Any] = next(
        (entry for entry in recent if entry["response"] is result or entry["outputs"] is result), {}
    )
    response = entry.get("response", result)
    is_cached = bool(entry) and not entry["usage"]
    call.record_reply(
        {"responses": response if isinstance(response, list | tuple) else [response], "cached": is_cached}
    )
    call.end()


class _Callback(BaseCallback):  # type: ignore[misc]
    on_module_start = staticmethod(_begin_module)
    on_tool_start = staticmethod(_begin_tool)
    on_lm_start = staticmethod(_begin_model_call)
    on_module_end = on_tool_end = on_lm_end = staticmethod(_leave)


def _listen(dspy: ModuleType) -> Callable[[], None] | None:
    """Releases before 3.5 have only the application's own list of callbacks. They call models through LiteLLM."""
    callbacks, ours = dspy.utils.callback, _Callback()
    if not hasattr(callbacks, "register_callback"):
        return None
    callbacks.register_callback(ours)
    return partial(callbacks.unregister_callback, ours)


HOOKS = {"dspy": _listen}
