"""The kinds of step, and the facts that a dialect can find in a span."""

from typing import Literal

Kind = Literal["agent", "llm", "embedding", "tool", "retriever", "handoff", "guardrail", "step", "other"]
Field = Literal[
    "input", "output", "prompt", "reply", "system", "definitions", "documents", "query", "tool_name", "call_id",
    "model", "provider", "address", "settings", "response_id", "first_chunk", "finish_reasons",
    "usage", "input_tokens", "output_tokens", "cache_read", "cache_write", "cache_write_1h", "reasoning_tokens",
    "total_tokens", "type",
]  # fmt: skip
Keys = dict[Field, tuple[str, ...]]
