"""A span with no GenAI attribute that has a model and its tokens, a tool's name, a user's prompt or a declared type."""

from typing import ClassVar

from spanscore_collector.dialects.fields import Kind
from spanscore_collector.dialects.lookalike import kind_by_shape, kind_named
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.usage import Usage, read_usage
from spanscore_collector.dialects.values import as_dict


class Generic(Step):
    dialect = "generic"
    guesses: ClassVar[bool] = True
    __slots__ = ()

    def read_kind(self) -> Kind:
        at = self.layout.at
        if "type" in at and at.keys().isdisjoint(("model", "tool_name", "documents")):
            return kind_named(self.attributes[at["type"]]) or "step"
        return kind_by_shape(self.span.name, at)

    def usage(self) -> Usage:
        counted = super().usage()
        if counted.input is None and counted.output is None:  # the response that was recorded may have them
            return read_usage(as_dict(self.output()).get("usage"))
        return counted
