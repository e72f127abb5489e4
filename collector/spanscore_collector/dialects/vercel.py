"""Vercel AI SDK: the `ai.*` attributes of version 6, and version 7's GenAI spans with their context.

The session is a sessionId, conversationId, threadId or chatId in the metadata (6) or the exported runtime context (7).
"""

from typing import ClassVar

from spanscore_collector.dialects.fields import Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.messages import read_messages
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.values import as_number, as_text

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("generateText", "streamText", "generateObject", "streamObject"), "agent"),
    "doGenerate": "llm",
    "doStream": "llm",
    "doEmbed": "embedding",
    "toolCall": "tool",
}


class Vercel(GenAI):
    dialect = "vercel"
    marks: ClassVar[tuple[str, ...]] = ("ai.operationId",)
    scopes = ("gen_ai",)
    keys: ClassVar[Keys] = {
        "input": ("ai.toolCall.args", "ai.toolCall.input", "ai.prompt"),
        "output": ("ai.toolCall.result", "ai.toolCall.output", "ai.response.text", "ai.response.object"),
        "prompt": ("ai.prompt.messages",),
        "definitions": ("ai.prompt.tools",),
        "tool_name": ("ai.toolCall.name",),
        "call_id": ("ai.toolCall.id",),
        "model": ("ai.response.model", "ai.model.id"),
        "provider": ("ai.model.provider",),
        "response_id": ("ai.response.id",),
        "input_tokens": ("ai.usage.inputTokens", "ai.usage.promptTokens"),
        "output_tokens": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
        "cache_read": ("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
        "cache_write": ("ai.usage.inputTokenDetails.cacheWriteTokens",),
    }
    always_json = ("ai.toolCall.result", "ai.toolCall.output")
    metadata_prefixes = ("ai.telemetry.metadata.", "ai.settings.context.")
    capture_setting = "leave recordInputs and recordOutputs on in the call's telemetry settings"
    __slots__ = ()

    def read_kind(self) -> Kind:
        if "ai.operationId" not in self.attributes:
            return super().read_kind()
        return _KINDS.get(str(self.attributes["ai.operationId"]).rpartition(".")[2], "step")

    def reply(self) -> list[Message]:
        if "ai.operationId" not in self.attributes:
            return super().reply()
        text = self.attributes.get(self.layout.at.get("output", ""))
        fields = {"content": text and as_text(text), "tool_calls": self.attributes.get("ai.response.toolCalls")}
        return read_messages({"role": "assistant", **fields}, "assistant")

    def first_chunk_ms(self) -> float | None:
        return as_number(self.attributes.get("ai.response.msToFirstChunk")) or super().first_chunk_ms()
