"""Spanscore's own spans: GenAI conventions, with a decorated function's arguments and result beside them."""

from typing import Any, ClassVar, cast, get_args

from spanscore import conventions
from spanscore_collector.dialects.fields import Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.values import as_dict, is_prose

_KINDS = get_args(conventions.Kind)


class Own(GenAI):
    dialect = "spanscore"
    marks: ClassVar[tuple[str, ...]] = (conventions.KIND,)
    scopes = (conventions.SCOPE,)
    always_json = (conventions.TOOL_RESULT,)
    capture_setting = "call spanscore.init() without capture_content=False"
    __slots__ = ()

    def read_kind(self) -> Kind:
        kind = self.attributes.get(conventions.KIND)
        if kind in _KINDS:
            return cast(Kind, kind)
        return super().read_kind() if conventions.OPERATION in self.attributes else "other"

    def prompt(self) -> list[Message]:
        """A decorated model function has arguments of any name, and all its text reaches the model."""
        if messages := super().prompt():
            return messages
        texts = {name: text for name, text in as_dict(self.input()).items() if isinstance(text, str) and is_prose(text)}
        return [Message("system" if name.startswith("system") else "user", text) for name, text in texts.items()]

    def reply(self) -> list[Message]:
        self.cut_output = self.cut_output or self.attributes.get(conventions.INCOMPLETE) is True
        return super().reply()

    def output(self) -> Any:
        if conventions.INCOMPLETE in self.attributes and self.kind != "tool" and self.kind != "retriever":
            self.cut_output = True  # what those two yielded is all that the application saw
        asked = self.paused() if conventions.PAUSED in self.attributes and self.kind == "agent" else None
        if asked and all(isinstance(text, str) for text in asked):
            return "\n".join(asked)
        output = super().output()
        returned_none = output is None and self.kind == "tool" and "output" in self.layout.at
        return "" if returned_none else output  # None would mean "not recorded"
