"""Hand-offs and guardrails: steps that steer a run, and are neither its tools nor its answer."""

from bisect import bisect_right

from spanscore_collector.case import Guardrail, Handoff, ToolCall
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.values import as_dict, as_name
from spanscore_collector.rebuild.duplicate_spans import scope_of
from spanscore_collector.rebuild.model_calls import Call
from spanscore_collector.rebuild.tree import chronological

# The tools by which Google ADK, Strands and LlamaIndex hand over, with the argument that names the next agent.
_HANDOFF_TOOLS = {"transfer_to_agent": "agent_name", "handoff_to_agent": "agent_name", "handoff": "to_agent"}
_TRANSFER = "transfer_to_"


def find_guardrails(steps: list[Step]) -> tuple[Guardrail, ...]:
    """In order of start. Of nested guardrails, as two instrumentors make of one, the outermost counts."""
    outermost = sorted((step for step in steps if not step.guarded), key=chronological)
    verdicts = {step.parent: step.triggered() for step in steps if step.guarded}
    verdicts |= {step: verdict for step in outermost if (verdict := step.triggered()) is not None}
    return tuple(
        Guardrail(step.guardrail_name(), verdicts.get(step), step.span.span_id, step.agent, step.start, step.end)
        for step in outermost
    )


def split_handoffs(
    steps: list[Step], tools: list[ToolCall], tool_steps: list[Step], calls: list[Call]
) -> tuple[tuple[Handoff, ...], list[ToolCall]]:
    """The hand-offs in order, and the calls that remain tools. A model asks for a hand-off as it does for a tool."""
    if not steps and not any(map(_target_of, tools)):
        return (), tools
    spans = _without_repeats(steps)
    handoffs = [Handoff(step.handoff_source(), step.handoff_target(), step.span.span_id, step.start) for step in spans]
    asked_for = _requests_of(spans, tools, calls)
    remaining = []
    step_of = {step.span.span_id: step for step in tool_steps}
    for tool in tools:
        if id(tool) in asked_for:
            continue
        if (target := _target_of(tool)) is None:
            remaining.append(tool)
            continue
        if step := step_of.get(tool.span_id or ""):
            step.kind = "handoff"
        asked_at = tool.start_ns or (None if tool.batch is None else calls[tool.batch].end)
        handoffs.append(Handoff(tool.agent, target, tool.span_id, asked_at))
    return tuple(sorted(handoffs, key=lambda handoff: handoff.start_ns or 0)), remaining


def _target_of(tool: ToolCall) -> str | None:
    """The next agent, if the call is a framework's own hand-off. An application's `transfer_to_human` is a tool."""
    if tool.error:
        return None
    if tool.name in _HANDOFF_TOOLS:
        return as_name(as_dict(tool.arguments).get(_HANDOFF_TOOLS[tool.name]))
    if tool.name.startswith(_TRANSFER) and as_dict(tool.result).keys() == {"assistant"}:  # OpenAI Agents
        return as_name(tool.result["assistant"])
    return None


def _without_repeats(steps: list[Step]) -> list[Step]:
    kept: list[Step] = []
    for step in sorted(steps, key=chronological):
        if kept and kept[-1].end >= step.start and scope_of(kept[-1]) != scope_of(step):
            step.kind = "step"
        else:
            kept.append(step)
    return kept


def _requests_of(spans: list[Step], tools: list[ToolCall], calls: list[Call]) -> set[int]:
    """The ids of the calls, known only from messages, that these spans carried out."""
    spanless: dict[int, list[ToolCall]] = {}
    for tool in tools if spans else ():
        if tool.start_ns is None and tool.batch is not None:
            spanless.setdefault(tool.batch, []).append(tool)
    batches = sorted(spanless)
    starts = [calls[batch].step.start for batch in batches]
    asking = [call.step.start for call in calls if call.requests] if batches else []
    found: set[int] = set()
    for step in spans:
        at = bisect_right(starts, step.start) - 1
        if at < 0:
            continue
        requests = spanless[batches[at]]
        named = [tool for tool in requests if tool.name.startswith(_TRANSFER)]
        # Under a name of the application's own, it can only be a request of the reply just before.
        is_latest = asking[bisect_right(asking, step.start) - 1] == starts[at]
        is_unanswered = requests[-1].result is None or "assistant" in as_dict(requests[-1].result)
        found.update(map(id, named or (requests[-1:] if is_latest and is_unanswered else ())))
    return found
