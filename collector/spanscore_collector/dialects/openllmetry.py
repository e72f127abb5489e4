"""OpenLLMetry (Traceloop): decorators, LangChain's envelopes, and the numbered messages of older versions.

A task is a retriever if it returns a list and has a name such as `retrieve_docs` or `search`.
"""

import re
from typing import Any, ClassVar

from spanscore_collector.case import ToolDefinition
from spanscore_collector.dialects.fields import Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.tools import read_definitions
from spanscore_collector.dialects.values import first_of, parse

_KINDS: dict[str, Kind] = {"workflow": "agent", "agent": "agent", "tool": "tool"}
_REQUESTS: dict[str, Kind] = {"chat": "llm", "completion": "llm", "embedding": "embedding"}
_RETRIEVING = re.compile(r"retriev|search|(get|find|fetch|query|load)\w{0,40}(doc|context|chunk|passage)", re.I)


class OpenLLMetry(GenAI):
    dialect = "openllmetry"
    marks: ClassVar[tuple[str, ...]] = (
        "traceloop.span.kind",
        "traceloop.workflow.name",
        "llm.request.type",
        "gen_ai.prompt.0.content",
    )
    keys: ClassVar[Keys] = {
        "input": ("traceloop.entity.input", "gen_ai.task.input"),
        "output": ("traceloop.entity.output", "gen_ai.task.output"),
        "query": ("gen_ai.prompt.0.content",),
        "tool_name": ("gen_ai.tool.name", "traceloop.entity.name"),
        "call_id": ("gen_ai.tool.call.id", "traceloop.association.properties.lc_tool_call_id"),
    }
    always_json = ("traceloop.entity.input", "traceloop.entity.output")
    filler = frozenset({"function"})
    metadata_prefixes = ("traceloop.association.properties.",)
    capture_setting = "set TRACELOOP_TRACE_CONTENT=true"
    __slots__ = ()

    def read_kind(self) -> Kind:
        attributes = self.attributes
        declared = attributes.get("traceloop.span.kind")
        if kind := _KINDS.get(str(declared)) or _REQUESTS.get(str(attributes.get("llm.request.type"))):
            return kind
        if "gen_ai.operation.name" in attributes or "model" in self.layout.at:
            kind = super().read_kind()
            is_task = declared == "task" and attributes.get("gen_ai.operation.name") != "execute_tool"
            return "step" if kind == "tool" and is_task else kind  # every task has a name where a tool's would be
        if declared is None:
            return "other"
        # The decorators have no kind for a retriever: only a task's name and its list of results tell.
        if _RETRIEVING.search(self.tool_name()) and isinstance(found := self.output(), list):
            return "retriever" if all(isinstance(item, str | dict) for item in found) else "step"
        return "step"

    def input(self) -> Any:
        data = super().input()
        if isinstance(data, dict) and ("tags" in data or "metadata" in data) and "kwargs" in data:
            inputs = first_of(data, "inputs", "query")
            return parse(data.get("input_str")) if inputs is None else inputs
        return data

    def output(self) -> Any:
        data = super().output()
        if isinstance(data, dict) and len(data) == 2 and "kwargs" in data and data.keys() & {"outputs", "output"}:
            return first_of(data, "outputs", "output")
        return data

    def prompt(self) -> list[Message]:
        return self.numbered_messages("gen_ai.prompt.", "user") or super().prompt()

    def reply(self) -> list[Message]:
        return self.numbered_messages("gen_ai.completion.", "assistant") or super().reply()

    def definitions(self) -> tuple[ToolDefinition, ...]:
        return super().definitions() or read_definitions(self.items("llm.request.functions."))
