"""Masks what leaves for a judge, and gives the values back to what the judge replies."""

import json
import re
from itertools import islice
from typing import Any

from spanscore.redaction.redactor import Redactor, unmasked
from spanscore_scorer.judging.prompts import Prompt, rewritten

_OBJECT_START = re.compile(r'\{\s*"')
_MOST_OBJECTS = 2000


class Veil:
    """So a quote is still found in the evidence, and a simulated user still tells the application their address."""

    def __init__(self, redactor: Redactor) -> None:
        self._originals: dict[str, str] = {}
        self._redactor = redactor.noting(self._originals)

    def mask(self, text: str) -> str:
        """A prompt shows JSON among words, such as a tool's name. It is masked by its keys, as it is in a trace."""
        if not self._redactor.might_match(text.encode(errors="replace")):
            return text
        pieces, done = [], 0
        for start in islice(
            (found.start() for found in _OBJECT_START.finditer(text) if found.start() >= done), _MOST_OBJECTS
        ):
            try:
                end = json.JSONDecoder().raw_decode(text, start)[1]
            except (ValueError, RecursionError):
                continue
            pieces += [text[done:start], self._redactor.text(text[start:end])]
            done = end
        return self._redactor.text("".join([*pieces, text[done:]]))

    def over(self, prompt: Prompt) -> Prompt:
        return rewritten(prompt, self.mask)

    def lifted(self, reply: Any) -> Any:
        if not self._originals:
            return reply
        if isinstance(reply, dict):
            return {key: self.lifted(value) for key, value in reply.items()}
        if isinstance(reply, list):
            return list(map(self.lifted, reply))
        return unmasked(reply, self._originals) if isinstance(reply, str) else reply
