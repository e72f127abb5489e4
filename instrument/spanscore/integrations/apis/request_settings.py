"""A request's settings. The APIs' names for them do not clash, so one table serves all."""

from collections.abc import Callable, Iterator
from typing import Any

from spanscore import conventions
from spanscore.integrations.apis import Json


def _texts(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _output_type(value: Json) -> str | None:
    kind = (value.get("format") or value).get("type")
    return "json" if kind in ("json_schema", "json_object") else kind


def _id(value: str | Json) -> str | None:
    return value if isinstance(value, str) else value.get("id")


_SETTINGS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "model": (conventions.REQUEST_MODEL, str),
    "temperature": ("gen_ai.request.temperature", float),
    "top_p": ("gen_ai.request.top_p", float),
    "top_k": ("gen_ai.request.top_k", int),
    "frequency_penalty": ("gen_ai.request.frequency_penalty", float),
    "presence_penalty": ("gen_ai.request.presence_penalty", float),
    "seed": ("gen_ai.request.seed", int),
    "n": ("gen_ai.request.choice.count", int),
    "stream": ("gen_ai.request.stream", bool),
    "max_tokens": ("gen_ai.request.max_tokens", int),
    "max_completion_tokens": ("gen_ai.request.max_tokens", int),
    "max_output_tokens": ("gen_ai.request.max_tokens", int),
    "stop": (conventions.STOP_SEQUENCES, _texts),
    "stop_sequences": (conventions.STOP_SEQUENCES, _texts),
    "response_format": ("gen_ai.output.type", _output_type),
    "text": ("gen_ai.output.type", _output_type),
    "output_config": ("gen_ai.output.type", _output_type),
    "previous_response_id": ("gen_ai.request.previous_response.id", str),
    "conversation": (conventions.CONVERSATION_ID, _id),
    "dimensions": ("gen_ai.embeddings.dimension.count", int),
    "encoding_format": ("gen_ai.request.encoding_formats", _texts),
}
_GROUPS = ("generationConfig", "inferenceConfig", "options")
"""Where Gemini, Bedrock and Ollama keep theirs."""
_OTHER_NAMES = {
    "topP": "top_p",
    "topK": "top_k",
    "candidateCount": "n",
    "maxTokens": "max_tokens",
    "maxOutputTokens": "max_tokens",
    "num_predict": "max_tokens",
    "stopSequences": "stop",
}


def read(body: Json) -> Iterator[tuple[str, object]]:
    for key, value in body.items():
        if key in _GROUPS and isinstance(value, dict):
            yield from read({_OTHER_NAMES.get(name) or name: given for name, given in value.items()})
        elif key in _SETTINGS and value is not None:
            attribute, convert = _SETTINGS[key]
            try:
                yield attribute, convert(value)
            except (TypeError, ValueError, AttributeError):
                continue  # the provider will refuse it, and that error is the one to record
