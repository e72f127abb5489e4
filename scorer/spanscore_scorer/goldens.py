"""Goldens: inputs to try, each with what should happen."""

import difflib
import os
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from msgspec import json
from pydantic import BeforeValidator, JsonValue, model_validator

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Expected, digest
from spanscore_scorer.files.fields import Expectations, Id, Record, Structure, Text
from spanscore_scorer.files.rows import Row, field_name, iter_rows

REPLAYED = "replayed_calls"
"""In the metadata of a replayed run's traces."""
FRAMEWORK = "framework"

_CONVERSATIONAL = {"scenario", "user_description", "expected_outcome", "turns", "user_turns"}
_OF_ONE_KIND = {
    "expected_output": "a conversation takes expected_outcome in its place",
    **dict.fromkeys(["expected_outcome", "user_turns"], "it needs a scenario in place of the input"),
}


class Turn(Record):
    """One message of a conversation."""

    role: Annotated[Literal["user", "assistant"], BeforeValidator(lambda role: str(role).lower())]
    content: Text


class RecordedCall(Record):
    """A tool call or a retrieval as it went in traffic, for a replayed run to answer with."""

    name: str
    kind: Literal["tool", "retriever"] = "tool"
    arguments: JsonValue = None
    result: JsonValue = None
    """Of a retriever, its documents: each has `content`, and perhaps `id`, `score` and `metadata`."""
    error: str | None = None
    """The message of the exception that it raised."""
    error_type: str | None = None
    paused: list[JsonValue] | None = None
    """What it asked a person, if it stopped for that with LangGraph's `interrupt`."""
    turn: int | None = None
    requested_as: str | None = None
    """The name by which the model asked for it, if that is another."""
    form: dict[str, JsonValue] | None = None
    """The Python type and layout of the result, where JSON does not show them."""
    source: str | None = None
    """What ran it: a decorated function, as module:name, or "framework"."""
    incomplete: bool = False
    """The result was cut, or was not recorded."""
    grounds: list[JsonValue] | None = None
    """If the result is a sub-agent's reply, and so no evidence: what the calls of that agent gave it."""


class _Golden(Expectations):
    recorded_calls: Annotated[list[RecordedCall] | None, Structure] = None
    """In order of start. An empty list says that none was made; None, that there is no record."""

    @classmethod
    @cache
    def check_other_key(cls, key: str) -> None:
        """A misspelt or misplaced expectation would otherwise go unchecked without a word."""
        if advice := _OF_ONE_KIND.get(field_name(key)):
            raise ValueError(f"field {key}: would be ignored here; {advice}")
        if meant := difflib.get_close_matches(field_name(key), cls.names(), n=1, cutoff=0.9):
            raise ValueError(f"unknown field {key}; did you mean {meant[0]}?")


class Golden(_Golden):
    """One input. With a `trace_id` it describes that stored trace, and needs no input."""

    aliases = {
        **Expectations.aliases,
        **dict.fromkeys(["question", "user_input"], "input"),
        **dict.fromkeys(["expected_answer", "expected_response", "reference", "ground_truth"], "expected_output"),
    }
    fallbacks = {
        **Expectations.fallbacks,
        **dict.fromkeys(["expected", "ideal", "outputs", "reference_answer", "reference_response"], "expected_output"),
        "earlier_turns": "turns",
    }
    bare_text_field = "input"

    input: Text = ""
    expected_output: Text | None = None
    trace_id: str | None = None
    turns: Annotated[list[Turn], Structure] = []
    """What was said before the input, if that is a later turn of a conversation."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.input.strip() and not self.trace_id:
            raise ValueError("field input: is required (or scenario, for a conversation)")
        return self

    @property
    def expected(self) -> Expected:
        return self._expected(output=self.expected_output)


class ConversationalGolden(_Golden):
    """A situation for a simulated user to play out, or a script of what the user says."""

    aliases = {**Expectations.aliases, "persona": "user_description"}

    scenario: Text
    user_description: Text | None = None
    """Who the user is: free text, or the name of a ready persona."""
    expected_outcome: Text | None = None
    turns: Annotated[list[Turn], Structure] = []
    """What has been said already; the conversation continues from there."""
    user_turns: Annotated[list[Text] | None, Structure] = None
    """The user's messages, to replay in order with no simulator."""
    session_id: Id | None = None
    """The stored conversation that it describes."""

    @model_validator(mode="before")
    @classmethod
    def _plain_persona(cls, data: Any) -> Any:
        """DeepEval writes the user's description a second time, as {"characteristics": ...}."""
        if isinstance(data, dict) and isinstance(persona := data.get("persona"), dict) and "characteristics" in persona:
            return {**data, "persona": persona["characteristics"]}
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.scenario.strip():
            raise ValueError("field scenario: is required")
        return self

    @property
    def expected(self) -> Expected:
        said = [(turn.role, turn.content) for turn in self.turns]
        user = digest(json.encode([self.user_description, said, self.user_turns]))[:8]
        return self._expected(scenario=self.scenario, outcome=self.expected_outcome, user_digest=user)


AnyGolden = Golden | ConversationalGolden


def golden_ids(goldens: Iterable[AnyGolden]) -> list[str]:
    """Each one's `id`, else a digest of what the application is given, so that editing expectations keeps it."""
    given = {"input", "scenario", "user_description", "turns", "user_turns"}
    seen: Counter[str] = Counter()
    ids = []
    for golden in goldens:
        key = golden.id or digest(golden.model_dump_json(include=given, exclude_defaults=True).encode())[:12]
        seen[key] += 1
        ids.append(key if seen[key] == 1 else f"{key}#{seen[key]}")
    return ids


def golden_fields(golden: AnyGolden) -> dict[str, Any]:
    """As a row of a file."""
    return golden.model_dump(mode="json", exclude_defaults=True)


def goldens_digest(goldens: Iterable[AnyGolden]) -> str:
    return digest(json.encode([golden_fields(golden) for golden in goldens], order="sorted"))


def read_goldens(path: str | os.PathLike[str]) -> list[AnyGolden]:
    """From JSONL, JSON, CSV or YAML. An error names the row and the field."""
    return _goldens(iter_rows(Path(path), Golden.names() | ConversationalGolden.names()))


def as_goldens(items: Iterable[Any]) -> list[AnyGolden]:
    """From goldens, dicts of their fields or bare inputs."""
    return _goldens(Row(f"golden {number}", item) for number, item in enumerate(items, 1))


def _goldens(rows: Iterable[Row]) -> list[AnyGolden]:
    goldens: list[AnyGolden] = []
    places: dict[str, str] = {}
    for row in rows:
        golden = _kind(row.fields).from_row(row)
        if golden.id is not None and places.setdefault(golden.id, row.place) != row.place:
            raise SpanscoreError(f"{row.place}: field id: {golden.id} is already used ({places[golden.id]})")
        goldens.append(golden)
    return goldens


def _kind(fields: Any) -> type[AnyGolden]:
    if isinstance(fields, dict):
        names = {field_name(str(key)) for key, value in fields.items() if value}
        return ConversationalGolden if names & _CONVERSATIONAL and "input" not in names else Golden
    return ConversationalGolden if isinstance(fields, ConversationalGolden) else Golden
