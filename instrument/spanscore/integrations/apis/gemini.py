"""Gemini's generateContent, on the Gemini API and on Vertex AI."""

import re
from functools import lru_cache
from itertools import groupby
from typing import Any

from spanscore import conventions
from spanscore.integrations.apis import Api, Json, Prompt, Reply, parts

_RESULT_KEYS = ("result", "output", "content")
"""A function's response must be an object, so clients put any other value under one of these."""


@lru_cache(maxsize=256)
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def _field(holder: Json, name: str) -> Any:
    """The API takes each name in either of its spellings, and clients mix them."""
    return holder.get(name) or holder.get(_snake_case(name))


def _read_function_response(given: Json) -> Json:
    response = given.get("response") or {}
    part = {"type": "tool_call_response", "id": given.get("id"), "response": parts.readable(response)}
    if len(response) == 1:
        [(key, value)] = part["response"].items()
        if key in _RESULT_KEYS:
            part["response"] = value
        elif key == "error":
            part["is_error"] = True
    return part


def _read_part(part: Json) -> Json:
    if (text := part.get("text")) is not None:
        return parts.reasoning(text) if part.get("thought") else parts.text(text)
    if call := _field(part, "functionCall"):
        return parts.tool_call(call.get("id"), call.get("name"), call.get("args") or {})
    if response := _field(part, "functionResponse"):
        return _read_function_response(response)
    if file := _field(part, "inlineData") or _field(part, "fileData"):
        mime_type = _field(file, "mimeType") or ""
        modality = mime_type.partition("/")[0] if mime_type.startswith(("image", "audio", "video")) else "file"
        uri = _field(file, "fileUri")
        return parts.media(modality, url=uri) if uri else parts.blob(modality, mime_type)
    if code := _field(part, "executableCode"):
        return parts.server_tool_call(code.get("id"), "code_execution", {"type": "code_execution", **code})
    if outcome := _field(part, "codeExecutionResult"):
        return parts.server_tool_response(outcome.get("id"), {"type": "code_execution", **outcome})
    return {"type": "unknown"}


def _read_parts(content: Json | None) -> list[Json]:
    given = (content or {}).get("parts") or []
    return parts.read_content(given if isinstance(given, list) else [given], _read_part)


def _read_message(content: Json) -> Json:
    return parts.message("assistant" if content.get("role") == "model" else "user", _read_parts(content))


def _read_tools(tool: Json) -> list[Json]:
    functions = [
        {**function, "parameters": function.get("parameters") or _field(function, "parametersJsonSchema")}
        for function in _field(tool, "functionDeclarations") or ()
    ]
    hosted = [kind for name in tool if (kind := _snake_case(name)) != "function_declarations"]
    return [
        *(parts.tool_definition("function", function) for function in functions),
        *(parts.tool_definition(kind, {}) for kind in hosted),
    ]


def _read_prompt(body: Json) -> Prompt:
    return Prompt(
        messages=[_read_message(content) for content in body["contents"]],
        instructions=_read_parts(_field(body, "systemInstruction")),
        tools=[definition for tool in body.get("tools") or () for definition in _read_tools(tool)],
    )


def _read_grounding(grounding: Json | None) -> list[Json]:
    """A search that Google ran for the model, as a call of a tool of the provider's own."""
    if not grounding or not (found := grounding.get("groundingChunks")):
        return []
    queries = grounding.get("webSearchQueries")
    name = "google_search" if queries else "retrieval"
    asked = {"type": name, "queries": queries or grounding.get("retrievalQueries")}
    return [
        parts.server_tool_call(name, name, asked),
        parts.server_tool_response(name, {"type": name, "results": found}),
    ]


def _read_candidate(candidate: Json) -> Json:
    content = _read_grounding(candidate.get("groundingMetadata")) + _read_parts(candidate.get("content"))
    reason = (candidate.get("finishReason") or "").lower()
    asks = reason == "stop" and any(part["type"] == "tool_call" for part in content)
    return parts.output_message(content, "tool_call" if asks else reason)


def _read_reply(body: Json) -> Reply:
    candidates, usage = body.get("candidates") or (), body.get("usageMetadata") or {}
    attributes = {
        conventions.RESPONSE_ID: body.get("responseId"),
        conventions.RESPONSE_MODEL: body.get("modelVersion"),
        conventions.FINISH_REASONS: [reason for found in candidates if (reason := found.get("finishReason"))] or None,
    }
    if "promptTokenCount" in usage:  # a count of zero is left out, and thoughts are counted apart from the reply
        attributes |= {
            conventions.INPUT_TOKENS: usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0),
            conventions.OUTPUT_TOKENS: usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0),
            conventions.CACHE_READ_TOKENS: usage.get("cachedContentTokenCount"),
            conventions.REASONING_TOKENS: usage.get("thoughtsTokenCount"),
        }
    return Reply([_read_candidate(candidate) for candidate in candidates], attributes)


class _Assembler:
    """Each event is a whole response that holds the next parts."""

    def __init__(self) -> None:
        self._response: Json = {}
        self._candidates: dict[int, Json] = {}
        self._parts: dict[int, list[Json]] = {}

    @property
    def complete(self) -> bool:
        if not self._candidates:
            return "blockReason" in self._response.get("promptFeedback", ())
        return all(candidate.get("finishReason") for candidate in self._candidates.values())

    def add(self, event: Json) -> None:
        self._response.update(event)
        for update in event.get("candidates") or ():
            index = update.get("index") or 0
            self._candidates.setdefault(index, {}).update(update)
            self._parts.setdefault(index, []).extend((update.get("content") or {}).get("parts") or ())

    def body(self) -> Json:
        candidates = [
            {**candidate, "content": {"parts": _joined(self._parts[index])}}
            for index, candidate in sorted(self._candidates.items())
        ]
        response = {**self._response, "candidates": candidates}
        if not self.complete:  # the counts so far would pass for the total
            response.pop("usageMetadata", None)
        return response


def _joined(pieces: list[Json]) -> list[Json]:
    joined: list[Json] = []
    for thought, run in groupby(pieces, lambda part: bool(part.get("thought")) if "text" in part else None):
        if thought is None:
            joined += run
        elif text := "".join(part["text"] for part in run):
            joined.append({"text": text, "thought": thought})
    return joined


GENERATE_CONTENT = Api("generate_content", _read_prompt, _read_reply, _Assembler)
