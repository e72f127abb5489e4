"""Pydantic AI: GenAI conventions, with the run's messages and result on the agent's span."""

from typing import ClassVar

from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.step import Keys, Kind


class PydanticAI(GenAI):
    dialect = "pydantic-ai"
    marks: ClassVar[tuple[str, ...]] = ("pydantic_ai.all_messages",)
    scopes = ("pydantic-ai",)
    keys: ClassVar[Keys] = {"input": ("tool_arguments",), "output": ("final_result", "tool_response")}
    capture_setting = "use InstrumentationSettings(include_content=True)"
    __slots__ = ()

    def read_kind(self) -> Kind:
        return "agent" if "pydantic_ai.all_messages" in self.attributes else super().read_kind()
