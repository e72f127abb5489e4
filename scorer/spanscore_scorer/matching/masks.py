"""Redaction leaves a placeholder such as [email:1f3c] in a trace, and a check has to allow for what it hides."""

import re

_PLACEHOLDER = re.compile(r"\[(secret|email|phone|card|ssn|redacted|withheld):[0-9a-f]{2,12}\]")


def masked_kinds(text: str) -> frozenset[str]:
    """The labels of the placeholders in a text."""
    return frozenset(_PLACEHOLDER.findall(text))


def placeholders(text: str) -> list[str]:
    return [found[0] for found in _PLACEHOLDER.finditer(text)]
