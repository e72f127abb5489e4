"""Google ADK: GenAI spans and logs, and in version 1 whole Gemini requests and responses in its own attributes."""

from typing import Any, ClassVar

from spanscore_collector.case import ToolDefinition
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.step import Field, Keys, Kind
from spanscore_collector.dialects.tools import read_definitions
from spanscore_collector.dialects.usage import Usage, read_usage
from spanscore_collector.dialects.values import as_dict


class GoogleADK(GenAI):
    dialect = "google-adk"
    marks: ClassVar[tuple[str, ...]] = ("gcp.vertex.agent.llm_request",)
    scopes = ("gcp.vertex.agent",)
    keys: ClassVar[Keys] = {
        "input": ("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.llm_request"),
        "output": ("gcp.vertex.agent.tool_response", "gcp.vertex.agent.llm_response"),
    }
    capture_setting = "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true and export logs to /v1/logs too"
    __slots__ = ()

    def read_kind(self) -> Kind:
        if self.span.name == "call_llm":
            return "llm"
        # After parallel calls, one more span sums them up.
        return "step" if self.tool_name().startswith("(merged") else super().read_kind()

    def data(self, field: Field) -> Any:
        value = super().data(field)
        return None if value == {} else value  # what ADK writes when content capture is off

    def usage(self) -> Usage:
        reported = as_dict(self.output()).get("usage_metadata")
        usage = super().usage()
        if reported and not usage.cache_read and (cached := read_usage(reported).cache_read):
            return Usage(usage.input, usage.output, cached, usage.cache_write)
        return usage

    def definitions(self) -> list[ToolDefinition]:
        return read_definitions(as_dict(as_dict(self.input()).get("config")).get("tools")) or super().definitions()
