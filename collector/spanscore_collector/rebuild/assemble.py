"""Puts a case together from a trace's steps."""

from typing import Any

from spanscore import conventions
from spanscore_collector.case import Case, ToolDefinition
from spanscore_collector.dialects.step import Step
from spanscore_collector.prices import Prices
from spanscore_collector.rebuild.afterthoughts import answering_call
from spanscore_collector.rebuild.exchange import Text, find_answer, find_question
from spanscore_collector.rebuild.model_calls import Call, find_calls
from spanscore_collector.rebuild.passages import agents_instructions, find_passages
from spanscore_collector.rebuild.plain_text import question_in
from spanscore_collector.rebuild.retrievals import find_retrievals
from spanscore_collector.rebuild.tool_calls import find_tool_calls
from spanscore_collector.rebuild.tree import chronological, lineage

_MAX_QUERIES = 16
_PREVIOUS_RESPONSE = "gen_ai.request.previous_response.id"


def assemble(
    steps: list[Step],
    root: Step | None,
    prices: Prices,
    *,
    session_id: str | None,
    metadata: dict[str, Any],
    start_ns: int,
    end_ns: int,
) -> Case | None:
    """`steps` has parents before their children. None when the trace did no LLM work."""
    by_kind: dict[str, list[Step]] = {}
    for step in steps:
        by_kind.setdefault(step.kind, []).append(step)
    calls = find_calls(by_kind["llm"]) if "llm" in by_kind else []
    own_calls = [call for call in calls if not call.step.delegated] or calls
    if own_calls:
        final = answering_call(own_calls, has_steps="step" in by_kind) if len(own_calls) > 1 else own_calls[0]
        first, last = own_calls[0].step, final.step
    elif work := _work_without_models(steps):
        work = [step for step in work if step.kind == "agent"] or work  # not the steps before and after it
        final, first, last = None, min(work, key=chronological), max(work, key=lambda step: step.end)
    else:
        return None

    retrievals = find_retrievals(by_kind["retriever"], by_kind.get("step", ())) if "retriever" in by_kind else []
    queries = [found.query for found in retrievals[:_MAX_QUERIES] if found.query]
    if "embedding" in by_kind:
        queries += filter(None, map(_embedded_text, by_kind["embedding"][:_MAX_QUERIES]))
    mapped = [step for step in steps if _is_mapped(step)] if "step" in by_kind or "agent" in by_kind else []
    question = find_question(first, own_calls, queries, mapped)
    application = _application(root, last) if root and root.kind == "other" and "agent" in by_kind else root
    answer = find_answer(last, final, application, mapped)
    retrieved = [chunk.text for found in retrievals for chunk in found.chunks or () if chunk.text]
    instructions, history, prompts = find_passages(calls, question.text, retrieved)

    agents = by_kind.get("agent", [])
    instructions = instructions or agents_instructions(agents)

    definitions = _definitions(calls, agents)
    asked = silent = unheard = False
    for call in calls:
        for message in call.reply:
            asked = asked or bool(message.requests)
        if not call.reply and "reply" not in call.step.layout.at and not call.step.failed():
            unheard, silent = True, silent or not call.prompt
    if not calls:
        silent = unheard = question.text is None and answer.text is None
    tools = find_tool_calls(by_kind.get("tool", []), calls, definitions) if asked or "tool" in by_kind else []
    # Without content, that no tool was asked for and no document quoted proves nothing. Nor does the lack of a
    # retriever's span, in a trace with an embedding or with context in its prompt.
    unseen_retrieval = silent or question.from_template or "embedding" in by_kind

    trace_id = first.span.trace_id
    return Case(
        id=trace_id,
        input=question.text,
        output=answer.text,
        retrievals=tuple(retrievals) if retrievals or not unseen_retrieval else None,
        tools_called=tuple(tools) if tools or not unheard else None,
        model_calls=tuple([call.priced(prices) for call in calls]),
        instructions=instructions,
        history=history,
        prompts=prompts,
        tool_definitions=tuple(definitions.values()),
        error=(application.failure() or "the root span failed") if application and application.failed() else None,
        cut=_cut(steps, calls, question, answer),
        finished=root is not None,
        trace_id=trace_id,
        root_span_id=root.span.span_id if root else None,
        output_span_id=answer.span_id,
        session_id=session_id,
        start_ns=start_ns,
        duration_ms=(end_ns - start_ns) / 1e6,
        metadata=metadata,
    )


def _application(root: Step, last: Step) -> Step:
    """The span that says whether the application failed. A web framework turns its agent's exception into a reply."""
    agents = [step for step in lineage(last) if step.kind == "agent"]
    return agents[-1] if agents and agents[-1].failed() else root


def _is_mapped(step: Step) -> bool:
    """Whether the user named this span's input or output, which then counts wherever in the trace it is."""
    attributes = step.attributes
    declared = conventions.KIND not in attributes and (
        conventions.INPUT in attributes or conventions.OUTPUT in attributes
    )
    return declared and step.kind in ("step", "agent") and not step.delegated


def _work_without_models(steps: list[Step]) -> list[Step]:
    """Another library's plain steps are no LLM work, but a function that the user decorated or mapped is."""
    return [
        step
        for step in steps
        if step.kind in ("agent", "tool", "retriever")
        or conventions.KIND in step.attributes
        or (conventions.INPUT in step.attributes and conventions.OUTPUT in step.attributes)
    ]


def _embedded_text(step: Step) -> str | None:
    return step.label("query") or question_in(step.input())


def _definitions(calls: list[Call], agents: list[Step]) -> dict[str, ToolDefinition]:
    found: dict[str, ToolDefinition] = {}
    steps = [call.step for call in calls]
    for call in calls:
        steps += call.twins
    for step in steps + agents:
        for tool in step.definitions():
            if tool.name not in found or found[tool.name].parameters is None:
                found[tool.name] = tool
    return found


def _cut(steps: list[Step], calls: list[Call], question: Text, answer: Text) -> tuple[str, ...]:
    parts: tuple[str, ...] = ()
    for step in steps:
        # A stream may overflow its span with an event for each chunk, which loses nothing that a case needs.
        lost_messages = step.span.dropped_events and any(event.name.startswith("gen_ai.") for event in step.span.events)
        if (step.span.dropped_attributes or lost_messages) and step.kind != "other":
            parts = ("attributes",)
    if calls and _PREVIOUS_RESPONSE in calls[0].step.attributes:
        parts += ("history",)
    if question.cut:
        parts += ("input",)
    return (*parts, "output") if answer.cut else parts
