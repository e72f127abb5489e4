"""Strands Agents: GenAI spans whose content is in span events, as JSON lists of Bedrock blocks."""

from typing import Any, ClassVar

from spanscore import conventions
from spanscore_collector.dialects.fields import Field, Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.messages import last_text, read_messages
from spanscore_collector.dialects.parts import Message


class Strands(GenAI):
    dialect = "strands"
    marks: ClassVar[tuple[str, ...]] = ("gen_ai.event.start_time",)
    scopes = ("strands",)
    keys: ClassVar[Keys] = {"system": ("system_prompt",)}
    capture_setting = "remove gen_ai_unredacted_attributes from OTEL_SEMCONV_STABILITY_OPT_IN"
    __slots__ = ()

    def read_kind(self) -> Kind:
        if "StructuredOutputTool" in str(self.attributes.get("gen_ai.tool.description")):
            return "step"  # how Strands asks for structured output
        is_team = self.attributes.get(conventions.OPERATION) in ("invoke_swarm", "invoke_graph")
        return "agent" if is_team else super().read_kind()

    def event_messages(self, fields: dict[str, Any], role: str, field: Field) -> list[Message]:
        blocks = self.parsed(content := fields.get("content"), field)
        return super().event_messages({"content": blocks if isinstance(blocks, list) else [content]}, role, field)

    def _event_field(self, event: str, name: str, field: Field) -> Any:
        return next((self.parsed(fields.get(name), field) for found, fields in self.events() if found == event), None)

    def input(self) -> Any:
        if self.kind == "tool":
            # On a tool's span the "tool message" holds the arguments.
            return self._event_field("gen_ai.tool.message", "content", "input") or super().input()
        return (last_text(self._replayed(), "user") if self.kind == "agent" else None) or super().input()

    def output(self) -> Any:
        if self.kind == "tool":
            results = read_messages(self.data("reply"), "tool")
            return (
                results[0].result
                if results
                else self._event_field("gen_ai.choice", "message", "output") or super().output()
            )
        if self.kind == "agent":
            answer = self._event_field("gen_ai.choice", "message", "output")
            answer = answer or last_text(read_messages(self.data("reply"), "assistant"), "assistant")
            return answer.removesuffix("\n") if isinstance(answer, str) else answer
        return None

    def reports_error(self) -> bool:
        return super().reports_error() or self.attributes.get("gen_ai.tool.status") == "error"
