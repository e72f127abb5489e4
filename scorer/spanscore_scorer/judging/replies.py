"""Reads a chat completion, and the JSON object in its text. Nothing is repaired: a bad reply is asked for again.

A draft inside a cut-off reply is no verdict, nor is JSON that the judge only quotes from the trace.
"""

import json
import math
import re
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from spanscore_scorer.judging.faults import BadReply, NoCompletion
from spanscore_scorer.judging.http_errors import HttpError, read_error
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
    error: Any = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_creation_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    prompt_cache_hit_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cost: Any = None


class _Body(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class Usage(NamedTuple):
    input_tokens: int
    """With those read from and written to the provider's cache."""
    output_tokens: int
    cache_read: int = 0
    cache_write: int = 0
    billed: float | None = None
    """US dollars, if the endpoint says."""


class FailedWithin(Exception):
    """A router has sent its 200 before the provider behind it fails, so the error is in the body."""

    def __init__(self, error: HttpError, usage: Usage | None) -> None:
        self.error = error
        self.usage = usage


class Completion(NamedTuple):
    text: str
    finish_reason: str | None
    refusal: str | None
    usage: Usage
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
        parsed = _Body()
    choice = parsed.choices[0] if parsed.choices else _Choice()
    message = choice.message or _Message()
    text = message.content or ""
    if isinstance(text, list):
        text = "".join(part.text for part in text if part.type == "text")
    text = _encodable(text)
    usage = _usage(parsed.usage or _Usage(), prompt, text)
    if (error := parsed.error or choice.error) or choice.finish_reason == "error":
        failure = read_error(None, json.dumps({"error": error or "the provider failed"}), {})
        raise FailedWithin(failure, usage if parsed.usage or text else None)
    if parsed.choices is None:
        raise NoCompletion(f"the endpoint sent no chat completion, but {body[:200].decode(errors='replace')!r}")
    read = usage.input_tokens if parsed.usage and parsed.usage.prompt_tokens else 0
    return Completion(
        text=text,
        finish_reason=choice.finish_reason,
        refusal=message.refusal,
        usage=usage,
        prompt_was_cut=_SMALLEST_CONTEXT_TOKENS <= read < len(prompt.user.split()),
        prompt_may_be_cut=read >= _SMALLEST_CONTEXT_TOKENS and _is_a_context_length(read),
    )


def _usage(said: _Usage, prompt: Prompt, text: str) -> Usage:
    details, read = said.prompt_tokens_details or _PromptDetails(), said.prompt_tokens or 0
    cache_read = details.cached_tokens or said.prompt_cache_hit_tokens or said.cache_read_input_tokens or 0
    cache_write = details.cache_write_tokens or details.cache_creation_tokens or said.cache_creation_input_tokens or 0
    if cache_read + cache_write > read:  # a gateway passed on Anthropic's count, which leaves the cache out
        read += cache_write + (cache_read if cache_read > read else 0)
    # Some providers bill thinking as output but count it only in the total.
    written = max(said.completion_tokens or 0, (said.total_tokens or 0) - read if read else 0)
    billed = said.cost if isinstance(said.cost, int | float) and 0 <= said.cost < math.inf else None
    return Usage(read or prompt_tokens(prompt), written or estimate_tokens(text), cache_read, cache_write, billed)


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
