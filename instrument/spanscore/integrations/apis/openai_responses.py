"""OpenAI's Responses API."""

from collections import defaultdict

from spanscore import conventions
from spanscore.integrations.apis import Api, Json, Prompt, Reply, parts

_LAST_EVENTS = frozenset({"response.completed", "response.incomplete", "response.failed"})
_DELTA_EVENTS = frozenset(
    {
        "response.output_text.delta",
        "response.refusal.delta",
        "response.function_call_arguments.delta",
        "response.custom_tool_call_input.delta",
        "response.reasoning_summary_text.delta",
        "response.reasoning_text.delta",
    }
)
_HOSTED_CALLS = frozenset({"web_search_call", "file_search_call", "code_interpreter_call", "mcp_call"})
_HOSTED_RESULT_FIELDS = ("results", "output", "outputs", "error")


def _read_part(part: Json) -> Json:
    match part:
        case {"text": text} | {"refusal": text}:
            return parts.text(text)
        case {"type": "input_image" | "computer_screenshot"}:
            return parts.media("image", url=part.get("image_url"), file_id=part.get("file_id"))
        case {"type": "input_file"}:
            return parts.media("file", url=part.get("file_url"), file_id=part.get("file_id"))
        case {"type": "input_audio"}:
            return parts.blob("audio")
    unknown: Json = parts.readable(part)
    return unknown


def _read_hosted_call(item: Json) -> list[Json]:
    kind = item["type"].removesuffix("_call")
    asked = {key: value for key, value in item.items() if key not in _HOSTED_RESULT_FIELDS}
    found = {key: item[key] for key in _HOSTED_RESULT_FIELDS if item.get(key)}
    call = parts.server_tool_call(item.get("id"), item.get("name") or kind, {**asked, "type": kind})
    return [call, parts.server_tool_response(item.get("id"), {**found, "type": kind})] if found else [call]


def _read_item(item: Json) -> Json:
    """One item of the input or the output, as a message."""
    kind = item.get("type") or "message"
    if kind == "message":
        return {"role": item.get("role"), "parts": parts.read_content(item.get("content"), _read_part)}
    if kind.endswith("_call_output"):
        output = item.get("output")
        content = parts.read_content([output] if isinstance(output, dict) else output, _read_part)
        return {"role": "tool", "parts": [parts.tool_response(item.get("call_id"), content)]}
    if kind == "reasoning":
        content = [parts.reasoning(part.get("text")) for part in item.get("content") or item.get("summary") or ()]
    elif kind == "image_generation_call":
        content = [parts.blob("image")]
    elif kind in _HOSTED_CALLS:
        content = _read_hosted_call(item)
    elif "call_id" in item:
        arguments = next((item[key] for key in ("arguments", "input", "action", "operation") if key in item), None)
        content = [parts.tool_call(item["call_id"], item.get("name") or kind.removesuffix("_call"), arguments)]
    else:
        content = [parts.readable(item)]
    return {"role": "assistant", "parts": content}


def _read_prompt(body: Json) -> Prompt:
    items = body.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    return Prompt(
        messages=[message for message in map(_read_item, items) if message["parts"]],
        instructions=parts.read_content(body.get("instructions"), _read_part),
        tools=[parts.tool_definition(tool.get("type", "function"), tool) for tool in body.get("tools") or ()],
    )


def _finish_reason(body: Json, content: list[Json]) -> str | None:
    match body.get("status"):
        case "completed":
            return "tool_call" if any(part.get("type") == "tool_call" for part in content) else "stop"
        case "incomplete":
            return (body.get("incomplete_details") or {}).get("reason") or "incomplete"
        case "failed":
            return "error"
    return None


def _read_reply(body: Json) -> Reply:
    content = [part for item in body.get("output") or () for part in _read_item(item)["parts"]]
    reason = _finish_reason(body, content)
    usage = body.get("usage") or {}
    input_details = usage.get("input_tokens_details") or {}
    return Reply(
        [parts.output_message(content, reason)] if content or reason else [],
        {
            conventions.FINISH_REASONS: [reason] if reason else None,
            conventions.INPUT_TOKENS: usage.get("input_tokens"),
            conventions.OUTPUT_TOKENS: usage.get("output_tokens"),
            conventions.CACHE_READ_TOKENS: input_details.get("cached_tokens"),
            conventions.CACHE_WRITE_TOKENS: input_details.get("cache_write_tokens"),
            conventions.REASONING_TOKENS: (usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
        },
    )


def _filled(item: Json, text: str) -> Json:
    """An item that the stream never finished, with the text that it had sent for it."""
    match item.get("type"):
        case "message" | "reasoning":
            return {**item, "content": [{"text": text}]}
        case _:
            return {**item, "arguments": text}


class _Assembler:
    """The last event holds the whole response; the deltas matter when the stream stops short of it."""

    def __init__(self) -> None:
        self.complete = False
        self._response: Json = {}
        self._items: dict[int, Json] = {}
        self._deltas: defaultdict[int, list[str]] = defaultdict(list)

    def add(self, event: Json) -> None:
        kind, index = event.get("type"), event.get("output_index") or 0
        if kind in _DELTA_EVENTS:
            self._deltas[index].append(event["delta"])
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._items[index] = event["item"]
            self._deltas.pop(index, None)
        elif "response" in event:
            self._response = event["response"]
            self.complete = kind in _LAST_EVENTS

    def body(self) -> Json:
        if self.complete and self._response.get("output"):
            return self._response
        items = dict(self._items)
        for index, pieces in self._deltas.items():
            items[index] = _filled(items.get(index, {"type": "message"}), "".join(pieces))
        return {**self._response, "output": [items[index] for index in sorted(items)]}


RESPONSES = Api(conventions.CHAT, _read_prompt, _read_reply, _Assembler)
