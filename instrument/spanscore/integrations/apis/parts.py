"""The parts of a message in the GenAI conventions. Images, audio and files are named, never copied."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from spanscore.integrations.apis import Json

_OPAQUE_KEYS = frozenset({"encrypted_content", "encrypted_index", "signature", "cache_control"})
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "safety": "content_filter",
    "content_filtered": "content_filter",
    "guardrail_intervened": "content_filter",
    "tool_calls": "tool_call",
    "tool_use": "tool_call",
    "function_call": "tool_call",
}


def text(content: object) -> Json:
    return {"type": "text", "content": content}


def reasoning(content: object) -> Json:
    return {"type": "reasoning", "content": content}


def blob(modality: str, mime_type: str | None = None) -> Json:
    return {"type": "blob", "modality": modality, "mime_type": mime_type, "content": ""}


def media(modality: str, *, url: str | None = None, file_id: str | None = None) -> Json:
    if url and url[:5].lower() == "data:":
        return blob(modality, url[5:100].partition(",")[0].partition(";")[0])
    if url:
        return {"type": "uri", "modality": modality, "uri": url}
    if file_id:
        return {"type": "file", "modality": modality, "file_id": file_id}
    return blob(modality)


def decoded(value: object) -> object:
    """The data in a JSON text. What a model got wrong, or did not finish, is kept as it was written."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def encoded(data: object) -> str:
    return json.dumps(data, ensure_ascii=False, default=str)


def tool_call(call_id: object, name: object, arguments: object) -> Json:
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": decoded(arguments)}


def tool_response(call_id: object, content: list[Json]) -> Json:
    return {"type": "tool_call_response", "id": call_id, "response": flattened(content)}


def server_tool_call(call_id: object, name: object, details: Json) -> Json:
    """A call of a tool that the provider runs itself."""
    return {"type": "server_tool_call", "id": call_id, "name": name, "server_tool_call": readable(details)}


def server_tool_response(call_id: object, details: Json) -> Json:
    return {"type": "server_tool_call_response", "id": call_id, "server_tool_call_response": readable(details)}


def read_content(content: object, read_part: Callable[[Json], Json]) -> list[Json]:
    """Every API takes either a text or a list of its own kind of parts."""
    if isinstance(content, list):
        return [read_part(part) if isinstance(part, dict) else text(part) for part in content]
    return [] if content is None else [text(content)]


def flattened(content: list[Json]) -> str | list[Json]:
    """Parts that are all text, as one text."""
    if all(part.get("type") == "text" for part in content):
        return "\n".join(str(part["content"]) for part in content)
    return content


def readable(value: Any) -> Any:
    """A part with no form in the conventions, less its encoded files and encrypted state."""
    if isinstance(value, dict):
        if value.get("type") == "base64":
            return blob("file", value.get("media_type"))
        return {key: readable(item) for key, item in value.items() if key not in _OPAQUE_KEYS}
    if isinstance(value, list):
        return [readable(item) for item in value]
    if isinstance(value, str) and value.startswith("data:") and ";base64," in value[:100]:
        return media("file", url=value)
    return value


def holds_blob(content: Iterable[Json]) -> bool:
    return any(
        part.get("type") == "blob" or (isinstance(part.get("response"), list) and holds_blob(part["response"]))
        for part in content
    )


def message(role: object, content: list[Json]) -> Json:
    """Some APIs carry tool results in a user's message, but the user did not say them."""
    from_tools = content and all(part.get("type") == "tool_call_response" for part in content)
    return {"role": "tool" if from_tools else role, "parts": content}


def output_message(content: list[Json], finish_reason: str | None) -> Json:
    said = {"role": "assistant", "parts": content}
    if finish_reason:
        said["finish_reason"] = _FINISH_REASONS.get(finish_reason, finish_reason)
    return said


def tool_definition(kind: str, tool: Json, *, schema_key: str = "parameters") -> Json:
    # Only these fields: a remote tool's definition also carries its credentials.
    definition = {
        "type": kind,
        "name": tool.get("name") or tool.get("server_label") or kind,
        "description": tool.get("description"),
        "parameters": tool.get(schema_key),
    }
    return {key: value for key, value in definition.items() if value is not None}
