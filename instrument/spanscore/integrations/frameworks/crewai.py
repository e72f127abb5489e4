"""CrewAI: crews, flows, agents, tools, knowledge and guardrails.

Its event bus calls listeners later and on other threads, where no span could be made current, so its public methods are
wrapped instead.

A crew's question is its input with a name such as `question`, or its only input that is a sentence, or its first task.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.context import create_key, get_value, set_value

from spanscore import conventions
from spanscore.integrations.apis import parts
from spanscore.integrations.operations import (
    Operation,
    Running,
    record_answer,
    record_documents,
    record_input,
    record_result,
    start_retrieval,
    start_run,
    start_step,
    start_tool,
)
from spanscore.tracing.kinds import QUESTION_NAMES
from spanscore.tracing.spans import Span

_WORDS_IN_A_REQUEST = 4
_UNASKED = create_key("spanscore-crew")
"""The span and the inputs of a crew whose question is yet to be found."""


def _question(inputs: Mapping[str, Any]) -> str | None:
    """An input with a telling name, or the only one that is a sentence. A bare topic or id is no question."""
    texts = {name: value for name, value in inputs.items() if isinstance(value, str)}
    sentences = [
        text for text in texts.values() if len(text.split(maxsplit=_WORDS_IN_A_REQUEST)) >= _WORDS_IN_A_REQUEST
    ]
    named = next((texts[name] for name in QUESTION_NAMES if name in texts), None)
    return named or (sentences[0] if len(sentences) == 1 else None)


def _begin_crew(crew: Any, inputs: Mapping[str, Any] | None = None, *_: object, **__: object) -> Span | None:
    """A crew that streams calls itself again, in a thread, once the app starts to read."""
    if getattr(crew, "stream", False):
        return None
    question = _question(inputs or {})
    span = start_run(crew.name or "crew", {"question": question, "inputs": inputs} if question else {})
    if span and not question:
        span.context = set_value(_UNASKED, [span, inputs], span.context)
    return span


def _begin_flow(flow: Any, inputs: Mapping[str, Any] | None = None, *_: object, **__: object) -> Span | None:
    """CrewAI's own executor and memory are flows too."""
    if type(flow).__module__.startswith("crewai.") or getattr(flow, "stream", False):
        return None
    return start_run(type(flow).__name__, inputs or {})


def _begin_task(agent: Any, task: Any = None, *_: object, **__: object) -> Span | None:
    """A crew that was given no question was asked its first task, whose blanks are filled in by now."""
    if isinstance(unasked := get_value(_UNASKED), list) and unasked:
        crew_span, inputs = unasked
        unasked.clear()
        record_input(crew_span, {"question": task.description, "inputs": inputs})
    return start_run(agent.role, {"task": task.description})


def _begin_agent(agent: Any, messages: object = None, *_: object, **__: object) -> Span | None:
    return start_run(agent.role, {"input": messages})


def _begin_agent_sync(agent: Any, *args: object, **kwargs: object) -> Span | None:
    """Inside an event loop, `kickoff` only returns the coroutine of `kickoff_async`."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _begin_agent(agent, *args, **kwargs)
    return None


def _finish_run(current: Running, output: Any) -> None:
    record_answer(current.span, getattr(output, "pydantic", None) or getattr(output, "raw", output))


def _begin_tool(tool: Any, /, *args: object, **kwargs: object) -> Span | None:
    return start_tool(tool.name, {"args": args, "kwargs": kwargs} if args else kwargs)


def _begin_structured_tool(tool: Any, input: object = None, *_: object, **__: object) -> Span | None:
    given = parts.decoded(input)
    return start_tool(tool.name, given if isinstance(given, Mapping) else {"input": given})


def _begin_search(
    knowledge: Any, query: Any = (), results_limit: object = None, *_: object, **__: object
) -> Span | None:
    return start_retrieval("knowledge", query="\n".join(query), top_k=results_limit)


def _begin_guardrail(_: None, output: object = None, guardrail: Any = None, *__: object, **___: object) -> Span | None:
    return start_step("guardrail", getattr(guardrail, "__name__", type(guardrail).__name__))


def _finish_guardrail(current: Running, result: Any) -> None:
    current.span.set(conventions.TRIGGERED, not result.success)
    if not result.success:
        current.span.set_json(conventions.OUTPUT, result.error)


def _both(sync_name: str, async_name: str, begin: Callable[..., Span | None], finish: Any) -> dict[str, Any]:
    operation = Operation(begin, finish)
    return {sync_name: operation.call, async_name: operation.call_async}


_GUARDRAIL = {"process_guardrail": Operation(_begin_guardrail, _finish_guardrail).call}
_FLOW = {"Flow.kickoff_async": Operation(_begin_flow, _finish_run).call_async}
WRAPPERS = {
    "crewai.crew": _both("Crew.kickoff", "Crew.akickoff", _begin_crew, _finish_run),
    "crewai.flow.flow": _FLOW,
    "crewai.flow.runtime": _FLOW,  # where newer releases define it
    "crewai.agent.core": {
        **_both("Agent.execute_task", "Agent.aexecute_task", _begin_task, _finish_run),
        "Agent.kickoff": Operation(_begin_agent_sync, _finish_run).call,
        "Agent.kickoff_async": Operation(_begin_agent, _finish_run).call_async,
        **_GUARDRAIL,
    },
    "crewai.task": _GUARDRAIL,
    "crewai.tools.base_tool": {
        **_both("BaseTool.run", "BaseTool.arun", _begin_tool, record_result),
        **_both("Tool.run", "Tool.arun", _begin_tool, record_result),
    },
    "crewai.tools.structured_tool": _both(
        "CrewStructuredTool.invoke", "CrewStructuredTool.ainvoke", _begin_structured_tool, record_result
    ),
    "crewai.knowledge.knowledge": _both("Knowledge.query", "Knowledge.aquery", _begin_search, record_documents),
}
