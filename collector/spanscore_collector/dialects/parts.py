"""Reads what a message holds: text, requests for tools, and their results."""

from typing import Any

from msgspec import Struct

from spanscore_collector.dialects.values import as_dict, as_name, first_of, is_hidden

_TEXT_TYPES = frozenset({"text", "input_text", "output_text", "refusal", ""})
_CALL_TYPES = frozenset(
    {"tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call", "server_tool_use", "mcp_tool_use"}
)
_RESULT_TYPES = frozenset(
    {
        "tool_call_response",
        "server_tool_call_response",
        "tool-result",
        "function_call_output",
        "custom_tool_call_output",
    }
    | {"tool_result", "mcp_tool_result", "web_search_tool_result", "web_fetch_tool_result"}
    | {"code_execution_tool_result", "bash_code_execution_tool_result"}
)
# Tools that OpenAI runs itself have the request and the result in one part.
_HOSTED_TYPES = frozenset(
    {"file_search_call", "web_search_call", "code_interpreter_call", "mcp_call", "server_tool_call"}
)
PART_TYPES = _TEXT_TYPES | _CALL_TYPES | _RESULT_TYPES | _HOSTED_TYPES
_MEDIA = frozenset(
    {
        "blob",
        "uri",
        "file",
        "file_data",
        "inline_data",
        "fileData",
        "inlineData",
        "document",
        "image",
        "image_url",
        "audio",
        "video",
    }
    | {"input_image", "input_audio", "input_file"}
)
# Gemini and Bedrock give a part no type, but one key that holds it.
_CALL_KEYS = ("function_call", "functionCall", "toolUse")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult")
_RESULT_FIELDS = ("response", "result", "tool_result", "output", "content", "server_tool_call_response")
_HOSTED_RESULT_FIELDS = ("results", "output", "outputs", "error")
_HOSTED_LABELS = frozenset({"id", "type", "status", *_HOSTED_RESULT_FIELDS})
_CALL_ID_KEYS = ("call_id", "toolCallId", "toolUseId", "tool_use_id", "tool_call_id", "id")


class Request(Struct, gc=False):
    """A model's request to call a tool."""

    name: str
    arguments: Any = None
    call_id: str | None = None


class Message(Struct, gc=False):
    """The role is system, user, assistant or tool. Each tool result is a message of its own.

    A user's message with no text held only media, such as a photo.
    """

    role: str
    text: str = ""
    requests: tuple[Request, ...] = ()
    call_id: str | None = None
    result: Any = None
    failed: bool = False
    has_media: bool = False


def read_parts(parts: list[Any], role: str, found: list[Message], listed: list[Request] | None = None) -> None:
    """Appends to `found`. Splits at each tool result, since some producers put a whole exchange into one message.

    `listed` are requests that the message gives beside its parts, which may repeat them.
    """
    texts: list[str] = []
    requests: list[Request] = []
    answered: set[str | None] = set()
    for part in parts:
        if (text := _text_of(part)) is not None:
            if text and not is_hidden(text):
                texts.append(text)
            continue
        request, result = _tool_traffic(part)
        if request:
            requests.append(request)
        if result:
            if texts or requests:
                found.append(Message(role, _joined(texts), tuple(requests)))
                answered.update(request.call_id for request in requests)
                texts, requests = [], []
            found.append(result)
    if listed and answered:
        listed = [request for request in listed if request.call_id not in answered]
    if texts or requests or listed:
        found.append(Message(role, _joined(texts), tuple(listed or requests)))


def _joined(texts: list[str]) -> str:
    """A line for each text, except where a sentence goes on: Anthropic splits one around each citation."""
    pieces = texts[:1]
    for text in texts[1:]:
        goes_on = pieces[-1].endswith(" ") or text.startswith((" ", ". ", ".\n", ",", ";")) or text == "."
        pieces += [text] if goes_on else ["\n", text]
    return "".join(pieces)


def is_readable(part: Any) -> bool:
    return bool(_text_of(part)) or any(_tool_traffic(part))


def is_result(part: Any) -> bool:
    return _tool_traffic(part)[1] is not None


def is_media(part: Any) -> bool:
    return isinstance(part, dict) and (str(part.get("type")) in _MEDIA or not _MEDIA.isdisjoint(part))


def call_id_in(data: dict[str, Any]) -> str | None:
    return as_name(first_of(data, *_CALL_ID_KEYS))


def _text_of(part: Any) -> str | None:
    if not isinstance(part, dict):
        return part if isinstance(part, str) else None
    kind = part.get("type") or ""
    if not isinstance(kind, str) or kind not in _TEXT_TYPES or part.get("thought"):
        return None
    text = part.get("content") or first_of(part, "text", "refusal")
    return text if isinstance(text, str) else None


def _tool_traffic(part: Any) -> tuple[Request | None, Message | None]:
    if not isinstance(part, dict):
        return None, None
    kind = str(part.get("type"))
    if kind in _HOSTED_TYPES:
        return _read_hosted(part, kind)
    if call := part if kind in _CALL_TYPES else first_of(part, *_CALL_KEYS):
        return read_request(call), None
    if result := part if kind in _RESULT_TYPES else as_dict(first_of(part, *_RESULT_KEYS)):
        return None, _read_result(result)
    return None, None


def read_request(call: Any) -> Request | None:
    call = as_dict(as_dict(call).get("tool_call") or call)
    function = as_dict(call.get("function") or call.get("custom")) or call
    name = as_name(function.get("name") or function.get("toolName"))
    if name is None:
        return None
    arguments = first_of(function, "arguments", "args", "input")
    return Request(name, None if is_hidden(arguments) else arguments, call_id_in(call))


def _read_result(part: dict[str, Any]) -> Message:
    result = first_of(part, *_RESULT_FIELDS)
    if result is None and not part.keys().isdisjoint(_RESULT_FIELDS):
        result = ""  # the tool returned nothing, where None would mean "not recorded"
    if part.get("type") == "web_search_tool_result":
        result = None  # Anthropic encrypts the pages that the model read
    failed = part.get("is_error") is True or part.get("isError") is True or part.get("status") == "error"
    return Message("tool", "", (), call_id_in(part), result, failed)


def _read_hosted(part: dict[str, Any], kind: str) -> tuple[Request, Message | None]:
    name, call_id = as_name(part.get("name")) or kind.removesuffix("_call"), call_id_in(part)
    details = as_dict(part.get("server_tool_call")) or part
    arguments = first_of(details, "arguments", "args")
    if arguments is None:
        arguments = {key: value for key, value in details.items() if key not in _HOSTED_LABELS}
    request = Request(name, arguments, call_id)
    result = first_of(details, *_HOSTED_RESULT_FIELDS)
    if kind == "server_tool_call" and result is None:
        return request, None  # a part of its own may follow
    return request, Message(
        "tool", "", (), call_id, result, details.get("status") == "failed" or bool(details.get("error"))
    )
