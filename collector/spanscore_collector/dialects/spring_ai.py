"""Spring AI: its model calls are GenAI spans. Tools, vector stores and the chat client are all "framework" work."""

from typing import ClassVar

from spanscore_collector.dialects.fields import Keys, Kind
from spanscore_collector.dialects.genai import GenAI


class SpringAI(GenAI):
    dialect = "spring-ai"
    marks: ClassVar[tuple[str, ...]] = ("spring.ai.kind", "spring.ai.tool.definition.name")
    keys: ClassVar[Keys] = {
        "input": ("spring.ai.tool.call.arguments", "spring.ai.chat.client.user.text"),
        "output": ("spring.ai.tool.call.result",),
        "tool_name": ("spring.ai.tool.definition.name",),
        "call_id": ("spring.ai.tool.call.id",),
        "query": ("db.vector.query.content",),
        "documents": ("db.vector.query.response.documents",),
    }
    always_json = ("spring.ai.tool.call.result",)
    capture_setting = (
        "set spring.ai.tools.observations.include-content=true, and add an ObservationFilter that sets "
        "gen_ai.prompt and gen_ai.completion"
    )
    __slots__ = ()

    def read_kind(self) -> Kind:
        if "tool_name" in self.layout.at:
            return "tool"
        return "retriever" if self.attributes.get("db.operation.name") == "query" else "step"
