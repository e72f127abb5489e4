"""What travels in the OpenTelemetry context beside the current span."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

import opentelemetry.context
from opentelemetry.context import Context, attach, create_key, get_current

ATTRIBUTES = create_key("spanscore-attributes")
"""Attributes for every span that starts in the context: the session, the user and metadata."""
RECORDING = create_key("spanscore-recording")
"""The `Recording` that gathers the traces which start in the context."""
REQUEST = create_key("spanscore-request")
"""The span of a web request, which waits to hear of a span inside it."""
SAME_DECISION = create_key("spanscore-same-decision")
"""The remote parent is this application's own span, so the trace has been sampled already."""
SUPPRESSED: str = getattr(opentelemetry.context, "_SUPPRESS_INSTRUMENTATION_KEY", "suppress_instrumentation")
"""The key under which instrumentors tell each other to record nothing."""

_block_numbers = count()


def attributes_in(context: Context) -> Mapping[str, Any]:
    attributes: Any = context.get(ATTRIBUTES, {})
    return attributes  # type: ignore[no-any-return]


@contextmanager
def entered(context: Context) -> Iterator[None]:
    """Makes a context current. Unlike `detach`, this may end in another task or thread, as a generator's block can."""
    previous = get_current()
    mark = f"spanscore-block-{next(_block_numbers)}"
    attach(Context({**context, mark: True}))
    try:
        yield
    finally:
        if mark in get_current():  # else this is someone else's context, which must stay as it is
            attach(previous)
