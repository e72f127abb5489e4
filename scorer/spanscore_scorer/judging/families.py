"""Tells whether a judge is related to the model that it judges, as judges tend to favour their own kind."""

import re

# The first match wins, so that a model tuned or distilled from another is counted with its maker's.
_FAMILIES = {
    "deepseek": r"deepseek",
    "anthropic": r"claude|anthropic",
    "google": r"gemini|gemma|palm",
    "qwen": r"qwen|qwq",
    "mistral": r"mi[sx]tral|ministral|magistral|codestral|devstral|pixtral",
    "meta": r"(?<!o)llama",
    "xai": r"grok",
    "cohere": r"\bcommand\b|cohere",
    "microsoft": r"\bphi-?\d",
    "amazon": r"\bnova\b|\btitan\b",
    "moonshot": r"kimi",
    "zhipu": r"glm",
    "openai": r"gpt|\bo\d\b|codex|davinci",
}


def same_family(judge_model: str, judged_model: str | None) -> bool:
    """Goes by the names, whatever provider prefix they have. Unknown names are related only if they are equal."""
    return judged_model is not None and _family(judge_model) == _family(judged_model)


def _family(model: str) -> str:
    name = model.lower().rpartition("/")[2]
    return next((family for family, pattern in _FAMILIES.items() if re.search(pattern, name)), name)
