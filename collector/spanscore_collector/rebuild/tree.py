"""Links a trace's steps into a tree, whatever is missing, circular or on another clock.

A cycle is broken at its earliest span. A span is moved to the middle of its parent if it is from another service and
starts before the parent, or is a server span and starts after the parent's end. The stored span keeps its times.
"""

from collections.abc import Iterator

from spanscore_collector.dialects.step import Step

_WORK = ("llm", "tool", "retriever")
SERVER_SPAN = 2


def chronological(step: Step) -> tuple[int, int, str]:
    return step.start, -step.end, step.span.span_id


def link(by_id: dict[str, Step]) -> list[Step]:
    """The steps with each parent before its children, siblings by time. The root, if there is one, comes first."""
    steps = sorted(by_id.values(), key=chronological)
    children: dict[Step, list[Step]] = {}
    roots, orphans = [], []
    for step in steps:
        parent_id = step.span.parent_span_id
        if not parent_id:
            roots.append(step)
        elif parent := by_id.get(parent_id):
            step.parent = parent
            children.setdefault(parent, []).append(step)
        else:
            orphans.append(step)
    ordered = _descend(roots + orphans, children)
    if len(ordered) < len(steps):
        _add_cycles(ordered, steps, children)
    return ordered


def _descend(tops: list[Step], children: dict[Step, list[Step]]) -> list[Step]:
    ordered = []
    pending = tops[::-1]
    while pending:
        step = pending.pop()
        ordered.append(step)
        step.agent = step.agent_name()
        if parent := step.parent:
            step.agent = step.agent or parent.agent
            if type(step) is type(parent):
                parent.adopt(step)
            step.guarded = parent.guarded or parent.kind == "guardrail"
            step.holder = parent if parent.kind in _WORK else parent.holder
            step.delegated = parent.delegated or parent.kind == "tool" or parent.kind == "retriever"
            if step.span.resource is not parent.span.resource or parent.start != parent.span.start_ns:
                _correct_clock(step, parent)
        if below := children.get(step):
            pending += below[::-1]
    return ordered


def _add_cycles(ordered: list[Step], steps: list[Step], children: dict[Step, list[Step]]) -> None:
    """Opens each circle of parents at its earliest step."""
    placed = set(ordered)
    for step in steps:
        if step in placed:
            continue
        path: dict[Step, int] = {}
        while step not in path and step.parent:
            path[step] = len(path)
            step = step.parent
        top = min(list(path)[path[step] :], key=chronological)
        if top.parent:
            children[top.parent].remove(top)
        top.parent = None
        reached = _descend([top], children)
        placed.update(reached)
        ordered += reached


def _correct_clock(step: Step, parent: Step) -> None:
    """Moves a step that another process timed back inside the span that called it."""
    if step.span.resource.attributes == parent.span.resource.attributes:
        shift = parent.start - parent.span.start_ns
    elif step.start < parent.start or (step.span.span_kind == SERVER_SPAN and step.start > parent.end):
        spare = (parent.end - parent.start) - (step.end - step.start)
        shift = parent.start + max(spare, 0) // 2 - step.start
    else:
        return
    step.start += shift
    step.end += shift


def lineage(step: Step | None) -> Iterator[Step]:
    """The step, then its ancestors."""
    while step is not None:
        yield step
        step = step.parent
