"""Claude Code, and so the Claude Agent SDK. A request's span holds only what is new since the one before."""

import re
from typing import Any, ClassVar

from spanscore_collector.dialects.fields import Field, Keys, Kind
from spanscore_collector.dialects.genai import GenAI
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.usage import Usage
from spanscore_collector.dialects.values import as_count, as_name, as_number, first_of, is_hidden
from spanscore_collector.records import Attributes

SPAN_PREFIX = "claude_code."

_KINDS: dict[str, Kind] = {"interaction": "agent", "llm_request": "llm", "tool": "tool"}
_HEADING = re.compile(r"(?:\A|\n+---\n+|\n\n)\[(USER|USER PROMPT|TOOL INPUT|TOOL RESULT)(?:: ([^\]\n]*))?\]\n")
_ARGUMENTS = {
    "full_command": "command",
    "file_path": "file_path",
    "skill_name": "skill",
    "subagent_type": "subagent_type",
}


class ClaudeCode(GenAI):
    dialect = "claude-code"
    marks: ClassVar[tuple[str, ...]] = ()
    scopes = ("com.anthropic.claude_code", SPAN_PREFIX)
    keys: ClassVar[Keys] = {
        "input": ("user_prompt", "tool_input", "new_context"),
        "output": ("response.model_output",),
        "system": ("user_system_prompt", "system_prompt_preview"),
        "tool_name": ("tool_name",),
        "call_id": ("tool_use_id",),
        "model": ("model",),
        "finish_reasons": ("stop_reason",),
        "input_tokens": ("input_tokens",),
        "output_tokens": ("output_tokens",),
        "cache_read": ("cache_read_tokens",),
        "cache_write": ("cache_creation_tokens",),
    }
    capture_setting = (
        "set OTEL_LOG_USER_PROMPTS, OTEL_LOG_ASSISTANT_RESPONSES, OTEL_LOG_TOOL_DETAILS and OTEL_LOG_TOOL_CONTENT "
        "to 1, and export logs to /v1/logs too"
    )
    __slots__ = ()

    def read_kind(self) -> Kind:
        return _KINDS.get(self.span.name.removeprefix(SPAN_PREFIX), "step")

    def usage(self) -> Usage:
        return self.counts().with_cache_added()

    def first_chunk_ms(self) -> float | None:
        return as_number(self.attributes.get("ttft_ms"))

    def input(self) -> Any:
        if self.kind == "agent":
            return self._content("user_prompt", "input") or self._content("new_context", "input")
        if self.kind != "tool":
            return None
        if "tool_input" in self.attributes:
            return self._content("tool_input", "input")
        return {name: self.attributes[key] for key, name in _ARGUMENTS.items() if key in self.attributes} or None

    def output(self) -> Any:
        if self.kind == "agent":
            replies = (log.attributes for log in reversed(self.logs) if _is_reply(log.event_name, log.attributes))
            return self._content("response", "output", next(replies, {}))
        if self.kind != "tool":
            return None
        told = next((event.attributes for event in self.span.events if event.name == "tool.output"), {})
        found = (self._content(name, "output", told) for name in ("output", "content", "diff") if name in told)
        return next(found, None) or self._content("new_context", "output")

    def _content(self, name: str, field: Field, attributes: Attributes | None = None) -> Any:
        attributes = self.attributes if attributes is None else attributes
        if attributes.get(f"{name}_truncated") in (True, "true"):
            self.note_cut(field)
        text = attributes.get(name)
        heading = _HEADING.match(text) if isinstance(text, str) else None
        return self.parsed(text[heading.end() :] if text and heading else text, field)

    def prompt(self) -> list[Message]:
        messages = [message for message in self.system() if message.text]
        if self.layout.at.get("system") == "system_prompt_preview":
            messages = []  # Claude Code's own instructions, and only their start
        _, *sections = _HEADING.split(as_name(self.attributes.get("new_context")) or "")
        for heading, call_id, text in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
            if heading == "TOOL RESULT":
                messages.append(Message("tool", "", (), call_id, self.parsed(text, "prompt")))
            elif not is_hidden(text):
                messages.append(Message("user", text))
        return messages

    def reply(self) -> list[Message]:
        text = as_name(self.attributes.get("response.model_output"))
        self.parsed(text, "reply")
        return [Message("assistant", text)] if text and not is_hidden(text) else []

    def continues_stored_history(self) -> bool:
        return self.parent is not None and (as_count(self.parent.attributes.get("interaction.sequence")) or 1) > 1

    def adopt(self, child: Step) -> None:
        """A tool's own span never fails: the one of its execution does, or the user refuses it."""
        if self.kind != "tool":
            return
        attributes = child.attributes
        if attributes.get("decision") in ("reject", "cancelled"):
            self.inner_failure = "permission was not given"
        elif child.span.name.endswith(".execution") and attributes.get("success") in (False, "false"):
            self.inner_failure = as_name(first_of(attributes, "error", "error_class")) or "failed"


def _is_reply(event_name: str, attributes: Attributes) -> bool:
    is_subagents = str(attributes.get("query_source")).startswith("agent")
    return str(attributes.get("event.name") or event_name).endswith("assistant_response") and not is_subagents
