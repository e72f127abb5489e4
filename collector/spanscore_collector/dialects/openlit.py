"""OpenLIT: GenAI attributes. Its chat spans also name the tool that was asked for, which makes them no tool spans."""

from typing import ClassVar

from spanscore_collector.dialects.genai import GenAI


class OpenLIT(GenAI):
    dialect = "openlit"
    marks: ClassVar[tuple[str, ...]] = ()
    scopes = ("openlit",)
    capture_setting = "call openlit.init(capture_message_content=True)"
    __slots__ = ()
