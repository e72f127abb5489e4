"""Tools' definitions, and their arguments and results without the envelopes that frameworks put around them."""

import re
from functools import lru_cache
from typing import Any

from spanscore_collector.case import ToolDefinition
from spanscore_collector.dialects.messages import is_message, read_messages
from spanscore_collector.dialects.values import as_dict, as_list, as_name, as_text, first_of, is_hidden, parse

_CALL_ENVELOPE = frozenset({"args", "kwargs", "sanitize_inputs_outputs"})
_RECEIVERS = ("self", "cls")
_TYPED_VALUES = ("text", "json", "content", "error-text", "error-json")
_GEMINI_TYPES = ("OBJECT", "STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY")
_ERROR_TEXT = re.compile(
    r"""\s*(
        Error\b(?!\ (rate|code|log|count|message|budget|handling)s?\b) | Error\ code:\ \d | ERROR\b | error:
        | [\w.]*(Error|Exception)[:(] | Traceback\ \(most\ recent | An\ error\ occurred
        | Tool\ (execution\ |call\ )?(failed|error) | Tool\ \S+\ not\ found | Unknown\ tool\b
        | Failed\ to\ (invoke|call|execute|run)\b
        # What str() makes of common exceptions, which is all that many loops tell the model.
        | \[(Errno|WinError)\ -?\d+\] | [45]\d\d\ (Client|Server)\ Error: | (Client|Server)\ error\ '[45]
        | HTTP\ Error\ [45]\d\d: | HTTPS?ConnectionPool\( | \d+\ validation\ errors?\ for\b
        # A refusal in one short sentence. A help article or a search that found nothing may begin alike.
        | (?i:failed\ to|unable\ to|could\ not|couldn't|cannot|can't)\ (?!find\b|locate\b)[^\n?]{1,200}\s*\Z
    )""",
    re.VERBOSE,
)
# Haystack and OpenAI Agents put a sentence of their own before the reason.
_PREAMBLE = re.compile(r"\A(Failed to invoke Tool|An error occurred while running the tool)\b.*?\. Error: ", re.DOTALL)
_MAX_CACHED_CHARS = 100_000


def split_arguments(data: Any) -> tuple[list[Any], dict[str, Any]]:
    """The positional and the named arguments of a call."""
    if not isinstance(data, dict):
        return ([] if data is None else [data]), {}
    if data and data.keys() <= _CALL_ENVELOPE and isinstance(data.get("kwargs"), dict):
        return as_list(data.get("args")), data["kwargs"]
    if data.get("type") == "tool_call" and isinstance(data.get("args"), dict):
        return [], data["args"]
    if data.keys().isdisjoint(_RECEIVERS):
        return [], data
    return [], {name: value for name, value in data.items() if name not in _RECEIVERS}


def read_result(value: Any) -> tuple[Any, bool]:
    """What a tool returned, and whether that says it failed."""
    failed = False
    for _ in range(4):
        if isinstance(value, str):
            value = parse(value, scalars=value.startswith('"') and value.endswith('"'))
        inner, flagged = _open_envelope(value)
        failed = failed or flagged
        if inner is value:
            break
        value = inner
    return (None, failed) if is_hidden(value) else (value, failed or _looks_failed(value))


def _open_envelope(value: Any) -> tuple[Any, bool]:
    if isinstance(value, list):
        blocks = [block for block in value if isinstance(block, dict) and _is_text_block(block)]
        if blocks and len(blocks) == len(value):
            return "\n".join(as_text(first_of(block, "text", "json", "content")) for block in blocks), False
    elif isinstance(value, dict):
        if is_message(value) and (messages := read_messages(value, "tool")) and messages[0].role == "tool":
            return messages[0].result, messages[0].failed
        if value.keys() == {"type", "value"} and value["type"] in _TYPED_VALUES:  # Vercel
            return "" if value["value"] is None else value["value"], value["type"].startswith("error")
        if value.keys() == {"id", "name", "response"}:  # Gemini
            return value["response"], False
        if "raw_output" in value and "tool_name" in value:  # LlamaIndex
            return value["raw_output"], value.get("is_error") is True
        if isinstance(value.get("content"), list) and ("isError" in value or "is_error" in value):  # MCP
            return value["content"], first_of(value, "isError", "is_error") is True
    return value, False


def _is_text_block(block: dict[str, Any]) -> bool:
    if block.get("type") == "text":
        return isinstance(first_of(block, "text", "content"), str)
    return len(block) == 1 and ("text" in block or "json" in block)


def _looks_failed(value: Any) -> bool:
    if isinstance(value, dict):
        refused = value.get("success") is False or value.get("ok") is False or value.get("status") == "error"
        return refused or (isinstance(error := value.get("error"), str | dict | bool) and bool(error))
    return isinstance(value, str) and _ERROR_TEXT.match(value) is not None


def failure_message(result: Any) -> str | None:
    if isinstance(result, dict):
        reason = first_of(result, "error", "error_message", "message", "detail")
        reason = reason.get("message", reason) if isinstance(reason, dict) else reason
        result = reason if isinstance(reason, str | dict) else result
    return None if result is None else _PREAMBLE.sub("", as_text(result)) or None


def read_definitions(data: Any) -> tuple[ToolDefinition, ...]:
    """From one tool or a list, as data or as JSON text."""
    if isinstance(data, str) and len(data) <= _MAX_CACHED_CHARS:
        return _cached_definitions(data)
    return _read_definitions(data)


def _read_definitions(data: Any) -> tuple[ToolDefinition, ...]:
    data = parse(data)
    if isinstance(data, list):
        return tuple(tool for entry in data if not isinstance(entry, list) for tool in read_definitions(entry))
    functions = as_list(first_of(as_dict(data), "function_declarations", "functionDeclarations")) or [data]
    return tuple(filter(None, map(_read_definition, functions)))


# An application sends the same definitions with every model call.
_cached_definitions = lru_cache(maxsize=256)(_read_definitions)


def _read_definition(entry: Any) -> ToolDefinition | None:
    function = as_dict(first_of(as_dict(entry), "function", "toolSpec")) or as_dict(entry)
    if not (name := as_name(function.get("name"))):
        return None
    schema = first_of(function, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
    return ToolDefinition(name, as_name(function.get("description")), _json_schema(as_dict(parse(schema))) or None)


def _json_schema(schema: Any, depth: int = 64) -> Any:
    """Gemini spells types in capitals, which JSON Schema does not allow."""
    if isinstance(schema, list):
        return [_json_schema(item, depth - 1) for item in schema] if depth else []
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.lower() if key == "type" and value in _GEMINI_TYPES else _json_schema(value, depth - 1)
        for key, value in (schema.items() if depth else ())
    }
