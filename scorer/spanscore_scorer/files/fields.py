"""The fields that goldens and ready-made cases share, under our names and DeepEval's.

Names may be in any case, with spaces, dashes or camel case. A golden also takes additional_metadata, persona, question,
user_input, reference, ground_truth, reference_contexts and reference_tool_calls, and a tool call takes
input_parameters, output or OpenAI's form. `query` or `prompt` is the input of a row that has none, and expected, ideal,
reference_answer or reference_response its expected output. An expectation of the other kind of golden is an error.

In any format a list may be one text: JSON, as Python or NumPy prints it, or items separated by |. Tool names may also
be separated by commas or semicolons. A Markdown table is never split, nor, outside CSV, a text at a | with a space
beside it.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from spanscore.errors import SpanscoreError
from spanscore.redaction.redactor import Redactor
from spanscore_collector.case import Expected, ExpectedTool
from spanscore_collector.dialects import printed
from spanscore_scorer.files.rows import Cell, Row, field_name

_TABLE_RULE = re.compile(r"\| ?:?--+:? ?\||--:? ?\| ?:?--|\|[ \r]*\n *\|")
"""Shows that the bars in a text draw a Markdown table."""

_PROBLEMS = {"model_type": "should be an object of fields", "recursion_depth_exceeded": "is nested too deeply"}


def _text(value: Any) -> Any:
    """Whole numbers and structures have one spelling as text. 4.50 and `true` do not, so they must be quoted."""
    if isinstance(value, dict | list) or type(value) is int:
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float | bool):
        raise ValueError(f"should be text; put quotes around {json.dumps(value)}")
    return value


def _storable(value: Any) -> Any:
    """Half an emoji cannot be stored, and should not cost its row."""
    if isinstance(value, str):
        return value if value.isascii() else type(value)(value.encode(errors="replace").decode())
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    return [_storable(item) for item in value] if isinstance(value, list | tuple) else value


def as_structure(value: Any) -> Any:
    """JSON, or what pandas writes for a list or dict, held in text."""
    if not isinstance(value, str) or not value.lstrip().startswith(printed.STARTS):
        return value
    with suppress(ValueError):
        return _storable(json.loads(value))
    try:
        return _storable(printed.read_printed(value))
    except printed.Shortened:
        raise
    except (ValueError, SyntaxError, TypeError, MemoryError):
        return value


def _as_list(value: Any, separator: str | None) -> Any:
    """One text in place of a list holds the list as JSON, or its items between separators."""
    if isinstance(value, str) and isinstance(value := as_structure(value), str) and separator:
        return [part.strip() for part in re.split(separator, value) if part.strip()]
    return [value] if isinstance(value, str | Mapping) else value


def _texts(value: Any) -> Any:
    if isinstance(value, str) and _TABLE_RULE.search(value):
        return _as_list(value, None)
    # DeepEval joins texts with bare bars in JSON lines too. There, a bar between spaces is the text's own.
    return _as_list(value, r"\|" if isinstance(value, Cell) else r"(?<![ |])\|(?![ |])")


def _tool_name(name: str) -> str:
    """A mangled name would match no call, and so a forbidden tool would go unnoticed."""
    name = name.strip()
    if not name or name.startswith("[") or name.count("[") != name.count("]") or re.search('[{}"“”]', name):
        raise ValueError(f"{name!r} is not a tool's name; a list in a cell must be valid JSON")
    if re.search(r"\w\(|^[^(]*\)", name):
        example = '[{"name": "refund", "arguments": {"order_id": 7}}]'
        raise ValueError(f"{name!r} is not a tool's name; give a call with its arguments as JSON, such as {example}")
    return name


ToolName = Annotated[str, AfterValidator(_tool_name)]
Text = Annotated[str, BeforeValidator(_text)]
Structure = BeforeValidator(as_structure)
Names = BeforeValidator(lambda value: _as_list(value, r"[,;|\n]"))
Texts = BeforeValidator(_texts)


class Record(BaseModel):
    """Field names are matched whatever their case or spacing; `aliases` adds other products' names."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    aliases: ClassVar[Mapping[str, str]] = {}
    fallbacks: ClassVar[Mapping[str, str]] = {}
    """Names that are as often a note of the user's own, and so stand for a field only where the row lacks it."""
    bare_text_field: ClassVar[str | None] = None
    """The field that a plain string in place of the whole record stands for."""

    metadata: Annotated[dict[str, JsonValue], Structure] = Field(default_factory=dict)
    """Also gets every key that is not a field."""

    @classmethod
    @cache
    def names(cls) -> dict[str, str]:
        return {**{name: name for name in cls.model_fields}, "additional_metadata": "metadata", **cls.aliases}

    @classmethod
    def check_other_key(cls, key: str) -> None:
        """Raises ValueError for a key that must not become metadata."""

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, data: Any) -> Any:
        if isinstance(data, str) and cls.bare_text_field:
            return {cls.bare_text_field: _storable(data)}
        if not isinstance(data, Mapping):
            return data
        names = cls.names()
        fields: dict[str, Any] = {}
        others: dict[str, Any] = {}
        for key, value in _storable(dict(data)).items():
            name = names.get(field_name(str(key)))
            if value is None:
                continue
            if name is None:
                cls.check_other_key(str(key))
                others[str(key)] = str(value) if isinstance(value, Cell) else value
            elif fields.setdefault(name, value) != value:
                raise ValueError(f"{name} is given twice, the second time as {key}")
        for key in [key for key in others if field_name(key) in cls.fallbacks]:
            name = cls.fallbacks[field_name(key)]
            is_count = not isinstance(others[key], str | list | dict) or (
                "tools" in name and str(others[key]).isdigit()
            )
            if name in cls.model_fields and not is_count and fields.keys().isdisjoint((name, "messages")):
                fields[name] = others.pop(key)
        if others and isinstance(given := as_structure(fields.get("metadata", {})), dict):
            fields["metadata"] = {**others, **given}
        return fields

    @classmethod
    def from_row(cls, row: Row) -> Self:
        try:
            return cls.model_validate(row.fields)
        except RecursionError as error:
            raise SpanscoreError(f"{row.place}: values are nested too deeply") from error
        except ValidationError as error:
            first = error.errors()[0]
            field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"][:4])
            problem = _PROBLEMS.get(first["type"], first["msg"])
            parts = [row.place, field and f"field {field[1:]}", problem.removeprefix("Value error, ")]
            raise SpanscoreError(": ".join(filter(None, parts))) from error


