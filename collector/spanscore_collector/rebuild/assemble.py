"""Puts a case together from a trace's steps.

A case is `cut` by our own marks, marks such as "...[truncated]", JSON that ends early and attributes that the sender
dropped. So it is by messages held elsewhere: by the provider (previous_response_id) or in the user's storage (*_ref),
which is never read. Work inside a guardrail counts in tokens and cost only. Of the spans of one call, one has the kind
llm, tool or retriever, and the others are steps.
"""

from collections import defaultdict
from operator import attrgetter
from typing import Any

from spanscore import conventions
from spanscore_collector.case import Case, Guardrail, Handoff, Retrieval, ToolDefinition
from spanscore_collector.dialects.fields import Kind
from spanscore_collector.dialects.own import Own
from spanscore_collector.dialects.step import Step
from spanscore_collector.prices import Prices
from spanscore_collector.rebuild.answering_call import answering_call
from spanscore_collector.rebuild.control import find_guardrails, split_handoffs
from spanscore_collector.rebuild.drafts import find_drafts, find_writer
from spanscore_collector.rebuild.exchange import Text, find_answer, find_question
from spanscore_collector.rebuild.model_calls import Call, find_calls
from spanscore_collector.rebuild.passages import agents_instructions, find_passages
from spanscore_collector.rebuild.plain_text import question_in
from spanscore_collector.rebuild.retrievals import attached_documents, find_retrievals
from spanscore_collector.rebuild.serving import before_reply, client_left, was_cancelled
from spanscore_collector.rebuild.tool_calls import find_tool_calls
from spanscore_collector.rebuild.tree import chronological, lineage
from spanscore_collector.rebuild.untraced import asked_for_unseen_tools, hides_its_work, why_untraced

_MAX_QUERIES = 16
_role = attrgetter("role")


def assemble(
    steps: list[Step],
    root: Step | None,
    prices: Prices,
    *,
    session_id: str | None,
    user_id: str | None,
    metadata: dict[str, Any],
    start_ns: int,
    end_ns: int,
) -> Case | None:
    """`steps` has parents before their children. None when the trace did no LLM work."""
    by_kind: defaultdict[Kind, list[Step]] = defaultdict(list)
    for step in steps:
        by_kind[step.kind].append(step)
    agents, plain_steps, embeddings = by_kind["agent"], by_kind["step"], by_kind["embedding"]
    calls = find_calls(by_kind["llm"])
    guardrails = find_guardrails(by_kind["guardrail"]) if "guardrail" in by_kind else ()
    is_refused = bool(guardrails) and any(guardrail.triggered for guardrail in guardrails)
    working = _outside_guardrails(by_kind, calls, is_refused=is_refused) if guardrails else calls
    replying, replied_at = before_reply(working, steps[0])
    own_calls = [call for call in replying if not call.step.delegated] or replying
    if own_calls:
        final = answering_call(own_calls, has_steps=bool(plain_steps))
        first, last = own_calls[0].step, final.step
    elif work := _work_without_models(steps):
        final, first, last = None, min(work, key=chronological), max(work, key=lambda step: step.end)
    else:
        return None

    retrievals = find_retrievals(by_kind["retriever"], plain_steps) if "retriever" in by_kind else []
    retrievals = retrievals or attached_documents(agents + by_kind["llm"])
    mapped = [step for step in steps if _is_mapped(step)] if plain_steps or agents else []
    queries = _queries(retrievals, embeddings) if retrievals or embeddings else []
    question = find_question(first, own_calls, queries, mapped)
    is_abandoned = client_left(steps, last)
    outer = _last_root(steps) if root and root.kind != "agent" and root.end <= last.start else root
    application = None if is_abandoned else _application(outer, last) if outer and agents else outer
    if is_refused and application is not outer:
        application = outer  # the agent that a guardrail stopped has not failed
    answer = find_answer(last, final, application, mapped)
    if is_refused and _was_withheld(answer, final, guardrails):
        answer = Text()
    if is_abandoned and not answer.cut:  # only a stream that was under way is known to have reached the user
        answer = Text()
    instructions, history, prompts = find_passages(replying, question.text, retrievals)
    definitions = _definitions(working, agents)
    has_tools = "tool" in by_kind or any(map(_involves_tools, working))
    tools, results = find_tool_calls(by_kind["tool"], working, definitions, answer.text) if has_tools else ([], ())
    handoffs: tuple[Handoff, ...] = ()
    if tools or "handoff" in by_kind:
        handoffs, tools = split_handoffs(by_kind["handoff"], tools, by_kind["tool"], working)

    # Without content, that no tool was asked for and no document quoted proves nothing. Nor does the lack of a
    # retriever's span, in a trace with an embedding or with context in its prompt.
    no_content = not calls and question.text is None and answer.text is None
    lost_reply = False
    for call in working:
        if call.answer is None or call.step.cut_output:
            no_content |= _is_silent(call)
            lost_reply |= _lost_reply(call, final)
    untraced_tools = not tools and not handoffs and (bool(results) or any(map(asked_for_unseen_tools, working)))
    is_opaque = not calls and not retrievals and hides_its_work(steps[0])
    unseen_tools = not tools and (no_content or lost_reply or untraced_tools or is_opaque)
    unseen_retrieval = not retrievals and (no_content or is_opaque or question.from_template or bool(embeddings))

    trace_id = first.span.trace_id
    return Case(
        id=trace_id,
        input=question.text,
        output=answer.text,
        reasoning=final.reasoning if final else None,
        retrievals=None if unseen_retrieval else tuple(retrievals),
        tools_called=None if unseen_tools else tuple(tools),
        model_calls=tuple([call.priced(prices, is_excused=is_abandoned and was_cancelled(call)) for call in calls]),
        handoffs=handoffs,
        guardrails=guardrails,
        instructions=instructions or agents_instructions(agents),
        history=history,
        prompts=prompts,
        tool_results=results,
        drafts=find_drafts(replying, final, answer),
        tool_definitions=tuple(definitions.values()),
        error=(application.failure() or "the root span failed") if application and application.failed() else None,
        cut=_cut(steps, calls, question, answer),
        untraced=why_untraced(
            steps[0],
            own_calls,
            has_evidence=bool(tools or results or retrievals),
            lost_tools=untraced_tools and not results,
        ),
        finished=root is not None,
        trace_id=trace_id,
        root_span_id=root.span.span_id if root else None,
        output_span_id=answer.span_id,
        writer_span_id=find_writer(final, answer),
        session_id=session_id,
        user_id=user_id,
        start_ns=start_ns,
        duration_ms=((replied_at or end_ns) - start_ns) / 1e6,
        metadata=metadata,
    )


