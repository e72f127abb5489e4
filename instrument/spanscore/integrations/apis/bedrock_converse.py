"""Amazon Bedrock's Converse API. Each block and event is an object whose one key says what it is."""

from collections import defaultdict

from spanscore import conventions
from spanscore.integrations.apis import Api, Json, Prompt, Reply, parts


def _read_tool_result(result: Json) -> Json:
    content = _read_blocks(result.get("content"))
    part = parts.tool_response(result.get("toolUseId"), content)
    return {**part, "is_error": True} if result.get("status") == "error" else part


def _read_block(block: Json) -> Json:
    match block:
        case {"text": text} | {"guardContent": {"text": {"text": text}}} | {"document": {"source": {"text": text}}}:
            return parts.text(text)
        case {"json": data}:
            return parts.text(parts.encoded(data))
        case {"toolUse": dict(call)}:
            return parts.tool_call(call.get("toolUseId"), call.get("name"), call.get("input") or {})
        case {"toolResult": dict(result)}:
            return _read_tool_result(result)
        case {"reasoningContent": dict(thought)}:
            return parts.reasoning((thought.get("reasoningText") or {}).get("text", ""))
        case {"citationsContent": {"content": list(quoted)}} | {"searchResult": {"content": list(quoted)}}:
            return parts.text(parts.flattened(_read_blocks(quoted)))
    kind = next(iter(block), "file")
    return parts.blob(kind if kind in ("image", "audio", "video") else "file")


def _read_blocks(blocks: list[Json] | None) -> list[Json]:
    return [_read_block(block) for block in blocks or () if "cachePoint" not in block]


def _read_prompt(body: Json) -> Prompt:
    tools = [tool["toolSpec"] for tool in (body.get("toolConfig") or {}).get("tools") or () if "toolSpec" in tool]
    return Prompt(
        messages=[parts.message(said["role"], _read_blocks(said["content"])) for said in body.get("messages") or ()],
        instructions=_read_blocks(body.get("system")),
        tools=[
            parts.tool_definition("function", {**tool, "parameters": tool["inputSchema"].get("json")}) for tool in tools
        ],
    )


def _read_reply(body: Json) -> Reply:
    usage, reason = body.get("usage") or {}, body.get("stopReason")
    fresh = usage.get("inputTokens")
    read, written = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
    for_an_hour = [cache["inputTokens"] for cache in usage.get("cacheDetails") or () if cache.get("ttl") == "1h"]
    content = _read_blocks(((body.get("output") or {}).get("message") or {}).get("content"))
    return Reply(
        [parts.output_message(content, reason)] if content or reason else [],
        {
            conventions.FINISH_REASONS: [reason] if reason else None,
            # Bedrock's input count leaves out the cache, and the conventions' count includes it.
            conventions.INPUT_TOKENS: None if fresh is None else fresh + (read or 0) + (written or 0),
            conventions.OUTPUT_TOKENS: usage.get("outputTokens"),
            conventions.CACHE_READ_TOKENS: read,
            conventions.CACHE_WRITE_TOKENS: written,
            conventions.CACHE_WRITE_1H_TOKENS: sum(for_an_hour) or None,
        },
    )


class _Assembler:
    def __init__(self) -> None:
        self._end: Json = {}
        self._calls: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    @property
    def complete(self) -> bool:
        return "stopReason" in self._end

    def add(self, event: Json) -> None:
        match event:
            case {"contentBlockDelta": {"delta": delta, "contentBlockIndex": index}}:
                self._add_delta(index, delta)
            case {"contentBlockStart": {"start": {"toolUse": call}, "contentBlockIndex": index}}:
                self._calls[index] = call
                self._pieces[index, "toolUse"].append("")
            case {"messageStop": last} | {"metadata": last}:
                self._end.update(last)

    def _add_delta(self, index: int, delta: Json) -> None:
        match delta:
            case {"text": piece}:
                self._pieces[index, "text"].append(piece)
            case {"toolUse": {"input": piece}}:
                self._pieces[index, "toolUse"].append(piece)
            case {"reasoningContent": {"text": piece}}:
                self._pieces[index, "reasoningContent"].append(piece)

    def _block(self, index: int, kind: str, text: str) -> Json:
        if kind == "toolUse":
            return {kind: {**self._calls.get(index, {}), "input": text}}
        return {kind: text if kind == "text" else {"reasoningText": {"text": text}}}

    def body(self) -> Json:
        content = [self._block(index, kind, "".join(pieces)) for (index, kind), pieces in self._pieces.items()]
        return {**self._end, "output": {"message": {"content": content}}}


CONVERSE = Api(conventions.CHAT, _read_prompt, _read_reply, _Assembler)
