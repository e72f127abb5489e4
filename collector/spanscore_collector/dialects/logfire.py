"""Logfire: GenAI spans, of which a stream makes two."""

from typing import ClassVar

from spanscore_collector.dialects.fields import Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.step import Step


class Logfire(GenAI):
    dialect = "logfire"
    marks: ClassVar[tuple[str, ...]] = ("logfire.span_type",)
    keys: ClassVar[Keys] = {"input": ("request_data",), "output": ("response_data",)}
    capture_setting = "call logfire.instrument_openai() or its like, and check that scrubbing leaves messages alone"
    __slots__ = ()

    def read_kind(self) -> Kind:
        if self.attributes.get("logfire.span_type") == "pending_span":
            return "other"  # announces a span that is sent again when it ends
        return (
            super().read_kind()
            if "gen_ai.operation.name" in self.attributes or "model" in self.layout.at
            else Step.read_kind(self)
        )

    def completes_a_sibling(self) -> bool:
        return self.attributes.get("logfire.span_type") == "log"
