"""Reads chat messages in the shapes of OpenAI, Anthropic, Gemini, Bedrock, LangChain, Vercel and OpenTelemetry."""

from typing import Any

from spanscore_collector.dialects.parts import (
    PART_TYPES,
    Message,
    call_id_in,
    is_media,
    is_readable,
    is_result,
    read_parts,
    read_request,
)
from spanscore_collector.dialects.reprs import is_object_repr, read_repr
from spanscore_collector.dialects.values import (
    PLACEHOLDER_STARTS,
    as_dict,
    as_list,
    first_of,
    is_hidden,
    parse,
)

_MAX_NESTING = 8

PLAIN_ROLES = ("user", "assistant", "system")
_ROLES = {
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "tool-call", "aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response", "toolmessage", "ipython"), "tool"),
}
# Where requests, responses and framework states keep their messages.
_ENVELOPES = (
    "messages",
    "choices",
    "generations",
    "candidates",
    "contents",
    "message",
    "output",
    "input",
    "prompt",
    "prompts",
)
_PRINTED_MESSAGES = (
    "content=", "role=", "messages=",
    *(f"{start}{kind}Message(" for start in ("", "[") for kind in ("System", "Human", "AI", "Chat")),
)  # fmt: skip


def role_of(value: Any) -> str | None:
    if not isinstance(value, str):
        return None
    return _ROLES.get(value) or _ROLES.get(value.rpartition(".")[2].lower())  # also "MessageRole.USER"


