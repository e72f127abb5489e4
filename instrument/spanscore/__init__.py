"""Trace an LLM application with OpenTelemetry. Importing this changes nothing; `init()` starts the tracing."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanscore.errors import SpanscoreError
    from spanscore.lifecycle import flush, init, shutdown, stats
    from spanscore.recording import record
    from spanscore.tracing.annotations import annotate, feedback, session, trace_id, trace_reference
    from spanscore.tracing.blocks import span
    from spanscore.tracing.decorators import agent, guardrail, llm, retriever, step, tool

__all__ = [
    "SpanscoreError",
    "agent",
    "annotate",
    "feedback",
    "flush",
    "guardrail",
    "init",
    "llm",
    "record",
    "retriever",
    "session",
    "shutdown",
    "span",
    "stats",
    "step",
    "tool",
    "trace_id",
    "trace_reference",
]
_HOMES = ("errors", "tracing.decorators", "tracing.annotations", "tracing.blocks", "lifecycle", "recording")

if not TYPE_CHECKING:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name):
        """Loads the SDK on first use, so that the command line can import `spanscore.errors` without it."""
        if name in __all__:
            for module in _HOMES:
                if value := getattr(import_module(f"spanscore.{module}"), name, None):
                    globals()[name] = value
                    return value
        raise AttributeError(f"module 'spanscore' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
