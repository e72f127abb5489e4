"""Signs that a model had evidence which the trace lacks. A claim that is not found then proves nothing."""

import re
from functools import lru_cache
from operator import attrgetter

from spanscore import conventions
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.values import as_list
from spanscore_collector.rebuild.model_calls import Call

_SEARCHES_BY_ITSELF = re.compile(r"(^|/)(sonar|compound)\b|-search-(preview|api)|deep-research|:online$")
_REACT_REQUEST = re.compile(r"^Action: .*\n+Action Input:", re.M)

_has_media = attrgetter("has_media")


@lru_cache(maxsize=256)
def _searches_by_itself(model: str) -> bool:
    return _SEARCHES_BY_ITSELF.search(model) is not None


def asked_for_unseen_tools(call: Call) -> bool:
    """Whether the model asked for a tool in a way that names no call."""
    if call.requests:
        return False
    if call.answer is None:
        return call.step.stopped_for_tools()
    return call.step.stopped_for_tools() or (
        "Action Input:" in call.answer and bool(_REACT_REQUEST.search(call.answer))
    )


def hides_its_work(top: Step) -> bool:
    """For a trace with no model call: whether that shows only that the application's inner work was not traced."""
    return top.span.scope.name != conventions.SCOPE or bool(top.span.resource.attributes.get(conventions.UNTRACED))


def why_untraced(top: Step, calls: list[Call], *, has_evidence: bool, lost_tools: bool) -> str | None:
    """`calls` are the application's own. `has_evidence` if a tool or a retriever was traced."""
    if not calls:
        if libraries := as_list(top.span.resource.attributes.get(conventions.UNTRACED)):
            return f"no model call was traced, and calls through {', '.join(map(str, libraries))} are not"
        return None if has_evidence else "no model call, tool or retrieval was traced"
    if lost_tools:
        return "the model asked for a tool that was not traced"
    if not (has_evidence or calls[0].prompt or any(call.prompt for call in calls)):
        return "what the model was given was not recorded"
    last = calls[-1]
    if last.model and _searches_by_itself(last.model):
        return f"{last.model} searches by itself, and what it read is not in the trace"
    if any(map(_has_media, calls[0].prompt)) or any(map(_has_media, last.prompt)):
        return "the model was given an image, a recording or a file, which is not read"
    return None