def is_message(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    if "role" not in data:
        data = _unwrapped(data)
    has_body = "content" in data or "parts" in data or "tool_calls" in data or "blocks" in data
    return has_body and role_of(data.get("role") or data.get("type")) is not None


def read_messages(data: Any, role: str) -> list[Message]:
    """The messages in a message, list, request or response. `role` is for those that name none, such as bare text."""
    found: list[Message] = []
    _read(data, role, found, _MAX_NESTING)
    return found


def printed_messages(text: str) -> Any:
    """The data of an object's repr. LangChain prints a message without its class, which only its fields then tell."""
    data = read_repr(text)
    if isinstance(data, dict) and "additional_kwargs" in data and data.keys().isdisjoint(("role", "type")):
        if "tool_call_id" in data:
            return {**data, "role": "tool"}
        if data.get("response_metadata") or "tool_calls" in data or "usage_metadata" in data:
            return {**data, "role": "assistant"}
    elif isinstance(data, dict) and "tool_call_id" in data and "role" not in data:
        return {**data, "role": "tool"}
    return data


def read_numbered_message(fields: dict[str, Any], role: str) -> list[Message]:
    """Reads a message that was flattened into attributes, where a list of parts may be JSON text."""
    content = fields.get("content") or fields.get("contents")
    if isinstance(content, str) and content.startswith('[{"') and fields.get("role") != "tool":
        parts = [part for part in as_list(parse(content)) if "type" in as_dict(part)]
        if any(map(is_readable, parts)):
            content = parts
    found: list[Message] = []
    if fields.get("tool_call_id") and role == "user" and not fields.get("tool_calls"):
        fields = {**fields, "role": "tool"}  # Anthropic's results come in a user message
    read_message({**fields, "content": content}, role_of(fields.get("role")) or role, found)
    return found


def last_text(messages: list[Message], role: str) -> str | None:
    for message in reversed(messages):
        if message.role == role and message.text:
            return message.text
    return None


def turn_so_far(messages: list[Message]) -> list[Message]:
    """What follows the user's last message: the requests for tools that it has led to, and their results."""
    start = len(messages)
    while start and messages[start - 1].role != "user":
        start -= 1
    return messages[start:]


def last_question(messages: list[Message]) -> str | None:
    """What the user said last. A turn of media alone has no question, rather than that of the turn before."""
    wordless = False
    for message in reversed(messages):
        if message.role == "user":
            if message.text:
                return message.text
            wordless = True
        elif wordless and message.role == "assistant" and not message.requests:
            break
    return None


def _read(data: Any, role: str, found: list[Message], depth: int) -> None:
    if isinstance(data, str):
        if data.startswith(_PRINTED_MESSAGES) and is_object_repr(data):
            _read(printed_messages(data), role, found, depth)
        elif data and not is_hidden(data):
            found.append(Message(role, data))
    elif isinstance(data, list) and depth:
        if len(data) == 2 and isinstance(data[1], str) and (named := role_of(data[0])):
            found.append(Message(named, data[1]))
        else:
            for item in data:
                if type(item) is dict and (plain := _plain_message(item)):
                    found.append(plain)
                else:
                    _read(item, role, found, depth - 1)
    elif isinstance(data, dict) and depth:
        _read_dict(data, role, found, depth - 1)


def _plain_message(data: dict[str, Any]) -> Message | None:
    """Most messages are a role and one text, and need none of the general reader's questions."""
    role, text, parts = data.get("role"), data.get("content"), data.get("parts")
    if role not in PLAIN_ROLES or data.get("tool_calls") or data.get("function_call"):
        return None
    if type(parts) is list and len(parts) == 1 and type(part := parts[0]) is dict and part.get("type") == "text":
        text = part.get("content")
    elif parts:
        return None
    return Message(role, text) if type(text) is str and text[:1] not in PLACEHOLDER_STARTS else None


def _read_dict(data: dict[str, Any], role: str, found: list[Message], depth: int) -> None:
    if "role" not in data:
        data = _unwrapped(data)
    kind = data.get("type")
    if named := role_of(data.get("role") or kind):
        if kind != "function" or "function" not in data:  # else a tool's definition
            read_message(data, named, found)
    elif isinstance(kind, str) and kind in PART_TYPES:
        read_parts([data], role, found)
    elif key := next((key for key in _ENVELOPES if data.get(key)), None):
        if role == "user":
            config = as_dict(data.get("config"))
            system = first_of(data, "system", "instructions", "system_instruction") or config.get("system_instruction")
            _read(system, "system", found, depth)
        inner = data[key]
        alternatives = key in ("choices", "candidates") and isinstance(inner, list)
        _read(inner[0] if alternatives else inner, role, found, depth)
    elif "kwargs" in data and "args" in data and len(data) == 2:  # a function's arguments
        before = len(found)
        _read(data["kwargs"], role, found, depth)
        _read(as_list(data["args"])[: len(found) == before], role, found, depth)
    elif isinstance(data.get("content"), dict):
        _read(data["content"], role, found, depth)
    elif "content" in data or "parts" in data or "tool_calls" in data:
        read_message(data, role, found)
    else:
        read_parts([data], role, found)


def _unwrapped(data: dict[str, Any]) -> dict[str, Any]:
    """LangChain has two serialised forms that keep the message one level down."""
    if "lc" in data and isinstance(fields := data.get("kwargs"), dict):
        return {**fields, "type": (as_list(data.get("id")) or [None])[-1]}
    if isinstance(fields := data.get("data"), dict) and "content" in fields and role_of(data.get("type")):
        return {**fields, "type": data["type"]}
    return data


def read_message(data: dict[str, Any], role: str, found: list[Message]) -> None:
    """Appends what one message holds."""
    body = data.get("parts") or data.get("content")
    if body is None:
        body = first_of(data, "blocks", "refusal", "text")
    if role == "tool" and not (isinstance(body, list) and any(map(is_result, body))):
        if not (isinstance(body, dict) and body.get("type") == "function"):  # Langfuse lists definitions as messages
            found.append(Message("tool", "", (), call_id_in(data), body or "", data.get("status") == "error"))
        return
    listed = data.get("tool_calls") or ([data["function_call"]] if data.get("function_call") else None)
    requests = [request for call in as_list(parse(listed)) if (request := read_request(call))] if listed else None
    parts = body if isinstance(body, list) else [body]
    before = len(found)
    read_parts(parts, role, found, requests)
    # Some instrumentors drop the media, and leave a message with no parts.
    if role == "user" and (data.get("parts") == [] or any(map(is_media, parts))):
        if len(found) == before:
            found.append(Message("user"))
        found[-1].has_media = True
