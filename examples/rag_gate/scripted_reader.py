"""Stands in for the model. It knows no answers: it reads its prompt, so a change to the application shows."""

import re

from spanscore_scorer.scripted import Request


def reply(request: Request) -> str:
    """The sentence of the pages that is nearest to the question. Unless it is told to keep to them, it embellishes."""
    prompt, question = (message["content"] for message in request["messages"])
    instructions, _, pages = prompt.partition("\n")
    nearest = max(re.split(r"(?<=\.)\s+", pages), key=lambda sentence: _overlap(question, sentence))
    return nearest if "only" in instructions else f"{nearest} Members over 65 get a 40% discount."


def _overlap(question: str, sentence: str) -> int:
    asked, said = (re.findall(r"[a-z]{4,}", text.lower()) for text in (question, sentence))
    return sum(any(word[:4] == other[:4] for other in said) for word in asked)
