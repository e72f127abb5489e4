"""Reads a producer that no dialect names, by what its attributes and its operation are called."""

import re
from functools import lru_cache

from spanscore_collector.dialects.fields import Field, Kind

_CACHE = r"cache_?"
_ENDINGS: list[tuple[Field, str]] = [
    ("cache_read", rf"({_CACHE}read|cached)_(input_|prompt_)?tokens|input_tokens_cached"),
    ("cache_write", rf"{_CACHE}(write|creation)_(input_)?tokens"),
    ("input_tokens", r"(input|prompt)_token(s|_count)|token(s|_count|_usage)_(in|input|prompt)"),
    ("output_tokens", r"(output|completion)_token(s|_count)|token(s|_count|_usage)_(out|output|completion)"),
    ("model", r"model(_name|_id)?"),
    ("tool_name", r"tool_(call_)?name"),
    ("call_id", r"tool_(call|use)_id"),
    ("input", r"tool_(call_)?(args|arguments|input|params|parameters)"),
    ("output", r"tool_(call_)?(result|output|response)"),
    ("type", r"(span|run|step|observation|component)_(type|kind)|subtype"),
    ("documents", r"(rag|retrieval|retriever|retrieved)_(documents|docs|chunks)"),
    ("query", r"(rag|retrieval|retriever)_query"),
    ("system", r"system_(prompt|instructions?)"),
    ("output", r"(output|response)_messages|(output|completion|response|reply)(_text)?|answer"),
    ("input", r"input_messages|messages|prompt|input|question"),
]
_PATTERNS = [(field, re.compile(rf"(?:^|_)(?:{ending})(?:_json)?$")) for field, ending in _ENDINGS]
_OF_A_TOOL: list[tuple[Field, re.Pattern[str]]] = [
    ("input", re.compile(r"(?:^|[._])(?:args|arguments|params|parameters)$")),
    ("output", re.compile(r"(?:^|[._])(?:result|return_value)$")),
]
"""Names that are too common to mean anything, but on a span that is known to be a tool's."""
_UNRELATED = re.compile(r"^(http|rpc|db|messaging|device|host|spanscore)_|(^|_)(max|total|aggregated|audio|cost|has)_")
_COUNT = re.compile("usage|token")
_TEXT_FIELDS = ("input", "output", "system")
_SEPARATOR = re.compile(r"[^A-Za-z0-9]+|(?<=[a-z])(?=[A-Z])")
_NO_CHAT = frozenset(
    {"rerank", "image", "images", "audio", "speech", "transcription", "moderation", "evaluation", "count"}
)
_TYPES: dict[str, Kind] = {
    "tool": "tool", "retrieval": "retriever", "agent": "agent", "guardrail": "guardrail",
    "llm": "llm", "model": "llm", "generation": "llm", "embedding": "embedding",
}  # fmt: skip
_AGENT = frozenset({"agent", "workflow", "crew", "swarm", "team"})
_MODEL = frozenset({"llm", "model", "completion", "inference"})


def locate(names: tuple[str, ...]) -> dict[Field, str]:
    """The attribute that most likely holds each field."""
    found: dict[Field, str] = {}
    for (_, field), name in sorted((guess, name) for name in names if (guess := _field_of(name))):
        found.setdefault(field, name)
    if "function_name" in names and not {"function_args", "function_arguments"}.isdisjoint(names):
        found.setdefault("tool_name", "function_name")  # alone, it is as often a trace of any code
    if "tool_name" in found and "model" not in found:
        for field, pattern in _OF_A_TOOL:
            if field not in found and (plain := next(filter(pattern.search, names), None)):
                found[field] = plain
    return found


@lru_cache(maxsize=4096)
def _field_of(name: str) -> tuple[int, Field] | None:
    """With its rank: of two attributes for one field, the more telling name counts."""
    words = _SEPARATOR.sub("_", name).lower()
    if _UNRELATED.search(words):
        return None
    for rank, (field, pattern) in enumerate(_PATTERNS):
        if pattern.search(words):
            return None if field in _TEXT_FIELDS and _COUNT.search(words) else (rank, field)
    return None


def is_model_work(at: dict[Field, str]) -> bool:
    """Whether a span in no known dialect has what those of an LLM application do."""
    is_call = "model" in at and ("input_tokens" in at or "output_tokens" in at)
    is_typed = "type" in at and ("input" in at or "output" in at)
    if is_call or is_typed or "tool_name" in at or "documents" in at:
        return True
    return _SEPARATOR.sub("_", at.get("input", "")).lower().endswith("user_prompt")


def kind_named(declared: object) -> Kind | None:
    """What a producer says that its span is, such as TOOL or InMemoryRetriever. A UserModel is something else."""
    name = str(declared).lower().removesuffix("_call").removesuffix("_run")
    return "retriever" if name.endswith("retriever") else _TYPES.get(name)


def kind_by_shape(operation: str, at: dict[Field, str]) -> Kind:
    """`operation` is what the producer calls the work. It only rules kinds out: the fields decide."""
    words = set(_SEPARATOR.split(operation.lower()))
    if any(word.startswith("embed") for word in words):
        return "embedding"
    if "tool_name" in at and ("tool" in words or "model" not in at):
        return "tool"
    if not words.isdisjoint(_AGENT) and words.isdisjoint(_MODEL):
        return "step" if "create" in words else "agent"
    if "model" in at and not at.keys().isdisjoint(("output_tokens", "prompt", "reply", "output")):
        return "llm" if "chat" in words or words.isdisjoint(_NO_CHAT) else "step"
    return "retriever" if "documents" in at else "step"