def _involves_tools(call: Call) -> bool:
    return bool(call.requests) or "tool" in map(_role, call.prompt[-2:])


def _outside_guardrails(by_kind: dict[Kind, list[Step]], calls: list[Call], *, is_refused: bool) -> list[Call]:
    """Leaves the guardrails' own work out of `by_kind`, and returns the other model calls."""
    working = [call for call in calls if not call.step.guarded]
    if calls and not working and not is_refused and not any(isinstance(step, Own) for step in by_kind["guardrail"]):
        for call in calls:  # some libraries make the application's call inside their guard
            call.step.guarded = False
        return calls
    for kind in ("agent", "tool", "retriever"):
        by_kind[kind][:] = [step for step in by_kind[kind] if not step.guarded]
    return working


def _was_withheld(answer: Text, final: Call | None, guardrails: tuple[Guardrail, ...]) -> bool:
    """Whether the answer is only a model's reply, and one that a guardrail stopped on its way to the user."""
    if final is None or answer.span_id != final.step.span.span_id:
        return False
    return any(guardrail.triggered and (guardrail.end_ns or 0) >= final.step.start for guardrail in guardrails)


def _last_root(steps: list[Step]) -> Step:
    """Each call of a tool loop with no span around it is a root. A tool that failed does not end the loop."""
    roots = [step for step in steps if not step.span.parent_span_id]
    return next((step for step in reversed(roots) if step.kind != "tool"), roots[0])


def _application(root: Step, last: Step) -> Step:
    """The span that says whether the application failed: the root, or an agent whose failure it does not record.

    A web framework turns its agent's exception into a reply, and OpenAI Agents never marks its outermost span.
    """
    around = list(lineage(last))
    failed = [index for index, step in enumerate(around) if step.kind == "agent" and step.failed()]
    if not failed or root.failed():
        return root
    recovered = any(step.output() is not None for step in around[failed[-1] + 1 :])
    return root if recovered else around[failed[-1]]


def _is_mapped(step: Step) -> bool:
    """Whether the user named this span's input or output, which then counts wherever in the trace it is."""
    attributes = step.attributes
    declared = conventions.KIND not in attributes and (
        conventions.INPUT in attributes or conventions.OUTPUT in attributes
    )
    return declared and step.kind in ("step", "agent") and not step.delegated


def _work_without_models(steps: list[Step]) -> list[Step]:
    """Another library's plain steps are no LLM work, but a function that the user decorated or mapped is."""
    agents = [step for step in steps if step.kind == "agent" and not step.guarded]  # not the steps around them
    return agents or [
        step
        for step in steps
        if step.kind in ("tool", "retriever", "guardrail")
        or conventions.KIND in step.attributes
        or (conventions.INPUT in step.attributes and conventions.OUTPUT in step.attributes)
    ]


def _queries(retrievals: list[Retrieval], embeddings: list[Step]) -> list[str]:
    """What was searched for, which may be the question without its template."""
    queries = [found.query for found in retrievals[:_MAX_QUERIES]]
    for step in embeddings[:_MAX_QUERIES]:
        queries.append(step.label("query") or question_in(step.input()))
    return list(filter(None, queries))


def _is_silent(call: Call) -> bool:
    """With capture off, some producers still write the messages' roles, or the names of the tools."""
    return not (call.prompt or call.answer or call.step.failed())


def _lost_reply(call: Call, final: Call | None) -> bool:
    """Whether the model may have asked for a tool in a reply, or the end of one, that was not recorded."""
    step = call.step
    if step.cut_output and call is not final and conventions.CUT not in step.attributes:
        return True
    return not call.reply and "reply" not in step.layout.at and not step.failed()


def _definitions(calls: list[Call], agents: list[Step]) -> dict[str, ToolDefinition]:
    found: dict[str, ToolDefinition] = {}
    steps: list[Step] = []
    for call in calls:
        steps += (call.step, *call.duplicates)
    for step in steps + agents:
        for tool in step.definitions():
            if tool.name not in found or found[tool.name].parameters is None:
                found[tool.name] = tool
    return found


def _cut(steps: list[Step], calls: list[Call], question: Text, answer: Text) -> tuple[str, ...]:
    parts = set()
    for step in steps:
        # A stream may overflow its span with an event for each chunk, which loses nothing that a case needs.
        lost_messages = step.span.dropped_events and any(event.name.startswith("gen_ai.") for event in step.span.events)
        if (step.span.dropped_attributes or lost_messages) and step.kind != "other":
            parts.add("attributes")
        if step.layout.has_outside_content and step.kind == "llm":
            parts.add("references")
    if calls and calls[0].step.continues_stored_history():
        parts.add("history")
    if question.cut:
        parts.add("input")
    if answer.cut:
        parts.add("output")
    return tuple(sorted(parts)) if parts else ()
