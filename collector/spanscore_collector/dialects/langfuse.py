"""The Langfuse SDK: its decorator, OpenAI wrapper and LangChain handler."""

from datetime import datetime
from typing import ClassVar

from spanscore_collector.case import ToolDefinition
from spanscore_collector.dialects.fields import Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.tools import read_definitions
from spanscore_collector.dialects.usage import Usage, usage_of
from spanscore_collector.dialects.values import as_count, as_dict, as_list, as_name

_KINDS: dict[str, Kind] = {
    "generation": "llm",
    "embedding": "embedding",
    "retriever": "retriever",
    "tool": "tool",
    "agent": "agent",
    "guardrail": "guardrail",
}


class Langfuse(GenAI):
    dialect = "langfuse"
    marks: ClassVar[tuple[str, ...]] = ("langfuse.observation.type",)
    keys: ClassVar[Keys] = {
        "input": ("langfuse.observation.input", "langfuse.trace.input"),
        "output": ("langfuse.observation.output", "langfuse.trace.output"),
        "model": ("langfuse.observation.model.name",),
        "settings": ("langfuse.observation.model.parameters",),
        "usage": ("langfuse.observation.usage_details",),
        "call_id": ("langfuse.observation.metadata.tool_call_id",),
    }
    always_json = ("langfuse.observation.metadata.",)
    metadata_prefixes = ("langfuse.trace.metadata.",)
    capture_setting = (
        "leave capture_input and capture_output on, and unset LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED"
    )
    __slots__ = ()

    def read_kind(self) -> Kind:
        return _KINDS.get(str(self.attributes["langfuse.observation.type"]).lower(), "step")

    def usage(self) -> Usage:
        details = as_dict(self.data("usage"))
        if "input" not in details and "output" not in details:
            return super().usage()

        # In Langfuse's own form every token is under exactly one key: input, input_cache_read, output_reasoning...
        def total(*words: str) -> int:
            return sum(as_count(count) or 0 for key, count in details.items() if all(word in key for word in words))

        written = total("cache", "creation") + total("cache", "write")
        read = total("input", "cache") - total("input", "cache", "creation") - total("input", "cache", "write")
        return usage_of(total("input"), total("output"), read, written)

    def definitions(self) -> tuple[ToolDefinition, ...]:
        request = self.input()
        appended = [entry.get("content") for entry in map(as_dict, as_list(request)) if entry.get("role") == "tool"]
        return read_definitions(as_dict(request).get("tools") or [tool for tool in appended if isinstance(tool, dict)])

    def first_chunk_ms(self) -> float | None:
        if not (moment := as_name(self.attributes.get("langfuse.observation.completion_start_time"))):
            return None
        try:
            elapsed = datetime.fromisoformat(moment.strip('"')).timestamp() * 1000 - self.span.start_ns / 1e6
        except (ValueError, OverflowError):
            return None
        return round(elapsed, 3) if 0 <= elapsed <= (self.end - self.start) / 1e6 else None

    def reports_error(self) -> bool:
        return super().reports_error() or self.attributes.get("langfuse.observation.level") == "ERROR"

    def failure(self) -> str | None:
        return super().failure() or as_name(self.attributes.get("langfuse.observation.status_message"))
