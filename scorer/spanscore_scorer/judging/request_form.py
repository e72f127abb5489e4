"""The parts of a request that not every endpoint takes, and what a run has learned about them."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import msgspec

from spanscore_scorer.judging.prompts import Prompt

_ABOUT_FORMAT = re.compile(r"response.?format|schema|json_object|json mode|structured.output|grammar|generate json")
_LIMIT_TOO_HIGH = re.compile(r"max_(completion_)?tokens.*(too large|at most|maximum|less than|valid range)")
_LIMIT_THAT_ANY_MODEL_TAKES = 4096
_NEW_LIMIT, _OLD_LIMIT = "max_completion_tokens", "max_tokens"


@dataclass(frozen=True)
class RequestForm:
    temperature: bool = True
    reply_format: Literal["json_schema", "json_object", None] = "json_schema"
    limit_names: tuple[str, ...] = (_NEW_LIMIT, _OLD_LIMIT)
    """Both, since a server may ignore the name that it does not know, as DeepSeek does the new one."""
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
            body |= dict.fromkeys(self.limit_names, min(reply_limit, self.highest_limit or reply_limit))
        return body

    def without(self, complaint: str) -> Self:
        """This form less the part that the endpoint complains of; the same form if it names none."""
        complaint = complaint.lower()
        if self.temperature and "temperature" in complaint:
            return replace(self, temperature=False)
        if self.reply_format and _ABOUT_FORMAT.search(complaint):
            return replace(self, reply_format="json_object" if self.reply_format == "json_schema" else None)
        if _LIMIT_TOO_HIGH.search(complaint) and self.highest_limit is None:
            return replace(self, highest_limit=_LIMIT_THAT_ANY_MODEL_TAKES)
        if _OLD_LIMIT in complaint and len(self.limit_names) > 1:
            return replace(self, limit_names=(_NEW_LIMIT,))
        if _NEW_LIMIT in complaint:
            return replace(self, limit_names=(_OLD_LIMIT,))
        if re.search(r"\b(system|developer)\b", complaint) and re.search(r"role|instruction", complaint):
            return replace(self, system_role=False)
        return self

    def bare(self) -> Self:
        """For a refusal that names nothing."""
        plain = replace(self, temperature=False, reply_format=None)
        return plain if plain != self else replace(self, limit_names=self.limit_names[-1:])


class Forms:
    """A schema grows with the number of verdicts, and providers limit its size. So a refusal spares smaller ones."""

    def __init__(self, *, is_openai: bool) -> None:
        self._form = RequestForm(limit_names=(_NEW_LIMIT,)) if is_openai else RequestForm()
        self._largest_taken = 0
        self._smallest_refused = math.inf

    def first_for(self, prompt: Prompt) -> RequestForm:
        if self._form.reply_format != "json_schema" and _schema_size(prompt) < self._smallest_refused:
            return replace(self._form, reply_format="json_schema")
        return self._form

    def learn(self, prompt: Prompt, first: RequestForm, taken: RequestForm) -> None:
        size, fallback = _schema_size(prompt), self._form.reply_format
        if taken.reply_format == "json_schema":
            self._largest_taken = max(self._largest_taken, size)
        elif taken.reply_format != first.reply_format and size > self._largest_taken:
            self._smallest_refused, fallback = min(self._smallest_refused, size), taken.reply_format
        if taken != first:
            self._form = replace(taken, reply_format=fallback)


def _schema_size(prompt: Prompt) -> int:
    return len(msgspec.json.encode(prompt.schema))