class Tool(Record):
    """A tool call, made or expected. A name alone will do."""

    aliases = {
        **dict.fromkeys(["input_parameters", "args", "kwargs", "tool_input"], "arguments"),
        "tool_name": "name",
        **dict.fromkeys(["output", "tool_result"], "result"),
        "is_error": "error",
    }
    bare_text_field = "name"

    name: ToolName
    arguments: Annotated[JsonValue, Structure] = None
    result: JsonValue = None
    error: bool | str | dict[str, JsonValue] | None = None
    error_message: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, data: Any) -> Any:
        """OpenAI's form has the name and the arguments under "function". Azure once put that under "tool_call"."""
        if isinstance(data, Mapping) and "name" not in data and isinstance(data.get("tool_call"), Mapping):
            data = data["tool_call"]
        if isinstance(data, Mapping) and "name" not in data and isinstance(data.get("function"), Mapping):
            return {**data, "function": None, **data["function"]}
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.arguments is None and (other := self.metadata.keys() & {"parameters", "params", "input", "argument"}):
            raise ValueError(f"a tool's arguments go under `arguments`, not `{min(other)}`")
        return self


def masked_id(given: str) -> str:
    """Only by the rules that always apply, so that it pairs with itself in a file, a dataset and a baseline."""
    return Redactor().identifier(given)


Id = Annotated[Text, AfterValidator(masked_id)]


class Expectations(Record):
    """What should happen, for one turn or a whole conversation."""

    aliases = {
        **dict.fromkeys(["expected_context", "expected_documents", "reference_contexts"], "context"),
        **dict.fromkeys(["expected_tool_calls", "reference_tool_calls"], "expected_tools"),
    }
    fallbacks = {"query": "input", "prompt": "input", "reference_trajectory": "expected_tools"}

    id: Id | None = None
    expected_tools: Annotated[list[Tool] | None, Names] = None
    """An empty list expects no call; None leaves the tools unchecked."""
    forbidden_tools: Annotated[list[ToolName], Names] = Field(default_factory=list)
    context: Annotated[list[Text] | None, Texts] = None
    """The documents that retrieval should find, by id or by text."""

    def _expected(self, **others: str | None) -> Expected:
        tools = None
        if self.expected_tools is not None:
            tools = tuple(ExpectedTool(tool.name, tool.arguments) for tool in self.expected_tools)
        context = None if self.context is None else tuple(self.context)
        return Expected(tools=tools, forbidden_tools=tuple(self.forbidden_tools), context=context, **others)
