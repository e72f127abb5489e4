"""Anthropic's Messages API."""

from collections import defaultdict

from spanscore import conventions
from spanscore.integrations.apis import Api, Json, Prompt, Reply, parts

_FIELD_OF_DELTA = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "input_json_delta": ("partial_json", "input"),
}
"""For each kind of delta, where its piece is and which field of the block it builds."""


def _read_source(modality: str, source: Json) -> Json:
    match source:
        case {"type": "text", "data": text}:
            return parts.text(text)
        case {"type": "content", "content": blocks}:
            return parts.text(parts.flattened(parts.read_content(blocks, _read_block)))
        case {"type": "base64"}:
            return parts.blob(modality, source.get("media_type"))
    return parts.media(modality, url=source.get("url"), file_id=source.get("file_id"))


def _read_block(block: Json) -> Json:
    match block:
        case {"type": "text", "text": text}:
            return parts.text(text)
        case {"type": "thinking" | "redacted_thinking"}:
            return parts.reasoning(block.get("thinking", ""))
        case {"type": "image" | "document" as kind, "source": dict(source)}:
            return _read_source("image" if kind == "image" else "file", source)
        case {"type": "search_result"}:
            return _read_source("file", {**block, "type": "content"})
        case {"type": "tool_use"}:
            return parts.tool_call(block.get("id"), block.get("name"), block.get("input"))
        case {"type": "tool_result"}:
            part = parts.tool_response(block.get("tool_use_id"), parts.read_content(block.get("content"), _read_block))
            return {**part, "is_error": True} if block.get("is_error") else part
        case {"type": "server_tool_use" | "mcp_tool_use", "name": name}:
            arguments = parts.decoded(block.get("input"))
            return parts.server_tool_call(block.get("id"), name, {"type": name, "arguments": arguments})
        case {"tool_use_id": call_id}:
            return parts.server_tool_response(call_id, block)
    unknown: Json = parts.readable(block)
    return unknown


def _read_message(message: Json) -> Json:
    return parts.message(message.get("role"), parts.read_content(message.get("content"), _read_block))


def _read_tool(tool: Json) -> Json:
    kind = tool.get("type") or "custom"
    return parts.tool_definition("function" if kind == "custom" else kind, tool, schema_key="input_schema")


def _read_prompt(body: Json) -> Prompt:
    return Prompt(
        messages=[_read_message(message) for message in body["messages"]],
        instructions=parts.read_content(body.get("system"), _read_block),
        tools=[_read_tool(tool) for tool in body.get("tools") or ()],
    )


def _read_reply(body: Json) -> Reply:
    usage = body.get("usage") or {}
    fresh = usage.get("input_tokens")
    read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    for_an_hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")
    reason = body.get("stop_reason")
    content = parts.read_content(body.get("content"), _read_block)
    return Reply(
        [parts.output_message(content, reason)] if content or reason else [],
        {
            conventions.FINISH_REASONS: [reason] if reason else None,
            # Anthropic's input count leaves out the cache, and the conventions' count includes it.
            conventions.INPUT_TOKENS: None if fresh is None else fresh + (read or 0) + (written or 0),
            conventions.OUTPUT_TOKENS: usage.get("output_tokens"),
            conventions.CACHE_READ_TOKENS: read,
            conventions.CACHE_WRITE_TOKENS: written,
            conventions.CACHE_WRITE_1H_TOKENS: for_an_hour or None,
            conventions.REASONING_TOKENS: (usage.get("output_tokens_details") or {}).get("thinking_tokens"),
        },
    )


class _Assembler:
    def __init__(self) -> None:
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    @property
    def complete(self) -> bool:
        return bool(self._message.get("stop_reason"))

    def add(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta = event["delta"]
            if fields := _FIELD_OF_DELTA.get(delta["type"]):
                self._pieces[event["index"], fields[1]].append(delta[fields[0]])
        elif kind == "content_block_start":
            self._blocks[event["index"]] = event["content_block"]
        elif kind == "message_start":
            self._message = event["message"]
            # The output count here is a placeholder, which would pass for the total if the stream stopped short.
            self._usage = {**(self._message.get("usage") or {}), "output_tokens": None}
        elif kind == "message_delta":
            self._message.update(event["delta"])
            # These counts are running totals, not increments.
            self._usage.update((key, count) for key, count in (event.get("usage") or {}).items() if count is not None)

    def body(self) -> Json:
        for (index, name), pieces in self._pieces.items():
            if joined := "".join(pieces):  # a call with no arguments has one empty piece, and keeps its {}
                self._blocks.setdefault(index, {"type": name})[name] = joined
        content = [self._blocks[index] for index in sorted(self._blocks)]
        return {**self._message, "content": content, "usage": self._usage}


MESSAGES = Api(conventions.CHAT, _read_prompt, _read_reply, _Assembler)
