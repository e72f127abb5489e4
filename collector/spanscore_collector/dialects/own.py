"""Spanscore's own spans: GenAI conventions, with a decorated function's arguments and result beside them."""

from typing import Any, ClassVar, cast, get_args

from spanscore import conventions
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.step import Kind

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

    def output(self) -> Any:
        output = super().output()
        returned_none = output is None and self.kind == "tool" and "output" in self.layout.at
        return "" if returned_none else output  # None would mean "not recorded"
