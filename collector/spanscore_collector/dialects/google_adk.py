"""Google ADK: GenAI spans and logs, and in version 1 whole Gemini requests and responses in its own attributes.

With `include_thoughts`, version 2 exports thoughts as plain text, so they are read as part of the answer. It also
counts reasoning tokens twice for a model behind LiteLLM or an API like OpenAI's. The second count is taken off, unless
the model has a bare Gemini, Gemma or Claude name or a Google resource path.
"""

import re
from typing import Any, ClassVar

from spanscore import conventions
from spanscore_collector.case import ToolDefinition
from spanscore_collector.dialects.fields import Field, Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.parts import Message, Request
from spanscore_collector.dialects.tools import read_definitions
from spanscore_collector.dialects.usage import Usage, read_usage
from spanscore_collector.dialects.values import as_count, as_dict, parse

_QUOTE_MARK = re.compile(r"<<<(BEGIN|END)_QUOTED_AGENT_CONTENT>>>")
# The models that ADK calls with its own clients. The rest go through LiteLLM or an API like OpenAI's.
_COUNTS_THOUGHTS_APART = re.compile(r"(gemini|gemma|claude)-|(projects|models|tunedModels)/|apigee/(?!openai/)")


class GoogleADK(GenAI):
    dialect = "google-adk"
    marks: ClassVar[tuple[str, ...]] = ("gcp.vertex.agent.llm_request",)
    scopes = ("gcp.vertex.agent",)
    keys: ClassVar[Keys] = {
        "input": ("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.llm_request"),
        "output": ("gcp.vertex.agent.tool_response", "gcp.vertex.agent.llm_response"),
    }
    capture_setting = "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true and export logs to /v1/logs too"
    __slots__ = ()

    def read_kind(self) -> Kind:
        if self.span.name == "call_llm":
            return "llm"
        # After parallel calls, one more span sums them up.
        return "step" if self.tool_name().startswith("(merged") else super().read_kind()

    def data(self, field: Field) -> Any:
        value = super().data(field)
        return None if value == {} else value  # what ADK writes when content capture is off

    def output(self) -> Any:
        return _bare_result(super().output()) if self.kind == "tool" else super().output()

    def prompt(self) -> list[Message]:
        return _as_sent([_as_said(message) for message in super().prompt()])

    def reply(self) -> list[Message]:
        return _as_sent(super().reply())

    def usage(self) -> Usage:
        # Version 1's counts leave out the cache and the thoughts, which its copy of the response has.
        reported = read_usage(as_dict(self.output()).get("usage_metadata"))
        if reported.input is not None:
            return reported
        # Version 2 adds the thoughts to the output, even where the provider has counted them in it already.
        usage, thoughts = super().usage(), as_count(self.attributes.get(conventions.REASONING_TOKENS))
        model = str(self.attributes.get(conventions.REQUEST_MODEL))
        if thoughts and usage.output and usage.output >= 2 * thoughts and not _COUNTS_THOUGHTS_APART.match(model):
            usage.output -= thoughts
        return usage

    def definitions(self) -> tuple[ToolDefinition, ...]:
        return read_definitions(as_dict(as_dict(self.input()).get("config")).get("tools")) or super().definitions()


def _bare_result(result: Any) -> Any:
    """ADK wraps a result that is no dict in one."""
    if isinstance(result, dict) and result.keys() == {"result"} and not isinstance(result["result"], dict):
        return "" if result["result"] is None else result["result"]
    return result


def _as_said(message: Message) -> Message:
    """After a hand-off, ADK retells the other agent's words and tool results as if the user had written them."""
    if message.role != "user" or not message.text.startswith("For context:"):
        return message
    _, is_result, result = message.text.partition("` tool returned result:")
    if is_result:
        return Message("tool", result=parse(_QUOTE_MARK.sub("", result).strip()))
    return Message("assistant", message.text)


def _as_sent(messages: list[Message]) -> list[Message]:
    """Gemini's calls have no ids. ADK makes up `NAME_PLACE`, which differs between a call and its result."""
    requests = [request for message in messages for request in message.requests]
    results = [message for message in messages if message.role == "tool"]
    tools = {request.name for request in requests}
    parts: list[Request | Message] = [*requests, *results]
    for part in parts:
        if part.call_id and part.call_id.rpartition("_")[0] in tools:
            part.call_id = None
    for message in results:
        message.result = _bare_result(message.result)
    return messages
