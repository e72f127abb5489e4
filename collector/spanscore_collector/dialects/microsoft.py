"""Microsoft Agent Framework: GenAI attributes, repeated in log records that are therefore not needed.

A local session's id is not exported. With the Responses API, a response's id stands as the conversation's; it is
ignored.
"""

from typing import ClassVar

from spanscore_collector.dialects.genai import GenAI


class Microsoft(GenAI):
    dialect = "ms-agent-framework"
    marks: ClassVar[tuple[str, ...]] = ()
    scopes = ("agent_framework", "Experimental.Microsoft.")
    capture_setting = "set ENABLE_SENSITIVE_DATA=true, or call configure_otel_providers(enable_sensitive_data=True)"
    __slots__ = ()
