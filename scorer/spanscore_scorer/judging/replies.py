"""Reads a chat completion, and the JSON object in its text. Nothing is repaired: a bad reply is asked for again."""

import json
import re
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from spanscore_scorer.judging.faults import BadReply, NoCompletion
from spanscore_scorer.judging.prompts import Prompt

# Some chat templates put the opening tag in the prompt, so that the reply has only the closing one.
_THINKING = re.compile(r"\s*+(?:<(think|thinking|reasoning)>.*?</\1>|(?![{`]).*?</think>)", re.S)
_STILL_THINKING = re.compile(r"\s*<(think|thinking|reasoning)>")
_CUT_OFF = "the reply was cut off at the token limit"
_SMALLEST_CONTEXT_TOKENS = 2000


class _Part(Struct):
    type: str = "text"
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class _Body(Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class Completion(NamedTuple):
    text: str
    finish_reason: str | None
    refusal: str | None
    input_tokens: int
    output_tokens: int
    prompt_was_cut: bool
    """Some servers drop what does not fit their context and say nothing. Their token count gives it away."""
    prompt_may_be_cut: bool
    """The count is one at which a server cuts, though a whole prompt can have that length too."""

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"


def estimate_tokens(*texts: str) -> int:
    return sum(len(text.encode()) for text in texts) // 4 + 1


def prompt_tokens(prompt: Prompt) -> int:
    return estimate_tokens(prompt.system, prompt.user, json.dumps(prompt.schema))


def read_completion(body: bytes, prompt: Prompt) -> Completion:
    try:
        # Through `json`, since msgspec refuses the escaped half of a surrogate pair that a cut-off reply can end in.
        parsed = msgspec.convert(json.loads(body), _Body, strict=False)
    except (ValueError, RecursionError):
        raise NoCompletion(
            f"the endpoint sent no chat completion, but {body[:200].decode(errors='replace')!r}"
        ) from None
    choice = parsed.choices[0] if parsed.choices else _Choice()
    message, usage = choice.message or _Message(), parsed.usage or _Usage()
    text = message.content or ""
    if isinstance(text, list):
        text = "".join(part.text for part in text if part.type == "text")
    text = _encodable(text)
    read = usage.prompt_tokens or 0
    # Some providers bill thinking as output but count it only in the total.
    written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read if read else 0)
    return Completion(
        text=text,
        finish_reason=choice.finish_reason,
        refusal=message.refusal,
        input_tokens=read or prompt_tokens(prompt),
        output_tokens=written or estimate_tokens(text),
        prompt_was_cut=_SMALLEST_CONTEXT_TOKENS <= read < len(prompt.user.split()),
        prompt_may_be_cut=read >= _SMALLEST_CONTEXT_TOKENS and _is_a_context_length(read),
    )


def _is_a_context_length(tokens: int) -> bool:
    """Ollama cuts a prompt to its context, usually a power of two, or to half of that and a few opening tokens."""
    return any((tokens + offset).bit_count() == 1 for offset in range(-3, 4))


def reply_object(completion: Completion, prompt: Prompt) -> Any:
    """The one JSON object in the reply, which may be fenced, follow a thinking block or have prose around it."""
    if completion.refusal:
        raise BadReply(f"the model declined: {completion.refusal[:200]!r}")
    if completion.finish_reason == "content_filter":
        raise BadReply("the provider's content filter withheld the reply")
    text = completion.text
    if thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    found = text[text.find("{") : text.rfind("}") + 1]
    # In a reply that never got to its end, an object with words around it may be a draft.
    has_prose = text.strip().strip("`").removeprefix("json").strip() != found
    if _STILL_THINKING.match(text) or (completion.cut_off and has_prose):
        raise BadReply(_CUT_OFF)
    try:
        reply = json.loads(found, strict=False, object_pairs_hook=_checked_object)
    except (ValueError, RecursionError):
        if completion.cut_off:
            raise BadReply(_CUT_OFF) from None
        if not text.strip():
            raise BadReply("the reply was empty") from None
        raise BadReply(f"the reply was not one valid JSON object: {text[:120]!r}") from None
    if has_prose and found in prompt.user:
        raise BadReply("the reply only quoted an object from the data")
    return reply


def _checked_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {_encodable(key): _encodable(value) if isinstance(value, str) else value for key, value in pairs}
    if len(found) < len(pairs):
        raise BadReply("the reply gave a key twice")
    return found


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
