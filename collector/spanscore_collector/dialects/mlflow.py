"""MLflow Tracing, in which every attribute is JSON. Its GenAI mode is read as GenAI.

That mode drops retrieved documents.
"""

import re
from typing import ClassVar

from spanscore_collector.dialects.fields import Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.usage import Usage, counts_in, is_anthropics, read_usage
from spanscore_collector.dialects.values import as_dict, as_list

_KINDS: dict[str, Kind] = {
    "CHAT_MODEL": "llm",
    "LLM": "llm",
    "EMBEDDING": "embedding",
    "RETRIEVER": "retriever",
    "TOOL": "tool",
    "AGENT": "agent",
    "GUARDRAIL": "guardrail",
}
_LEAVES_CACHE_OUT = re.compile(r"2\.|3\.(\d|1[01])\.")  # the versions before 3.12


class MLflow(GenAI):
    dialect = "mlflow"
    marks: ClassVar[tuple[str, ...]] = ("mlflow.spanType",)
    keys: ClassVar[Keys] = {
        "input": ("mlflow.spanInputs",),
        "output": ("mlflow.spanOutputs",),
        "definitions": ("mlflow.chat.tools",),
        "model": ("mlflow.llm.model", "model"),
        "provider": ("mlflow.llm.provider",),
        "usage": ("mlflow.chat.tokenUsage",),
    }
    always_json = ("mlflow.", "model")
    capture_setting = "remove any span processor that clears inputs and outputs"
    __slots__ = ()

    def read_kind(self) -> Kind:
        return _KINDS.get(str(self.attributes["mlflow.spanType"]).strip('"'), "step")

    def usage(self) -> Usage:
        """For Anthropic's client, its input and its total both leave the cache out, or did."""
        usage = super().usage()
        if "claude" not in str(self.label("model")):
            return usage
        reply = as_dict(self.output())
        if is_anthropics(reply.get("usage")):
            return read_usage(reply["usage"])
        resource = self.span.resource.attributes
        is_mended = resource.get("telemetry.sdk.name") == "mlflow" and not _LEAVES_CACHE_OUT.match(
            str(resource.get("telemetry.sdk.version"))
        )
        is_clients = reply.get("role") == "assistant" and bool(as_list(reply.get("content")))
        return (
            counts_in(self.data("usage")).with_cache_added() if is_clients and usage.cached and not is_mended else usage
        )
