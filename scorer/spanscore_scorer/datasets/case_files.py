"""Ready-made cases, from a file or from dicts: what an application said and did, with no trace.

`actual_output`, `request`, `answer` and `tool_calls` stand for a field that the row lacks, and `turns` for `messages`;
DeepEval's turns each have their tools_called and retrieval_context. Where input and output are lists of messages, the
case is their last turn and the rest its history. With no `error`, a result such as "Error: ..." is a failure.
`system_prompt` and `user_id` are read, and also stay in the metadata.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import json, structs
from pydantic import JsonValue, model_validator

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case, Chunk, Passage, Retrieval, ToolCall, conversation
from spanscore_collector.dialects.messages import role_of
from spanscore_collector.dialects.tools import read_definitions, read_result
from spanscore_collector.dialects.values import as_name
from spanscore_collector.rebuild.transcript import read_last_turn, read_transcript
from spanscore_scorer.datasets.agent_rows import as_messages, with_our_names
from spanscore_scorer.files.fields import Expectations, Names, Record, Structure, Text, Texts, Tool
from spanscore_scorer.files.rows import Row, field_name, iter_rows
from spanscore_scorer.goldens import Golden

_WORDS_FOR_ERROR = {"true": True, "false": False, "none": False, "null": False}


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


class _Work(Record):
    """What the application did on the way to a reply. DeepEval gives it on each turn of a conversation."""

    aliases = {"retrieved_contexts": "retrieval_context", "contexts": "retrieval_context"}

    retrieval_context: Annotated[list[Document] | None, Texts] = None
    tools_called: Annotated[list[Tool] | None, Names] = None

    def retrievals(self) -> tuple[Retrieval, ...]:
        found = self.retrieval_context
        return () if found is None else (Retrieval(tuple(document.chunk() for document in found)),)

    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(map(_tool_call, self.tools_called or ()))


class CaseRow(Expectations, _Work):
    aliases = {
        # In a case, "ground_truth" is as often a label, and so stays metadata.
        **{alias: name for alias, name in Golden.aliases.items() if alias != "ground_truth"},
        **_Work.aliases,
        "actual_output": "output",
        "response": "output",
        "turns": "messages",
    }
    fallbacks = {
        **Expectations.fallbacks,
        "request": "input",
        **dict.fromkeys(["answer", "outputs"], "output"),
        **dict.fromkeys(["tool_calls", "predicted_trajectory"], "tools_called"),
    }

    input: Text | None = None
    output: Text | None = None
    messages: Annotated[list[dict[str, JsonValue]] | None, Structure] = None
    expected_output: Text | None = None
    scenario: Text | None = None
    expected_outcome: Text | None = None
    chatbot_role: Text | None = None
    tool_definitions: Annotated[JsonValue, Structure] = None

    @model_validator(mode="before")
    @classmethod
    def _rename(cls, data: Any) -> Any:
        return with_our_names(dict(data)) if isinstance(data, Mapping) else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        happened = (self.input, self.output, self.retrieval_context, self.tools_called, self.messages)
        if all(part is None for part in happened) and self.expected_tools is None:
            raise ValueError("has none of input, output, retrieval_context, tools_called and messages")
        for index, message in enumerate(self.messages or ()):
            if not isinstance(message.get("role"), str):
                raise ValueError(f"field messages[{index}].role: is required")
        return self

    def case(self, default_id: str, place: str = "case") -> Case:
        case_id = self.id or str(self.metadata.get("trace_id") or default_id)
        said = {name: text for name in ("input", "output") if (text := getattr(self, name)) is not None}
        asked, replied = as_messages(self.input), as_messages(self.output)
        if replied and _is_users(replied[-1]):
            replied = None  # the application's job is to write such messages
        if self.messages:
            case = self._conversation(case_id, self.messages, place)
        elif asked and self.output is None:
            case, said = self._conversation(case_id, asked, place), {}
        elif asked or replied:
            case, said = self._exchange(case_id, asked, replied), {}
        else:
            calls = None if self.tools_called is None else self.calls()
            case = Case(id=case_id, retrievals=self.retrievals() or None, tools_called=calls)
        expected = self._expected(output=self.expected_output, scenario=self.scenario, outcome=self.expected_outcome)
        if isinstance(system := self.metadata.get("system_prompt"), str) and system and not case.instructions:
            case = structs.replace(case, instructions=(Passage("system", system),))
        role = {"chatbot_role": self.chatbot_role} if self.chatbot_role else {}
        return structs.replace(
            case,
            **said,
            expected=expected,
            tool_definitions=read_definitions(self.tool_definitions) if self.tool_definitions else (),
            user_id=as_name(self.metadata.get("user_id")),
            metadata=self.metadata | role,
        )

    def _exchange(self, case_id: str, asked: list[dict[str, Any]] | None, replied: list[dict[str, Any]] | None) -> Case:
        before = asked or [{"role": "user", "content": self.input}]
        after = replied or [{"role": "assistant", "content": self.output}]
        case = read_last_turn(case_id, after if after[: len(before)] == before else before + after)
        # A reply that is only text, or one message, does not show that no tool was called on the way to it.
        calls = case.tools_called or (self.calls() if self.tools_called is not None else None)
        if calls is None and self.output is not None and self.output.startswith("[") and replied:
            calls = ()
        return structs.replace(case, retrievals=self.retrievals() or None, tools_called=calls)

    def _conversation(self, case_id: str, messages: list[dict[str, Any]], place: str) -> Case:
        turns = list(read_transcript(case_id, messages).turns)

        def prepend(at: int, retrievals: tuple[Retrieval, ...], calls: tuple[ToolCall, ...]) -> None:
            found, made = turns[at].retrievals or (), turns[at].tools_called or ()
            turns[at] = structs.replace(turns[at], retrievals=retrievals + found, tools_called=calls + made)

        # Counted from the end, as a transcript may or may not open with a turn that has no user's message.
        at = len(turns) - 1
        for index, message in reversed(list(enumerate(messages))):
            if given := {key: value for key, value in message.items() if field_name(key) in _Work.model_fields}:
                work = _Work.from_row(Row(f"{place}, messages[{index}]", given))
                prepend(at, work.retrievals(), work.calls())
            at = max(0, at - (_is_users(message)))
        # The row does not say which turn did its work: all may use the documents, and the calls led to the last reply.
        prepend(0, self.retrievals(), ())
        if not any(turn.tools_called for turn in turns):
            prepend(-1, (), self.calls())
        elif self.tools_called is not None:
            return structs.replace(conversation(case_id, turns), tools_called=self.calls())
        return conversation(case_id, turns)


def _is_users(message: dict[str, Any]) -> bool:
    return role_of(message.get("role") or message.get("type")) == "user"


def _tool_call(tool: Tool) -> ToolCall:
    """Where the row does not say whether the call failed, its result does, as in a trace."""
    stated = _WORDS_FOR_ERROR.get(tool.error.lower(), tool.error) if isinstance(tool.error, str) else tool.error
    message = tool.error_message
    if stated is None:
        failed = bool(message or read_result(tool.result)[1])
    else:
        failed = bool(stated)
        if failed and stated is not True:
            message = message or str(stated)
    return ToolCall(tool.name, tool.arguments, tool.result, error=failed, error_message=message)


def read_cases(path: str | os.PathLike[str]) -> list[Case]:
    """From JSONL, JSON, CSV or YAML. A row with no `id` gets its number. An error names the row and the field."""
    return _cases(iter_rows(Path(path), CaseRow.names()))


def as_cases(items: Iterable[Any]) -> list[Case]:
    """From cases, or dicts with the fields of a file's rows."""
    rows = [items] if isinstance(items, Mapping) else items
    return _cases(Row(f"case {number}", item) for number, item in enumerate(rows, 1))


def _cases(rows: Iterable[Row]) -> list[Case]:
    cases = []
    places: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        case = row.fields if isinstance(row.fields, Case) else CaseRow.from_row(row).case(str(number), row.place)
        if case.id in places:
            raise SpanscoreError(f"{row.place}: field id: {case.id} is already used ({places[case.id]})")
        places[case.id] = row.place
        cases.append(case)
    return cases
