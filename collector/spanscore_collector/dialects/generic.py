"""A span with no GenAI attribute that has a model and its tokens, a tool's name or a user's prompt all the same."""

from typing import ClassVar

from spanscore_collector.dialects.fields import Kind
from spanscore_collector.dialects.lookalike import kind_by_shape
from spanscore_collector.dialects.step import Step


class Generic(Step):
    dialect = "generic"
    guesses: ClassVar[bool] = True
    __slots__ = ()

    def read_kind(self) -> Kind:
        return kind_by_shape(self.span.name, self.layout.at)
