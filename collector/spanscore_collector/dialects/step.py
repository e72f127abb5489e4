"""One span in the form that every dialect produces. Content is parsed only when it is asked for."""

import re
from collections.abc import Iterable, Sequence
from itertools import dropwhile
from typing import Any, ClassVar

from spanscore import conventions
from spanscore_collector.case import Chunk, ToolDefinition
from spanscore_collector.dialects import lookalike, pauses
from spanscore_collector.dialects.chunks import read_chunks
from spanscore_collector.dialects.context import is_response_id
from spanscore_collector.dialects.fields import Field, Keys, Kind
from spanscore_collector.dialects.flattened import Shape, list_shape, unflatten
from spanscore_collector.dialects.histories import Histories
from spanscore_collector.dialects.messages import PLAIN_ROLES, read_messages, read_numbered_message
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.tools import read_definitions
from spanscore_collector.dialects.usage import Usage, read_usage, usage_of
from spanscore_collector.dialects.values import (
    PLACEHOLDER_STARTS,
    as_count,
    as_dict,
    as_list,
    as_name,
    as_number,
    as_text,
    first_of,
    is_hidden,
    parse,
    read,
)
from spanscore_collector.records import STATUS_ERROR, Attributes, Log, Span

_CONTENT_FIELDS: tuple[Field, ...] = ("input", "output", "prompt", "reply")
_OUTPUT_FIELDS = ("output", "reply", "documents")
_TOKEN_FIELDS: tuple[Field, ...] = (
    "input_tokens", "output_tokens", "cache_read", "cache_write", "reasoning_tokens", "total_tokens",
)  # fmt: skip
_CONTENT_WITH_REFERENCES = (conventions.INPUT_MESSAGES, conventions.OUTPUT_MESSAGES, conventions.SYSTEM_INSTRUCTIONS)
_PREVIOUS_RESPONSE = "gen_ai.request.previous_response.id"
_OUTPUT_NAME = re.compile("output|result|documents|completion|response", re.I)
_RESPONSE_KEYS = ("choices", "candidates", "generations", "role", "usage", "content")
_FOR_AN_HOUR = re.compile(r"(cache|ephemeral)\w*[._]1hr?([._]|$)")
_HOURLY_COUNT = re.compile(r'"(?:ephemeral_1h_input_tokens|\w*cache_creation\w*_1hr?)": ?(\d{1,12})')
_ALWAYS_JSON = (conventions.INPUT, conventions.OUTPUT)


class Layout:
    """What follows from a span's attribute names alone. Spans of one kind repeat them, so it is worked out once."""

    def __init__(self, dialect: type["Step"], names: tuple[str, ...], context: tuple[tuple[str, str, str], ...]):
        self.dialect = dialect
        self.names: Iterable[str] = names
        self.context = context
        """(attribute, "session", "user", "version" or "metadata", the metadata's key)."""
        present = set(names)
        self.at: dict[Field, str] = {}
        """The attribute that holds each field: ours, else the dialect's, else that of a dialect it builds on."""
        for keys in (Step.keys, *(vars(base).get("keys", {}) for base in dialect.__mro__)):
            for field, candidates in keys.items():
                if field not in self.at and (name := next(filter(present.__contains__, candidates), None)):
                    self.at[field] = name
        guesses = lookalike.locate(names) if vars(dialect).get("guesses") else {}
        self.guessed = {name for field, name in guesses.items() if field not in self.at}
        self.at = guesses | self.at
        if "cache_write" in self.at and (name := next(filter(_FOR_AN_HOUR.search, names), None)):
            self.at["cache_write_1h"] = name
        self.token_names = tuple(self.at.get(field, "") for field in _TOKEN_FIELDS)
        self.content_names = sorted({self.at[field] for field in _CONTENT_FIELDS if field in self.at})
        self.has_outside_content = any(
            name + "_ref" in present and name not in present for name in _CONTENT_WITH_REFERENCES
        )
        """Whether messages were uploaded to the application's own storage, and the span only points to them."""
        self._shapes: dict[str, list[Shape]] = {}
        self._message_shapes: dict[str, list[tuple[Shape, str, str]]] = {}

    def forget(self, names: Iterable[str]) -> None:
        """Frees what grows with a flattened list, given another source of the names. Only for one span's own layout."""
        self.names, self._shapes, self._message_shapes = names, {}, {}

    def shape(self, prefix: str) -> list[Shape]:
        if (shape := self._shapes.get(prefix)) is None:
            shape = self._shapes[prefix] = list_shape(self.names, prefix, self.dialect.filler)
        return shape

    def message_shapes(self, prefix: str) -> list[tuple[Shape, str, str]]:
        """With the attributes of each message's role and text if those are all that it has, as most do."""
        if (shapes := self._message_shapes.get(prefix)) is None:
            shapes = self._message_shapes[prefix] = [(shape, *_role_and_text(shape)) for shape in self.shape(prefix)]
        return shapes


