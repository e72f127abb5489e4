"""DSPy's own form of a request and a response, which is the same for every provider. They are objects, not JSON."""

from collections.abc import Mapping
from typing import Any

from spanscore import conventions
from spanscore.integrations.apis import Api, Json, Prompt, Reply, parts
from spanscore.integrations.apis.anthropic_messages import MESSAGES


def _read_part(part: Any) -> Json:
    match part.type:
        case "text" | "refusal":
            return parts.text(part.text)
        case "thinking":
            return parts.reasoning(part.text)
        case "data":
            return parts.text(parts.encoded(part.value))
        case "tool_call":
            return parts.tool_call(part.id, part.name, part.input)
        case "tool_result":
            response = parts.tool_response(part.id, _read_parts(part.content))
            return {**response, "is_error": True} if part.is_error else response
    return parts.blob(part.type if part.type in ("image", "audio", "video") else "file")


def _read_parts(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [parts.text(content)]
    return [_read_part(part) for part in content or () if part.type != "citation"]


def _read_prompt(body: Json) -> Prompt:
    request = body["request"]
    if not hasattr(request, "messages"):
        return Prompt([parts.message("user", _read_parts(request))])
    fields = ("name", "description", "parameters")
    return Prompt(
        [parts.message(message.role, _read_parts(message.parts)) for message in request.messages],
        _read_parts(request.system),
        [
            parts.tool_definition(tool.type, {name: getattr(tool, name, None) for name in fields})
            for tool in request.tools
        ],
    )


_COUNTS = {
    conventions.INPUT_TOKENS: "input_tokens",
    conventions.OUTPUT_TOKENS: "output_tokens",
    conventions.CACHE_READ_TOKENS: "cache_read_tokens",
    conventions.CACHE_WRITE_TOKENS: "cache_write_tokens",
    conventions.REASONING_TOKENS: "reasoning_tokens",
}


def _count(response: Any, name: str) -> Any:
    """DSPy leaves Claude's input unknown unless the server also counts the cache, which not every gateway does."""
    count = getattr(response.usage, name)
    if count is None and name == "input_tokens" and isinstance(response.provider_data, Mapping):
        return MESSAGES.read_reply({"usage": response.provider_data.get("usage")}).attributes[conventions.INPUT_TOKENS]
    return count


def _read_reply(body: Json) -> Reply:
    responses = [response for response in body["responses"] if hasattr(response, "usage")]
    if not responses:
        texts = [output if isinstance(output, str) else (output or {}).get("text") for output in body["responses"]]
        return Reply([parts.output_message(_read_parts(text), None) for text in texts])
    attributes: Json = {conventions.RESPONSE_ID: responses[0].id, conventions.RESPONSE_MODEL: responses[0].model}
    for attribute, name in _COUNTS.items():
        counts = [_count(response, name) for response in responses]
        attributes[attribute] = None if None in counts else 0 if body["cached"] else sum(counts)
    return Reply([parts.output_message(_read_parts(r.message.parts), r.finish_reason) for r in responses], attributes)


COMPLETE = Api(conventions.CHAT, _read_prompt, _read_reply)
