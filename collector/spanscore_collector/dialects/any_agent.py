"""Mozilla's any-agent: GenAI spans with names of its own. Only a run's first model call has the prompt."""

from typing import ClassVar

from spanscore_collector.dialects.fields import Keys
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.parts import Message, Request
from spanscore_collector.dialects.values import as_dict, as_list, as_name, as_text


class AnyAgent(GenAI):
    dialect = "any-agent"
    marks: ClassVar[tuple[str, ...]] = ("gen_ai.output", "gen_ai.tool.args", "any_agent.version")
    scopes = ("any_agent",)
    keys: ClassVar[Keys] = {"input": ("gen_ai.tool.args",), "output": ("gen_ai.output",)}
    __slots__ = ()

    def reply(self) -> list[Message]:
        output = self.output()
        calls = [(as_name(call.get("tool.name")), call.get("tool.args")) for call in map(as_dict, as_list(output))]
        if requests := tuple(Request(name, arguments) for name, arguments in calls if name):
            return [Message("assistant", "", requests)]
        return super().reply() or ([Message("assistant", as_text(output))] if output else [])
