"""The optional parts of a request, which some models refuse."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from spanscore_scorer.judging.prompts import Prompt

_ABOUT_FORMAT = re.compile(r"response.?format|schema|json_object|json mode|structured.output|grammar")
_LIMIT_TOO_HIGH = re.compile(r"max_(completion_)?tokens.*(too large|at most|maximum|less than)")
_LIMIT_THAT_ANY_MODEL_TAKES = 4096


@dataclass(frozen=True)
class RequestForm:
    temperature: bool = True
    reply_format: Literal["json_schema", "json_object", None] = "json_schema"
    limit_name: str = "max_completion_tokens"
    system_role: bool = True
    highest_limit: int | None = None

    def body(self, model: str, prompt: Prompt, *, varied: bool, reply_limit: int | None) -> dict[str, Any]:
        messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}]
        if not self.system_role:
            messages = [{"role": "user", "content": f"{prompt.system}\n\n{prompt.user}"}]
        body: dict[str, Any] = {"model": model, "messages": messages}
        if self.temperature and not varied:
            body["temperature"] = 0
        if self.reply_format:
            body["response_format"] = {"type": self.reply_format}
        if self.reply_format == "json_schema":
            body["response_format"]["json_schema"] = {"name": "reply", "strict": True, "schema": prompt.schema}
        if reply_limit:
            body[self.limit_name] = min(reply_limit, self.highest_limit or reply_limit)
        return body

    def without(self, complaint: str) -> Self:
        """This form less the part that the endpoint complains of; the same form if it names none."""
        complaint = complaint.lower()
        if self.temperature and "temperature" in complaint:
            return replace(self, temperature=False)
        if self.reply_format and _ABOUT_FORMAT.search(complaint):
            return replace(self, reply_format="json_object" if self.reply_format == "json_schema" else None)
        if _LIMIT_TOO_HIGH.search(complaint):
            return replace(self, highest_limit=_LIMIT_THAT_ANY_MODEL_TAKES)
        if "max_completion_tokens" in complaint:
            return replace(self, limit_name="max_tokens")
        if re.search(r"\b(system|developer)\b", complaint) and re.search(r"role|instruction", complaint):
            return replace(self, system_role=False)
        return self

    def bare(self) -> Self:
        return replace(self, temperature=False, reply_format=None)
