"""Finds another instrumentor's span of the model call that is about to be made, when that span is not current.

Some never make it current, and others have left it by the time that a lazy stream sends its request. With no span
around the two, one call would be two traces.
"""

from contextvars import ContextVar

from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span
from opentelemetry.trace import get_current_span, set_span_in_context

_MOST = 8
_roots: ContextVar[tuple[list[Span], ...]] = ContextVar("spanscore-unentered", default=())
"""Each in a list, which a task that has a copy of the context can empty."""


def note_root(span: Span) -> None:
    still_open = [held for held in _roots.get()[-_MOST:] if held and held[0].end_time is None]
    _roots.set((*still_open, [span]))


def claim_parent() -> Context | None:
    """Each such span is given once, the oldest first. One that is current is used up too."""
    if not (roots := _roots.get()):
        return None
    current = get_current_span().get_span_context()
    for held in roots:
        for span in held[:1]:
            if current.is_valid:
                if span.context.trace_id == current.trace_id:
                    held.clear()
            elif span.end_time is None and _is_about_models(span):
                held.clear()
                return set_span_in_context(span)
    return None


def _is_about_models(span: Span) -> bool:
    """OpenInference may write a span's attributes only at its end."""
    scope = span.instrumentation_scope
    return bool(scope and scope.name.startswith("openinference.")) or any(
        name.startswith(("gen_ai.", "llm.")) for name in span.attributes or ()
    )
