"""LlamaIndex, through a span handler on its root dispatcher: engines, workflows, retrievers, rerankers and tools."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from inspect import BoundArguments
from types import ModuleType
from typing import Any

from llama_index_instrumentation.span_handlers.base import BaseSpanHandler
from opentelemetry.context import create_key, get_value, set_value

from spanscore import conventions
from spanscore.guard import guarded
from spanscore.integrations.operations import Scope, record_answer, start_retrieval, start_run, start_step, start_tool
from spanscore.tracing.generators import follow_result
from spanscore.tracing.kinds import LAYOUTS, describe
from spanscore.tracing.spans import Span, start_span

_INSTANCE = create_key("spanscore-llama-index")
"""The object whose call the innermost of our spans stands for."""


@dataclass
class _Call:
    span: Span | None
    finish: Callable[[Span, Any], object] | None = None
    """Returns what is true if the span goes on, with a stream that the app has yet to read."""
    scope: Scope | None = None
    has_agents: bool = False
    agent: str | None = None
    """In a workflow of several agents, the one whose turn it is."""


def _query_in(arguments: dict[str, Any]) -> object:
    given = next(iter(arguments.values()), None)
    return getattr(given, "query_str", given)


def _begin_engine(engine: object, arguments: dict[str, Any]) -> _Call:
    return _Call(start_run(type(engine).__name__, {"input": _query_in(arguments)}), _finish_engine)


_written: dict[int, Span] = {}
"""The spans of chats whose reply is being written to the history, by the id of the response."""


def _end_written(response_id: int, error: BaseException | None = None) -> None:
    if span := _written.pop(response_id, None):
        if error is not None:
            span.fail(error)
        span.end()


def _finish_engine(span: Span, response: Any) -> object:
    fields = getattr(response, "__dict__", {})
    if fields.get("is_writing_to_memory"):
        _written[id(response)] = span  # a thread or task of the engine's is reading the stream already
        weakref.finalize(response, _end_written, id(response))
        if response.is_done or response.exception:
            _end_written(id(response), response.exception)
        return True
    for name, layout in (("response_gen", LAYOUTS["agent"]), ("chat_stream", None), ("achat_stream", None)):
        if followed := follow_result(fields.get(name), span, layout):
            fields[name] = followed
            return True
    record_answer(span, fields.get("response"))
    return False


def _begin_workflow(workflow: Any, arguments: dict[str, Any]) -> _Call:
    event = arguments.get("start_event")
    given = {**dict(event.items()), **vars(event)} if event is not None else arguments.get("kwargs") or arguments
    asked = getattr(given.get("user_msg"), "content", given.get("user_msg"))
    name = getattr(workflow, "name", None) or type(workflow).__name__
    return _Call(
        start_run(name, {"input": asked} if asked else given),
        _finish_workflow,
        has_agents=hasattr(workflow, "root_agent"),
    )


def _finish_workflow(span: Span, stop: Any) -> None:
    result = stop.result if hasattr(stop, "result") else stop
    if type(result).__name__ == "AgentOutput":
        result = getattr(result, "structured_response", None) or result.response.content
    elif hasattr(result, "source_nodes"):
        result = vars(result).get("response")
    if not hasattr(result, "__aiter__"):
        record_answer(span, result)


def _begin_retrieval(retriever: Any, arguments: dict[str, Any]) -> _Call:
    top_k = getattr(retriever, "similarity_top_k", None)
    return _Call(start_retrieval(type(retriever).__name__, query=_query_in(arguments), top_k=top_k), _record_nodes)


def _record_nodes(span: Span, nodes: list[Any]) -> None:
    if span.captures_content:
        span.set_json(conventions.RETRIEVAL_DOCUMENTS, [_document(found) for found in nodes])


def _document(found: Any) -> dict[str, Any]:
    node = found.node
    hidden = node.excluded_llm_metadata_keys
    shown = {name: value for name, value in node.metadata.items() if name not in hidden}
    document = {"id": node.node_id, "score": found.score, "content": node.get_content(), "metadata": shown or None}
    return {name: value for name, value in document.items() if value is not None}


def _begin_rerank(postprocessor: object, arguments: dict[str, Any]) -> _Call:
    span = start_span(*describe("step", f"rerank {type(postprocessor).__name__}"))
    if span and span.captures_content:
        span.set_json(conventions.INPUT, [found.node.get_content() for found in arguments["nodes"]])
    return _Call(span, _finish_rerank)


def _finish_rerank(span: Span, nodes: list[Any]) -> None:
    if span.captures_content:
        span.set_json(conventions.OUTPUT, [_document(found) for found in nodes])


def _begin_tool(tool: Any, arguments: dict[str, Any]) -> _Call:
    named = {name: value for name, value in arguments.items() if name not in ("args", "kwargs")}
    named |= arguments.get("kwargs") or {}
    named.pop(getattr(tool, "ctx_param_name", None) or "", None)  # injected, and not the model's choice
    positional = arguments.get("args")
    given = {"args": positional, "kwargs": named} if positional else named
    return _Call(start_tool(tool.metadata.get_name(), given), _finish_tool)


def _finish_tool(span: Span, output: Any) -> None:
    if output.is_error:
        span.fail(getattr(output, "exception", None) or "tool_error", output.content)
    else:  # other objects reach the model as text
        is_plain = isinstance(output.raw_output, dict | list | str | int | float)
        span.set_json(conventions.TOOL_RESULT, output.raw_output if is_plain else output.content)


_BEGINNINGS: dict[str, tuple[tuple[str, ...], Callable[[Any, dict[str, Any]], _Call]]] = {
    "BaseQueryEngine": (("query", "aquery"), _begin_engine),
    "BaseChatEngine": (("chat", "achat", "stream_chat", "astream_chat"), _begin_engine),
    "Workflow": (("run",), _begin_workflow),
    "BaseRetriever": (("retrieve", "aretrieve"), _begin_retrieval),
    "BaseNodePostprocessor": (("_postprocess_nodes", "_apostprocess_nodes"), _begin_rerank),
    "BaseTool": (("call", "acall", "__call__"), _begin_tool),
}


@lru_cache(maxsize=1024)
def _beginning(kind: type, method: str) -> Callable[[Any, dict[str, Any]], _Call] | None:
    bases = (_BEGINNINGS[base.__name__] for base in kind.__mro__ if base.__name__ in _BEGINNINGS)
    return next((begin for methods, begin in bases if method in methods), None)


_open: dict[str, _Call] = {}
"""By the id of LlamaIndex's span, which is CLASS.METHOD-UUID."""


