"""Gemini CLI, which records whatever goes into or comes out of any operation as GenAI messages."""

from typing import Any, ClassVar

from spanscore import conventions
from spanscore_collector.dialects.fields import Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.messages import read_messages
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.values import as_dict, as_list, first_of

_KINDS: dict[str, Kind] = {"llm_call": "llm", "tool_call": "tool", "agent_call": "agent", "user_prompt": "agent"}


class GeminiCLI(GenAI):
    dialect = "gemini-cli"
    marks: ClassVar[tuple[str, ...]] = ("gen_ai.tool.call_id",)
    scopes = ("gemini-cli",)
    keys: ClassVar[Keys] = {"call_id": ("gen_ai.tool.call_id",)}
    always_json = (conventions.SYSTEM_INSTRUCTIONS,)
    capture_setting = "set telemetry.traces and telemetry.logPrompts to true in its settings.json"
    __slots__ = ()

    def read_kind(self) -> Kind:
        kind = _KINDS.get(operation := str(self.attributes.get(conventions.OPERATION)))
        if kind == "llm" and str(self.attributes.get(conventions.OUTPUT_MESSAGES)).startswith('{"embeddings"'):
            return "embedding"
        return kind or ("step" if operation == "schedule_tool_calls" else super().read_kind())

    def input(self) -> Any:
        given = super().input()
        if self.kind == "tool" and "callId" in as_dict(given):
            return given.get("args")
        return None if self.kind == "step" else given

    def output(self) -> Any:
        made = super().output()
        if self.kind == "agent" and "llmContent" in as_dict(made):
            return {"role": "model", "parts": made["llmContent"]}
        if self.kind != "tool" or "request" not in as_dict(made):
            return None if self.kind == "step" else made
        # The tool's whole definition comes first, so the result is often in the part that was cut.
        results = read_messages(as_dict(made.get("response")).get("responseParts"), "tool")
        self.cut_output = self.cut_output and bool(results)
        return _bare_result(results[0].result) if results else None

    def prompt(self) -> list[Message]:
        messages = super().prompt()
        for message in messages:
            message.result = _bare_result(message.result)
        return messages

    def reply(self) -> list[Message]:
        """A stream is a list of its chunks."""
        chunks = super().reply()
        if len(chunks) < 2 or not as_list(self.data("reply")):
            return chunks
        requests = tuple(request for chunk in chunks for request in chunk.requests)
        return [Message("assistant", "".join(chunk.text for chunk in chunks), requests)]


def _bare_result(result: Any) -> Any:
    return first_of(result, "output") if as_dict(result).keys() == {"output"} else result
