"""OpenTelemetry's GenAI conventions, with content in attributes, span events or log records."""

from collections.abc import Iterator
from typing import Any, ClassVar

from spanscore import conventions as names
from spanscore_collector.dialects.fields import Field, Keys, Kind
from spanscore_collector.dialects.lookalike import kind_by_shape
from spanscore_collector.dialects.messages import read_message, read_messages, role_of
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.values import as_dict, first_of, is_hidden, parse

DETAILS_EVENT = "gen_ai.client.inference.operation.details"

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion", "chat_model", "llm"), "llm"),
    # Semantic Kernel's and any-agent's, which are model calls even when they fail and so show nothing else.
    **dict.fromkeys(("chat.completions", "chat.streaming_completions", "text_completions", "call_llm"), "llm"),
    **dict.fromkeys(("embeddings", "embedding"), "embedding"),
    **dict.fromkeys(("retrieval", "retrieve", "retriever", "vector_db_retrieve"), "retriever"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "invoke_runner"), "agent"),
    "execute_tool": "tool",
    names.HANDOFF: "handoff",
    names.GUARDRAIL: "guardrail",
    "create_agent": "other",
}
_MOVED = "langfuse.observation."  # where a span of any dialect has its content once it has been through Langfuse
_CHOICE = "gen_ai.choice"
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


class GenAI(Step):
    dialect = "genai"
    marks: ClassVar[tuple[str, ...]] = (
        names.OPERATION, names.REQUEST_MODEL, names.RESPONSE_MODEL, names.INPUT_MESSAGES, names.INPUT_TOKENS,
        names.TOOL_NAME, names.RETRIEVAL_DOCUMENTS,
    )  # fmt: skip
    keys: ClassVar[Keys] = {
        "input": (names.TOOL_ARGUMENTS, names.RETRIEVAL_QUERY, names.INPUT_MESSAGES, "gen_ai.prompt", _MOVED + "input"),
        "output": (names.TOOL_RESULT, names.OUTPUT_MESSAGES, "gen_ai.completion", _MOVED + "output"),
        "prompt": (names.INPUT_MESSAGES,),
        "reply": (names.OUTPUT_MESSAGES,),
        "system": (names.SYSTEM_INSTRUCTIONS,),
        "definitions": (names.TOOL_DEFINITIONS,),
        "documents": (names.RETRIEVAL_DOCUMENTS,),
        "query": (names.RETRIEVAL_QUERY,),
        "tool_name": (names.TOOL_NAME,),
        "call_id": (names.TOOL_CALL_ID,),
        "model": (names.RESPONSE_MODEL, names.REQUEST_MODEL),
        "provider": (names.PROVIDER, "gen_ai.system"),
        "address": ("server.address", "gen_ai.openai.api_base", "openai.api_base"),
        "finish_reasons": (names.FINISH_REASONS, "gen_ai.response.finish_reason"),
        "response_id": (names.RESPONSE_ID,),
        "first_chunk": (names.TIME_TO_FIRST_CHUNK, "gen_ai.client.operation.time_to_first_chunk"),
        "input_tokens": (names.INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "gen_ai.response.prompt_tokens"),
        "output_tokens": (names.OUTPUT_TOKENS, "gen_ai.usage.completion_tokens", "gen_ai.response.completion_tokens"),
        "cache_read": (names.CACHE_READ_TOKENS, "gen_ai.usage.cache_read_input_tokens"),
        "cache_write": (
            names.CACHE_WRITE_TOKENS,
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
            "gen_ai.usage.cache_write_input_tokens",
        ),
        "reasoning_tokens": (names.REASONING_TOKENS, "gen_ai.usage.reasoning_tokens"),
        "total_tokens": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
    }
    guesses = True
    capture_setting = (
        "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY "
        "(older instrumentors want true, and send content as logs: export those to /v1/logs too)"
    )
    __slots__ = ()

    def read_kind(self) -> Kind:
        operation = self.attributes.get(names.OPERATION)
        if isinstance(operation, str):
            return _KINDS.get(operation.lower()) or kind_by_shape(operation, self.layout.at)
        at = self.layout.at
        if "model" in at and not at.keys().isdisjoint(("output_tokens", "prompt", "reply", "output")):
            return "llm"
        if "documents" in at:
            return "retriever"
        return "tool" if "tool_name" in at else "step"

    def events(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """The name and fields of each span event or, if there are none with content, of each log record."""
        events = [event for event in self.span.events if event.name in _MESSAGE_EVENTS or event.name == _CHOICE]
        for event in events:
            yield event.name, as_dict(parse(event.attributes.get("gen_ai.event.content"))) or event.attributes
        for log in () if events else self.logs:
            yield log.event_name or str(log.attributes.get("event.name")), as_dict(parse(log.body))

    def prompt(self) -> list[Message]:
        messages = super().prompt()
        if (self.span.events or self.logs) and all(message.role == "system" for message in messages):
            return self._replayed() or messages
        return messages

    def _replayed(self) -> list[Message]:
        messages: list[Message] = []
        for name, fields in self.events():
            if role := _MESSAGE_EVENTS.get(name):
                messages += self.event_messages(fields, role, "prompt")
        return messages

    def reply(self) -> list[Message]:
        if (messages := super().reply()) or not (self.span.events or self.logs):
            return messages
        for name, fields in self.events():
            if name == _CHOICE:
                message = fields.get("message", fields)
                fields = message if isinstance(message, dict) else {"content": message}
                return self.event_messages(fields, "assistant", "reply")
        return []

    def event_messages(self, fields: dict[str, Any], role: str, field: Field) -> list[Message]:
        """One event's messages, which are part of `field`."""
        content = fields.get("content")
        if isinstance(content, dict) and role != "tool":  # a whole message, with a role of its own
            return read_messages(content, role)
        messages: list[Message] = []
        if not is_hidden(content) and first_of(fields, "content", "parts", "tool_calls") is not None:
            read_message(fields, role_of(fields.get("role")) or role, messages)
        return messages
