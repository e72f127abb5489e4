"""Pydantic AI: GenAI conventions, with the run's messages and result on the agent's span.

It makes up a conversation id when the application gives none.
"""

from typing import Any, ClassVar

from spanscore_collector.dialects.fields import Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.values import as_count, as_dict, as_list

_THREAD = "pydantic_ai.all_messages"


class PydanticAI(GenAI):
    dialect = "pydantic-ai"
    marks: ClassVar[tuple[str, ...]] = (_THREAD,)
    scopes = ("pydantic-ai",)
    keys: ClassVar[Keys] = {"input": ("tool_arguments", _THREAD), "output": ("final_result", "tool_response")}
    capture_setting = "use InstrumentationSettings(include_content=True)"
    __slots__ = ()

    def read_kind(self) -> Kind:
        return "agent" if _THREAD in self.attributes else super().read_kind()

    def input(self) -> Any:
        if self.layout.at.get("input") != _THREAD:
            return super().input()
        # The model calls have the question, unless the first one failed and so recorded no messages.
        thread = as_list(super().input()) if self.failed() else []
        turn = thread[as_count(self.attributes.get("pydantic_ai.new_message_index")) or 0 :]
        return next((message for message in turn if as_dict(message).get("role") == "user"), None)
