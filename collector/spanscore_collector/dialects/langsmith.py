"""LangSmith's OpenTelemetry export. Its `gen_ai.operation.name` calls templates chats, so only its own kind counts."""

from typing import Any, ClassVar

from spanscore_collector.dialects.fields import Keys, Kind
from spanscore_collector.dialects.genai import GenAI

_KINDS: dict[str, Kind] = {"llm": "llm", "embedding": "embedding", "retriever": "retriever", "tool": "tool"}


class LangSmith(GenAI):
    dialect = "langsmith"
    marks: ClassVar[tuple[str, ...]] = ("langsmith.span.kind",)
    keys: ClassVar[Keys] = {
        "input": ("gen_ai.prompt",),
        "output": ("gen_ai.completion",),
        "usage": ("langsmith.metadata.usage_metadata",),
    }
    metadata_prefixes = ("langsmith.metadata.",)
    capture_setting = "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS"
    __slots__ = ()

    def read_kind(self) -> Kind:
        return _KINDS.get(str(self.attributes["langsmith.span.kind"]).lower(), "step")

    def input(self) -> Any:
        data = super().input()
        return None if data == {} and self.output() is None else data  # hidden inputs and outputs are both {}

    def output(self) -> Any:
        data = super().output()
        if isinstance(data, dict) and data.keys() <= {"output"}:  # a result that is no dict is wrapped in one
            return data.get("output")
        return data