@guarded
def _enter(id_: str, arguments: dict[str, Any], instance: Any, parent_id: str | None) -> None:
    parent = _open.get(parent_id or "")
    begin = _beginning(instance.__class__, id_.partition("-")[0].rpartition(".")[2])
    if begin and get_value(_INSTANCE) is not instance:  # else one of its methods has called another
        call = _open[id_] = begin(instance, arguments)
        if call.span:
            call.span.context = set_value(_INSTANCE, instance, call.span.context)
            # Older releases start a workflow in its caller's context and end it in another.
            if begin is not _begin_workflow or "init_state" in arguments:
                call.scope = Scope(call.span)
    elif parent and parent.span and parent.finish is _finish_workflow:
        _open[id_] = _enter_step(parent, parent.span, arguments.get("ev"))


def _enter_step(run: _Call, run_span: Span, event: Any) -> _Call:
    """A step works in its workflow's span, and in that of an agent if it is one of several agents'."""
    kind, span = type(event).__name__, None
    if kind == "AgentSetup" and run.has_agents:
        run.agent = event.current_agent_name
    if run.agent and kind in ("AgentSetup", "ToolCall"):
        with run_span.current():
            span = start_step("agent", run.agent)
    return _Call(span, scope=Scope(span or run_span))


@guarded
def _leave(id_: str, instance: object, result: object = None, error: BaseException | None = None) -> None:
    _end_written(id(instance), error)
    if (call := _open.pop(id_, None)) is None:
        return
    if call.scope:
        call.scope.leave()
    if span := call.span:
        if error is not None:
            span.fail(error)
        elif call.finish and guarded(call.finish)(span, result):
            return
        span.end()


class _Handler(BaseSpanHandler):  # type: ignore[misc]
    """Keeps no state of its own, since the base class takes a lock for each of the many spans that are passed over."""

    def span_enter(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, parent_id: str | None = None, **_: Any
    ) -> None:
        _enter(id_, bound_args.arguments, instance, parent_id)

    def span_exit(self, id_: str, instance: object = None, result: object = None, **_: Any) -> None:
        if _written or id_ in _open:
            _leave(id_, instance, result)

    def span_drop(self, id_: str, instance: object = None, err: BaseException | None = None, **_: Any) -> None:
        _leave(id_, instance, error=err)

    def new_span(self, *_: Any, **__: Any) -> None:
        pass

    prepare_to_exit_span = prepare_to_drop_span = new_span


def _listen(instrumentation: ModuleType) -> Callable[[], None]:
    dispatcher, handler = instrumentation.get_dispatcher(), _Handler()
    dispatcher.add_span_handler(handler)

    def remove() -> None:
        dispatcher.span_handlers = [other for other in dispatcher.span_handlers if other is not handler]

    return remove


HOOKS = {"llama_index_instrumentation": _listen}
