"""OpenAI's chat completions, and the older text completions, whose choices and chunks have the same frame."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from spanscore import conventions
from spanscore.integrations.apis import Api, Json, Prompt, Reply, parts

# Servers that copy this API send a model's reasoning under either name.
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_TEXT_FIELDS = frozenset({"content", "refusal", *_REASONING_FIELDS})


def _read_part(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text} | {"type": "refusal", "refusal": text}:
            return parts.text(text)
        case {"type": "image_url", "image_url": {"url": url} | (str() as url)}:
            return parts.media("image", url=url)
        case {"type": "input_audio", "input_audio": dict(audio)}:
            return parts.blob("audio", f"audio/{audio.get('format')}")
        case {"type": "file", "file": dict(file)}:
            return parts.media("file", file_id=file.get("file_id"))
    unknown: Json = parts.readable(part)
    return unknown


def _read_tool_call(call: Json) -> Json:
    tool = call.get("function") or call.get("custom") or {}
    return parts.tool_call(call.get("id"), tool.get("name"), tool.get("arguments", tool.get("input")))


def _read_parts(message: Json) -> list[Json]:
    content = parts.read_content(message.get("content"), _read_part)
    if message.get("role") in ("tool", "function"):
        return [parts.tool_response(message.get("tool_call_id"), content)]
    if len(message) == 2 and content:  # the usual message: a role and its content
        return content
    if thought := next(filter(None, map(message.get, _REASONING_FIELDS)), None):
        content.insert(0, parts.reasoning(thought))
    if refusal := message.get("refusal"):
        content.append(parts.text(refusal))
    if transcript := (message.get("audio") or {}).get("transcript"):
        content.append(parts.text(transcript))
    content.extend(map(_read_tool_call, message.get("tool_calls") or ()))
    if function := message.get("function_call"):
        content.append(_read_tool_call({"function": function}))
    return content


def _read_chat_prompt(body: Json) -> Prompt:
    tools = [*(body.get("tools") or ()), *({"function": function} for function in body.get("functions") or ())]
    return Prompt(
        messages=[{"role": message.get("role"), "parts": _read_parts(message)} for message in body["messages"]],
        tools=[
            parts.tool_definition(tool.get("type", "function"), tool.get("function") or tool.get("custom") or tool)
            for tool in tools
        ],
    )


def _read_text_prompt(body: Json) -> Prompt:
    prompt = body.get("prompt")
    texts = prompt if isinstance(prompt, list) else [prompt]
    return Prompt([{"role": "user", "parts": [parts.text(text)]} for text in texts if isinstance(text, str)])


def _read_reply(body: Json) -> Reply:
    choices = body.get("choices") or ()
    usage = body.get("usage") or {}
    input_details = usage.get("prompt_tokens_details") or {}
    by_lifetime = input_details.get("cache_creation_token_details") or {}  # LiteLLM's
    return Reply(
        [
            parts.output_message(
                _read_parts(choice.get("message") or {"content": choice.get("text")}), choice.get("finish_reason")
            )
            for choice in choices
        ],
        {
            conventions.FINISH_REASONS: [reason for choice in choices if (reason := choice.get("finish_reason"))],
            conventions.INPUT_TOKENS: usage.get("prompt_tokens"),
            conventions.OUTPUT_TOKENS: usage.get("completion_tokens"),
            conventions.CACHE_READ_TOKENS: input_details.get("cached_tokens"),
            conventions.CACHE_WRITE_TOKENS: input_details.get("cache_write_tokens"),
            conventions.CACHE_WRITE_1H_TOKENS: by_lifetime.get("ephemeral_1h_input_tokens") or None,
            conventions.REASONING_TOKENS: (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
        },
    )


@dataclass(slots=True)
class _StreamedCall:
    id: str | None
    name: str | None = None
    arguments: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _StreamedChoice:
    texts: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    calls: list[_StreamedCall] = field(default_factory=list)
    call_at: dict[int | None, _StreamedCall] = field(default_factory=dict)
    finish_reason: str | None = None

    def add(self, name: str, piece: Any) -> None:
        if name in _TEXT_FIELDS and isinstance(piece, str):
            self.texts[name].append(piece)
        elif name == "tool_calls":
            for delta in piece:
                self._add_to_call(delta)
        elif name == "function_call":
            self._add_to_call({"function": piece})
        elif name == "audio":
            self.texts["content"].append(piece.get("transcript") or "")

    def _add_to_call(self, delta: Json) -> None:
        index, call_id = delta.get("index"), delta.get("id")
        tool = delta.get("function") or delta.get("custom") or {}
        call = self.call_at.get(index)
        # Some servers give every call the same index, or none, so a new id with a name also starts a call.
        if call is None or (call_id and call.id and call_id != call.id and tool.get("name")):
            call = self.call_at[index] = _StreamedCall(call_id)
            self.calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or tool.get("name")
        call.arguments.append(tool.get("arguments") or tool.get("input") or "")

    def whole(self) -> Json:
        message: Json = {name: "".join(pieces) for name, pieces in self.texts.items()}
        message["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": "".join(call.arguments)}}
            for call in self.calls
        ]
        return {"message": message, "finish_reason": self.finish_reason}


class _Assembler:
    def __init__(self) -> None:
        self._head: Json = {}
        self._usage: Json | None = None
        self._choices: defaultdict[int, _StreamedChoice] = defaultdict(_StreamedChoice)

    @property
    def complete(self) -> bool:
        return bool(self._choices) and all(choice.finish_reason for choice in self._choices.values())

    def add(self, event: Json) -> None:
        if not self._head.get("id"):  # Azure opens with a chunk whose id and model are blank
            self._head = event
        self._usage = event.get("usage") or self._usage
        for update in event.get("choices") or ():
            choice = self._choices[update.get("index") or 0]
            for name, piece in (update.get("delta") or {"content": update.get("text")}).items():
                if piece:
                    choice.add(name, piece)
            choice.finish_reason = update.get("finish_reason") or choice.finish_reason

    def body(self) -> Json:
        choices = [self._choices[index].whole() for index in sorted(self._choices)]
        return {**self._head, "choices": choices, "usage": self._usage}


CHAT = Api(conventions.CHAT, _read_chat_prompt, _read_reply, _Assembler)
TEXT_COMPLETION = Api("text_completion", _read_text_prompt, _read_reply, _Assembler)
