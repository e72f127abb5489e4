"""Exceptions by which frameworks steer a run. Other libraries' tracers record them as errors, which they are not."""

import re
from typing import Any

from spanscore_collector.dialects.reprs import read_repr
from spanscore_collector.dialects.values import as_dict, as_list

_PAUSES = (
    "GraphInterrupt", "NodeInterrupt",  # LangGraph
    "ApprovalRequired", "CallDeferred",  # Pydantic AI
    "WaitingForEvent",  # LlamaIndex
    "InterruptException",  # Strands
    "HumanFeedbackPending",  # CrewAI
    "ToolInterruptError",  # Genkit
)  # fmt: skip
_HANDOVERS = ("ParentCommand", "GraphBubbleUp")  # LangGraph, for a Command to the graph above
_SIGNAL = re.compile(rf"(?:<class ')?(?:\w+\.)*(?:(?P<pause>{'|'.join(_PAUSES)})|{'|'.join(_HANDOVERS)})\b")
_INTERRUPTS = re.compile(r"[(\[]Interrupt\(value=.*\),?[)\]]")


def is_signal(error: str) -> bool:
    """`error` starts with the exception's class."""
    return _SIGNAL.match(error) is not None or _INTERRUPTS.match(error) is not None


def asked_in(error: str) -> list[Any] | None:
    """What a pause asks of a person, as far as that can be read; None if the error is no pause."""
    signal = _SIGNAL.match(error)
    if not (signal["pause"] if signal else _INTERRUPTS.match(error)):
        return None
    interrupts = _INTERRUPTS.search(error.partition("Traceback (most")[0])
    text = interrupts[0] if interrupts else ""
    # The pattern also takes the exception's own closing bracket, if it is there.
    return [as_dict(one).get("value") for one in as_list(read_repr(text) or read_repr(text[:-1]))]
