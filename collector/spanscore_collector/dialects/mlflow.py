"""MLflow Tracing, in which every attribute is JSON. Its GenAI mode is read as GenAI."""

from typing import ClassVar

from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.step import Keys, Kind

_KINDS: dict[str, Kind] = {
    "CHAT_MODEL": "llm",
    "LLM": "llm",
    "EMBEDDING": "embedding",
    "RETRIEVER": "retriever",
    "TOOL": "tool",
    "AGENT": "agent",
    "GUARDRAIL": "guardrail",
}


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
