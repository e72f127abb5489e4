"""Ready-made cases, from a file or from dicts: what an application said and did, with no trace."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import json, structs
from pydantic import JsonValue, model_validator

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case, Chunk, Retrieval, ToolCall
from spanscore_collector.rebuild.transcript import read_transcript
from spanscore_scorer.files.fields import Expectations, Names, Record, Structure, Text, Texts, Tool
from spanscore_scorer.files.rows import Row, read_rows
from spanscore_scorer.goldens import Golden


class Document(Record):
    aliases = {"content": "text", "page_content": "text"}
    bare_text_field = "text"

    text: Text | None = None
    id: Text | None = None
    score: float | None = None

    def chunk(self) -> Chunk:
        """An object with no text of its own, such as a database record, is evidence as it stands."""
        if self.text is None and self.metadata:
            return Chunk(json.encode(self.metadata).decode(), self.id, self.score)
        return Chunk(self.text, self.id, self.score)


class CaseRow(Expectations):
    aliases = {
        **Golden.aliases,
        "actual_output": "output",
        "response": "output",
        "retrieved_contexts": "retrieval_context",
        "turns": "messages",
    }

    input: Text | None = None
    output: Text | None = None
    retrieval_context: Annotated[list[Document] | None, Texts] = None
    tools_called: Annotated[list[Tool] | None, Names] = None
    messages: Annotated[list[dict[str, JsonValue]] | None, Structure] = None
    expected_output: Text | None = None
    scenario: Text | None = None
    expected_outcome: Text | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        happened = (self.input, self.output, self.retrieval_context, self.tools_called, self.messages)
        if all(part is None for part in happened) and self.expected_tools is None:
            raise ValueError("has none of input, output, retrieval_context, tools_called and messages")
        for index, message in enumerate(self.messages or ()):
            if not isinstance(message.get("role"), str):
                raise ValueError(f"field messages[{index}].role: is required")
        return self

    def case(self, default_id: str) -> Case:
        case_id = self.id or str(self.metadata.get("trace_id") or default_id)
        case = read_transcript(case_id, self.messages) if self.messages else Case(id=case_id)
        given: dict[str, Any] = {"input": self.input, "output": self.output}
        if self.retrieval_context is not None:
            given["retrievals"] = (Retrieval(tuple(document.chunk() for document in self.retrieval_context)),)
        if self.tools_called is not None:
            given["tools_called"] = tuple(map(_tool_call, self.tools_called))
        given = {name: value for name, value in given.items() if value is not None}
        if case.turns and "retrievals" in given:  # the row does not say which turn found them, so all may use them
            first = structs.replace(case.turns[0], retrievals=given["retrievals"])
            given["turns"] = (first, *case.turns[1:])
        expected = self._expected(output=self.expected_output, scenario=self.scenario, outcome=self.expected_outcome)
        return structs.replace(case, **given, expected=expected, metadata=self.metadata)


def _tool_call(tool: Tool) -> ToolCall:
    message = tool.error_message or (None if isinstance(tool.error, bool) else str(tool.error) or None)
    return ToolCall(tool.name, tool.arguments, tool.result, error=bool(tool.error), error_message=message)


def read_cases(path: str | os.PathLike[str]) -> list[Case]:
    """From JSONL, JSON, CSV or YAML. A row with no `id` gets its number. An error names the row and the field."""
    return _cases(read_rows(Path(path), CaseRow.names()))


def as_cases(items: Iterable[Any]) -> list[Case]:
    """From cases, or dicts with the fields of a file's rows."""
    return _cases(Row(f"case {number}", item) for number, item in enumerate(items, 1))


def _cases(rows: Iterable[Row]) -> list[Case]:
    cases = []
    places: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        case = row.fields if isinstance(row.fields, Case) else CaseRow.from_row(row).case(str(number))
        if case.id in places:
            raise SpanscoreError(f"{row.place}: field id: {case.id} is already used ({places[case.id]})")
        places[case.id] = row.place
        cases.append(case)
    return cases
