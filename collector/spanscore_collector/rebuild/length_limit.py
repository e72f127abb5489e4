"""Finds the values that a sender's OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT cut, which it does without a trace.

JSON that ends early gives the limit away, and then any plain text of just that length was cut too.

So a limit is noticed only in a trace where it also cut JSON, and only if it is 64 or more. Tool requests after the cut
are lost unless the tools have spans.
"""

from collections.abc import Iterable

from msgspec import structs

from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.values import OWN_CUT_MARK, has_cut_mark, read
from spanscore_collector.records import Attributes, Span

_JSON_ENDS = "]}"
_JSON_STARTS = ('{"', '[{"')
_LEAST_LIMIT = 64  # anything shorter is more likely a streamed piece of JSON, and as long as some name by chance


def find_length_limit(steps: Iterable[Step]) -> int | None:
    for step in steps:
        attributes = step.attributes
        for name in step.layout.content_names:
            value = attributes[name]
            if type(value) is str and value[-1:] not in _JSON_ENDS and _is_at_limit(value, attributes):
                return len(value)
        for event in step.span.events:
            for value in event.attributes.values():
                is_unclosed = type(value) is str and value[-1:] not in _JSON_ENDS
                if is_unclosed and _is_at_limit(value, attributes, event.attributes):
                    return len(value)
    return None


def _is_at_limit(unclosed: str, *beside: Attributes) -> bool:
    return (
        unclosed.startswith(_JSON_STARTS)
        and len(unclosed) >= _LEAST_LIMIT
        and not has_cut_mark(unclosed)
        and all(len(value) <= len(unclosed) for one in beside for value in one.values() if isinstance(value, str))
        and read(unclosed)[1]
    )


def with_cuts_marked(span: Span, limit: int) -> Span:
    """JSON is left alone, as its readers see that it ends early."""

    def marked(attributes: Attributes) -> Attributes:
        return {
            name: value + OWN_CUT_MARK
            if isinstance(value, str) and len(value) == limit and value[0] not in '{["'
            else value
            for name, value in attributes.items()
        }

    events = tuple(structs.replace(event, attributes=marked(event.attributes)) for event in span.events)
    return structs.replace(span, attributes=marked(span.attributes), events=events)
