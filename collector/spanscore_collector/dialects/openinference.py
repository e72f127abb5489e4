"""OpenInference (Arize Phoenix), and the habits of its instrumentors for LlamaIndex, smolagents and OpenAI Agents.

With its LangChain instrumentor and no span around the request, the spans of a client that traces itself, such as
Anthropic's, become separate cases.
"""

import re
from typing import Any, ClassVar

from spanscore_collector.case import Chunk, ToolDefinition
from spanscore_collector.dialects.chunks import read_chunks
from spanscore_collector.dialects.fields import Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.messages import read_messages
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.tools import read_definitions
from spanscore_collector.dialects.values import as_dict, as_name, parse

_KINDS: dict[str, Kind] = {
    "LLM": "llm",
    "TOOL": "tool",
    "AGENT": "agent",
    "RETRIEVER": "retriever",
    "EMBEDDING": "embedding",
    "GUARDRAIL": "guardrail",
}
_BY_SPAN_NAME = {
    "llama_index": re.compile(
        r"\w+\.(a?(stream_|structured_)?(chat|complete|predict)|_prepare_chat\w*|a?stream|_?a?query|a?synthesize)"
    ),
    "dspy": re.compile(r"(submit|finish)\.(__call__|acall)"),
}


class OpenInference(GenAI):
    dialect = "openinference"
    marks: ClassVar[tuple[str, ...]] = ("openinference.span.kind",)
    keys: ClassVar[Keys] = {
        "input": ("input.value",),
        "output": ("output.value",),
        "query": ("embedding.embeddings.0.embedding.text", "reranker.query"),
        "tool_name": ("tool.name",),
        "call_id": ("tool.id", "tool_call.id"),
        "model": ("llm.model_name",),
        "settings": ("llm.invocation_parameters",),
        "provider": ("llm.provider", "llm.system"),
        "finish_reasons": ("llm.finish_reason",),
        "input_tokens": ("llm.token_count.prompt",),
        "output_tokens": ("llm.token_count.completion",),
        "cache_read": ("llm.token_count.prompt_details.cache_read",),
        "cache_write": ("llm.token_count.prompt_details.cache_write",),
        "reasoning_tokens": ("llm.token_count.completion_details.reasoning",),
        "total_tokens": ("llm.token_count.total",),
    }
    filler = frozenset({"message", "message_content", "tool_call", "function", "document", "tool"})
    capture_setting = (
        "unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the other OPENINFERENCE_HIDE_* variables"
    )
    __slots__ = ()

    def read_kind(self) -> Kind:
        given, name = str(self.attributes.get("openinference.span.kind")), self.span.name
        kind = _KINDS.get(given) or _KINDS.get(given.upper(), "step")
        if kind == "llm" and self._library().endswith("llama_index"):
            method = name.rpartition(".")[2]
            return "llm" if method.endswith(("chat", "complete")) else "step"  # the others only prepare a call
        if kind == "tool" and name.startswith("handoff") and "tool_name" not in self.layout.at:
            return "handoff"
        if kind == "tool" and self._library().endswith("dspy") and self.tool_name() in ("submit", "finish"):
            return "step"  # how ReAct says that it is done
        return kind

    def _library(self) -> str:
        """Phoenix does not keep a span's scope."""
        name = self.span.name
        return self.span.scope.name or next((key for key, form in _BY_SPAN_NAME.items() if form.fullmatch(name)), "")

    def prompt(self) -> list[Message]:
        messages = self.numbered_messages("llm.input_messages.", "user") or super().prompt()
        if self._library().endswith("smolagents"):
            for message in messages:
                message.text = message.text.removeprefix("New task:\n")
        texts = (
            None if messages else self.attributes.get("llm.prompts") or self.attributes.get("llm.prompts.0.prompt.text")
        )
        return read_messages(self.parsed(texts, "prompt"), "user") if texts else messages

    def reply(self) -> list[Message]:
        messages = self.numbered_messages("llm.output_messages.", "assistant")
        if messages and messages[0].requests:
            for request in messages[0].requests:
                # Empty arguments are left out; hidden ones are marked as such.
                request.arguments = {} if request.arguments is None and self.output() else request.arguments
        if not messages and (text := as_name(self.attributes.get("llm.choices.0.completion.text"))):
            return read_messages(text, "assistant")
        return messages or super().reply()

    def definitions(self) -> tuple[ToolDefinition, ...]:
        if not self.layout.shape("llm.tools."):
            return ()
        return read_definitions([tool.get("json_schema") for tool in self.items("llm.tools.")])

    def tool_name(self) -> str:
        return super().tool_name().removesuffix(".acall").removesuffix(".__call__")  # as those of DSPy are named

    def call_id(self) -> str | None:
        return super().call_id() or as_name(as_dict(parse(self.attributes.get("metadata"))).get("lc_tool_call_id"))

    def documents(self) -> tuple[Chunk, ...] | None:
        listed = self.items("retrieval.documents.") or self.items("reranker.output_documents.")
        return read_chunks(listed or None) or super().documents()

    def input(self) -> Any:
        given = (self.reranks() and self.items("reranker.input_documents.")) or super().input()
        if type(given) is dict and given.keys() == {"args"} and self._library().endswith(("llama_index", "crewai")):
            return {**given, "kwargs": {}}  # a call's positional arguments, and not one that is named "args"
        return given

    def output(self) -> Any:
        made = super().output()
        is_printed = isinstance(made, str) and self.kind != "tool" and self._library().endswith("llama_index")
        return made.removeprefix("assistant: ") if is_printed else made

    def agent_name(self) -> str | None:
        return (as_name(self.attributes.get("agent.name")) if self.kind == "agent" else None) or super().agent_name()

    def handoff_source(self) -> str | None:
        return self.label("input") or self.agent

    def handoff_target(self) -> str | None:
        return self.label("output") or self.span.name.partition("handoff to ")[2] or None

    def ends_before_its_call(self) -> bool:
        return self._library().endswith("llama_index") and "stream_" in self.span.name

    def is_check(self) -> bool:
        return self.attributes.get("openinference.span.kind") in ("GUARDRAIL", "EVALUATOR")

    def reranks(self) -> bool:
        return self.attributes.get("openinference.span.kind") == "RERANKER" or super().reranks()