def _role_and_text(shape: Shape) -> tuple[str, str]:
    role, text = shape.get("role"), shape.get("content")
    return (role, text) if len(shape) == 2 and isinstance(role, str) and isinstance(text, str) else ("", "")


class Step:
    """A span in no known dialect. Each dialect is a subclass that names its attributes and overrides what differs."""

    dialect: ClassVar[str] = "none"
    marks: ClassVar[tuple[str, ...]] = ()
    """A span with one of these attributes is in this dialect."""
    scopes: ClassVar[tuple[str, ...]] = ()
    """So is a span whose instrumentation scope starts with one of these."""
    keys: ClassVar[Keys] = {"input": (conventions.INPUT,), "output": (conventions.OUTPUT,)}
    guesses: ClassVar[bool] = False
    """Whether a field that `keys` does not find is looked for under any likely name. It is not inherited."""
    always_json: ClassVar[tuple[str, ...]] = ()
    """Prefixes of the attributes in which even plain text is JSON."""
    filler: ClassVar[frozenset[str]] = frozenset()
    metadata_prefixes: ClassVar[tuple[str, ...]] = ()
    capture_setting: ClassVar[str] = "map the attributes that hold it under [mapping] in spanscore.toml"
    """What makes this producer record content."""

    __slots__ = (
        "agent", "attributes", "cut_input", "cut_output", "delegated", "end", "guarded", "histories", "holder",
        "inner_failure", "kind", "layout", "logs", "parent", "span", "start",
    )  # fmt: skip

    def __init__(self, span: Span, attributes: Attributes, layout: Layout, logs: Sequence[Log]) -> None:
        self.span = span
        self.attributes = attributes
        self.layout = layout
        self.logs = logs
        self.histories: Histories | None = None
        """In a long trace, the messages that its calls share."""
        self.parent: Step | None = None
        self.holder: Step | None = None
        """The nearest model, tool or retriever span above this one."""
        self.delegated = False
        """Inside a tool or a retriever, as a sub-agent is."""
        self.guarded = False
        """Inside a guardrail."""
        self.agent: str | None = None
        """The name of the agent that took this step."""
        self.inner_failure: str | None = None
        """Why the step failed, where only a span inside it says so."""
        self.start = span.start_ns
        self.end = span.end_ns if span.end_ns > span.start_ns else span.start_ns
        self.cut_input = self.cut_output = False
        """Known for certain only once the content has been read."""
        if conventions.CUT in attributes:
            names = attributes[conventions.CUT]
            for name in names if isinstance(names, list) else [names]:
                if _OUTPUT_NAME.search(str(name)):
                    self.cut_output = True
                elif name != conventions.TOOL_DEFINITIONS and not str(name).startswith(conventions.METADATA_PREFIX):
                    self.cut_input = True
        self.kind: Kind = self.read_kind()

    def read_kind(self) -> Kind:
        return "step" if self.layout.at else "other"  # it has fields only if the user mapped some

    def data(self, field: Field) -> Any:
        """The field's value, parsed; None when it was not recorded."""
        name = self.layout.at.get(field)
        if name is None:
            return None
        scalars = name in _ALWAYS_JSON or name.startswith(self.always_json)
        raw = self.attributes[name]
        if name in self.layout.guessed and isinstance(raw, str):  # many producers write even plain text as JSON
            scalars = raw.startswith('"') and raw.endswith('"')
        return self.parsed(raw, field, scalars=scalars)

    def parsed(self, raw: Any, field: Field, *, scalars: bool = False) -> Any:
        """Notes whether the value was cut. A placeholder for hidden content is None."""
        if is_hidden(raw):
            return None
        value, cut = read(raw, scalars=scalars)
        if cut:
            self.note_cut(field)
        return value

    def note_cut(self, field: Field) -> None:
        if field in _OUTPUT_FIELDS:
            self.cut_output = True
        else:
            self.cut_input = True

    def label(self, field: Field) -> str | None:
        """A field that is a name or an id."""
        name = self.layout.at.get(field)
        if name is None:
            return None
        value = self.attributes[name]
        if type(value) is str and not self.always_json:
            return value or None
        return as_name(parse(value, scalars=True) if self.always_json and name.startswith(self.always_json) else value)

    def items(self, prefix: str) -> list[dict[str, Any]]:
        """The list that was flattened under a prefix."""
        return [unflatten(shape, self.attributes) for shape in self.layout.shape(prefix)]

    def numbered_messages(self, prefix: str, role: str) -> list[Message]:
        """The messages that were flattened under a prefix."""
        attributes = self.attributes
        messages: list[Message] = []
        for shape, role_at, text_at in self.layout.message_shapes(prefix):
            named, text = attributes.get(role_at), attributes.get(text_at)
            if named in PLAIN_ROLES and type(text) is str and text[:1] not in PLACEHOLDER_STARTS:
                messages.append(Message(named, text))
            else:
                messages += read_numbered_message(unflatten(shape, attributes), role)
        return messages

    def input(self) -> Any:
        return self.data("input")

    def output(self) -> Any:
        return self.data("output")

    def prompt(self) -> list[Message]:
        """What a model was given."""
        name = self.layout.at.get("prompt")
        messages = self.histories.read_list(self.attributes[name]) if self.histories and name else None
        if messages is None:
            messages = read_messages(self.data("prompt") if name else self.input(), "user")
        if "system" in self.layout.at and not (messages and messages[0].role == "system"):
            return self.system() + messages
        return messages

    def exchange(self) -> tuple[list[Message], list[Message]]:
        """The prompt and the reply. Rebuilding asks here, so that a long trace need not fetch them again."""
        if self.histories:
            return self.histories.exchange(self.span.span_id, self.prompt, self.reply)
        return self.prompt(), self.reply()

    def system(self) -> list[Message]:
        return read_messages(self.data("system"), "system")

    def reply(self) -> list[Message]:
        if "reply" in self.layout.at:
            return read_messages(self.data("reply"), "assistant")
        output = self.output()
        messages = read_messages(output, "assistant")
        if messages or output in (None, {}) or isinstance(output, str) or is_response(output) or self.cut_output:
            return messages
        return [Message("assistant", as_text(output))]  # data that is no response object is a structured reply

    def usage(self) -> Usage:
        return read_usage(self.data("usage")) if "usage" in self.layout.at else self.counts().with_all_counted()

    def counts(self) -> Usage:
        """As the attributes give them."""
        get = self.attributes.get
        tokens_in, tokens_out, cache_read, cache_write, reasoning, total = self.layout.token_names
        return usage_of(get(tokens_in), get(tokens_out), get(cache_read), get(cache_write), get(reasoning), get(total))

    def written_for_an_hour(self) -> int | None:
        """Of the tokens written to the cache. Few producers count them, but many keep the provider's own usage."""
        at = self.layout.at
        if "cache_write_1h" in at:
            return as_count(self.attributes[at["cache_write_1h"]])
        for text in (self.attributes.get(at.get(field, "")) for field in ("usage", "output")):
            if isinstance(text, str) and (counts := _HOURLY_COUNT.findall(text)):
                return int(counts[-1])  # a framework's output may hold earlier replies
        return None

    def stopped_for_tools(self) -> bool:
        if (name := self.layout.at.get("finish_reasons")) is None:
            return False
        reasons = str(self.attributes.get(name)).lower()
        return "tool" in reasons or "function" in reasons

    def response_id(self) -> str | None:
        """The provider's id for the reply, which two spans of one call share."""
        if "response_id" in self.layout.at:
            return self.label("response_id")
        response = as_dict(self.output())
        return as_name(
            as_dict(response.get("llm_output")).get("id") if "generations" in response else response.get("id")
        )

    def first_chunk_ms(self) -> float | None:
        seconds = as_number(self.data("first_chunk")) if "first_chunk" in self.layout.at else None
        return None if seconds is None else seconds * 1000

    def definitions(self) -> tuple[ToolDefinition, ...]:
        name = self.layout.at.get("definitions")
        return read_definitions(self.attributes[name]) if name else ()

    def call_id(self) -> str | None:
        """On a tool's span, the id of the model's request."""
        return self.label("call_id")

    def continues_stored_history(self) -> bool:
        """Whether the request only names its earlier turns, which the provider holds."""
        attributes = self.attributes
        if _PREVIOUS_RESPONSE in attributes or is_response_id(attributes.get(conventions.CONVERSATION_ID)):
            return True
        request = attributes.get(self.layout.at.get("settings") or self.layout.at.get("input", ""))
        is_named = isinstance(request, str) and ("previous_response_id" in request or '"conversation"' in request)
        return is_named and bool(first_of(as_dict(parse(request)), "previous_response_id", "conversation"))

    def tool_name(self) -> str:
        return self.label("tool_name") or self.span.name.removeprefix("execute_tool ")

    def documents(self) -> tuple[Chunk, ...] | None:
        return read_chunks(self.data("documents") if "documents" in self.layout.at else self.output())

    def adopt(self, child: "Step") -> None:
        """Called with each span directly inside this one, if that is in the same dialect."""

    def reports_error(self) -> bool:
        is_marked = self.span.status_code == STATUS_ERROR or conventions.ERROR_TYPE in self.attributes
        return is_marked or self.inner_failure is not None

    def failed(self) -> bool:
        return self.reports_error() and not any(map(pauses.is_signal, self._errors()))

    def paused(self) -> list[Any] | None:
        """What the step stopped to ask of a person; None if it did not stop."""
        if conventions.PAUSED in self.attributes:
            return as_list(parse(self.attributes[conventions.PAUSED]))
        if not self.reports_error():
            return None
        return max(
            (asked for asked in map(pauses.asked_in, self._errors()) if asked is not None), key=len, default=None
        )

    def _errors(self) -> list[str]:
        """Each place where the exception's class may stand first."""
        events = [event.attributes for event in self.span.events if event.name == "exception"]
        named = [self.attributes.get(conventions.ERROR_TYPE), *(event.get("exception.type") for event in events[-1:])]
        return [text for text in (self.failure(), self.span.status_message, *named) if isinstance(text, str)]

    def failure(self) -> str | None:
        """Why the step failed, if that was recorded."""
        for event in reversed(self.span.events):
            if event.name == "exception" and (message := as_name(event.attributes.get("exception.message"))):
                if "Traceback (most recent call last)" in message:
                    return _after_last_frame(message)
                kind = as_name(event.attributes.get("exception.type"))
                return f"{kind.rpartition('.')[2]}: {message}" if kind else message
        return self.inner_failure or self.span.status_message or as_name(self.attributes.get(conventions.ERROR_TYPE))

    def agent_name(self) -> str | None:
        """The agent that the span itself names. Other spans belong to the agent around them."""
        if self.kind == "agent":
            return as_name(self.attributes.get(conventions.AGENT_NAME)) or self.span.name.removeprefix("invoke_agent ")
        name = self.attributes.get(conventions.AGENT_NAME)
        return name if type(name) is str else None

    def handoff_source(self) -> str | None:
        return self.agent

    def handoff_target(self) -> str | None:
        return as_name(self.attributes.get(conventions.HANDOFF_TARGET))

    def guardrail_name(self) -> str:
        return as_name(self.attributes.get(conventions.GUARDRAIL_NAME)) or self.span.name

    def triggered(self) -> bool | None:
        """On a guardrail's span, whether it refused what it checked."""
        value = self.attributes.get(conventions.TRIGGERED)
        return value if isinstance(value, bool) else None

    def is_check(self) -> bool:
        """Whether the span is declared to be a guardrail or an evaluator."""
        return self.kind == "guardrail"

    def reranks(self) -> bool:
        return "rerank" in self.span.name.lower()

    def ends_before_its_call(self) -> bool:
        """Whether the span holds a whole streamed call, but is timed as if it ended before the request was sent."""
        return False

    def completes_a_sibling(self) -> bool:
        """Whether this span holds the end of a call that an earlier span began."""
        return False


def _after_last_frame(traceback: str) -> str:
    """The exception and its message, which may have several lines."""
    lines = traceback.rstrip().rpartition('\n  File "')[2].split("\n")
    return "\n".join(dropwhile(lambda line: line.startswith(" "), lines[1:])) or lines[-1]


def is_response(data: Any) -> bool:
    return isinstance(data, dict) and not data.keys().isdisjoint(_RESPONSE_KEYS)
