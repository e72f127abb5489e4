"""The test case: what one trace, file row or conversation says happened, in a form that no dialect shows through.

Throughout, None means "not recorded" and an empty tuple means "there was none".
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from operator import attrgetter
from typing import Any, TypeVar

from msgspec import Struct, json, structs

from spanscore_collector.reasoning import split_reasoning, without_reasoning

Amount = TypeVar("Amount", int, float)

FEEDBACK = "feedback"
"""The key of `Case.metadata` under which the user's feedback lies."""


class _Part(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    pass


class ToolCall(_Part, frozen=True):
    """One call of a tool, and what came of it."""

    name: str
    arguments: Any = None
    result: Any = None
    error: bool = False
    error_message: str | None = None
    span_id: str | None = None
    """The tool's span or, for a call known only from messages, that of the model call which asked for it."""
    call_id: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    """Times are set only for a call with its own span. Calls that overlap in time have no order."""
    batch: int | None = None
    """Shared by the calls that one model reply asked for, which have no order either. Rises with each reply."""
    turn: int | None = None
    """In a conversation, the turn that made the call, from 1."""
    cut: bool = False
    """Part of the arguments or of the result was cut when it was recorded."""
    arguments_cut: bool = False
    """It was the arguments, and perhaps the result too."""
    generated: bool = False
    """The result is the reply of a model that ran inside the tool, such as a sub-agent, and so is no evidence."""
    paused: bool = False
    """It stopped to wait for a person, and runs again from its start if they go on."""
    agent: str | None = None
    """The name of the innermost agent around the step, here and in the other parts."""
    replayed: bool = False
    """A model asked for it before this trace began, and only a later request tells of it."""


class Chunk(_Part, frozen=True):
    """One retrieved document, or a piece of one."""

    text: str | None
    id: str | None = None
    score: float | None = None


class Retrieval(_Part, frozen=True):
    """One search, and what it found."""

    chunks: tuple[Chunk, ...] | None
    """In rank order."""
    query: str | None = None
    name: str | None = None
    span_id: str | None = None
    error: bool = False
    start_ns: int | None = None
    end_ns: int | None = None
    cut: bool = False
    agent: str | None = None


class ModelCall(_Part, frozen=True):
    """One call to a chat or completion model, however many spans recorded it."""

    span_id: str | None = None
    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None
    """Includes the tokens read from and written to the cache."""
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    """In US dollars; None when the model's price is unknown."""
    start_ns: int | None = None
    end_ns: int | None = None
    first_chunk_ms: float | None = None
    error: bool = False
    agent: str | None = None
    guardrail: bool = False
    """A guardrail made the call, so what it says is neither an answer nor evidence."""


class Handoff(_Part, frozen=True):
    """One agent passed the request on to another, which then answers in its place."""

    source: str | None = None
    target: str | None = None
    span_id: str | None = None
    start_ns: int | None = None


class Guardrail(_Part, frozen=True):
    """A check on what goes into or comes out of an agent or a tool."""

    name: str
    triggered: bool | None = None
    """Whether it refused what it checked."""
    span_id: str | None = None
    agent: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None


class Passage(_Part, frozen=True):
    """Text that a model was given. The role is system, user, assistant or tool."""

    role: str
    text: str
    span_id: str | None = None
    cut: bool = False

    def __post_init__(self) -> None:
        if self.role == "assistant":
            structs.force_setattr(self, "text", without_reasoning(self.text))


class ToolDefinition(_Part, frozen=True):
    """A tool as it was offered to the model."""

    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    """A JSON Schema."""


class ExpectedTool(_Part, frozen=True):
    """A call that a golden asks for."""

    name: str
    arguments: Any = None
    """None accepts any arguments."""


class Expected(_Part, frozen=True):
    """What a golden says should have happened."""

    output: str | None = None
    tools: tuple[ExpectedTool, ...] | None = None
    forbidden_tools: tuple[str, ...] = ()
    context: tuple[str, ...] | None = None
    """The documents that retrieval should find, by id or by text."""
    scenario: str | None = None
    outcome: str | None = None
    user_digest: str | None = None
    """Identifies a conversation's persona, given turns and script, so that a baseline notices an edit."""

    def __post_init__(self) -> None:
        if isinstance(self.output, str):  # as a golden that was harvested from a reasoning model has it
            structs.force_setattr(self, "output", without_reasoning(self.output))


class Case(_Part, frozen=True, kw_only=True):
    """All that a metric sees of one request or conversation. None means not recorded; empty, that there was none."""

    id: str
    """The trace id, the session id of a stored conversation, or the row's id."""
    input: str | None = None
    output: str | None = None
    """Never holds a model's reasoning, such as a `<think>` block: however a case is made, that moves to `reasoning`."""
    reasoning: str | None = None
    retrievals: tuple[Retrieval, ...] | None = None
    tools_called: tuple[ToolCall, ...] | None = None
    model_calls: tuple[ModelCall, ...] = ()
    handoffs: tuple[Handoff, ...] = ()
    guardrails: tuple[Guardrail, ...] = ()
    instructions: tuple[Passage, ...] = ()
    """The distinct system prompts."""
    history: tuple[Passage, ...] = ()
    """Earlier turns, as they were replayed to the model."""
    prompts: tuple[Passage, ...] = ()
    """This turn's user-role messages other than the bare input: templates that the application filled in."""
    tool_results: tuple[Passage, ...] = ()
    """Results in this turn's requests that belong to none of `tools_called`: the call was made elsewhere."""
    drafts: tuple[Passage, ...] = ()
    """What this turn's models wrote on the way to the answer, in order, such as a sub-agent's report. No evidence."""
    tool_definitions: tuple[ToolDefinition, ...] = ()
    turns: tuple["Case", ...] = ()
    """Not empty for a conversation: see `conversation`."""
    expected: Expected = Expected()
    error: str | None = None
    """Why the application itself failed."""
    cut: tuple[str, ...] = ()
    """What is incomplete besides the parts that say so themselves: "input", "output", "attributes" (some were
    dropped), "history" (earlier turns are held by the provider, and so are not in this trace), "references"
    (messages are in the application's own storage) or "turns" (some of a conversation's were sampled out)."""
    untraced: str | None = None
    """Why the model may have had evidence that the case lacks, because some work was not traced."""
    finished: bool = True
    """False while the root span is missing."""
    trace_id: str | None = None
    root_span_id: str | None = None
    output_span_id: str | None = None
    writer_span_id: str | None = None
    """The model call that wrote the output, if that was read from another span."""
    session_id: str | None = None
    user_id: str | None = None
    start_ns: int | None = None
    duration_ms: float | None = None
    metadata: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if isinstance(self.output, str):
            answer, reasoning = split_reasoning(self.output)
            if answer is not self.output:
                structs.force_setattr(self, "output", answer)
                structs.force_setattr(self, "reasoning", reasoning or self.reasoning)

    @property
    def answer_span_id(self) -> str | None:
        """The span to blame for the output."""
        return self.writer_span_id or self.output_span_id or self.root_span_id

    @property
    def chunks(self) -> list[Chunk]:
        """What all the retrievals found."""
        return [chunk for retrieval in self.retrievals or () for chunk in retrieval.chunks or ()]

    @property
    def retrieval_context(self) -> list[str] | None:
        """The retrieved texts in order; None when retrieval, or the text of what it found, was not recorded."""
        if self.retrievals is None:
            return None
        chunks = self.chunks
        texts = [chunk.text for chunk in chunks if chunk.text is not None]
        unrecorded = chunks or any(found.chunks is None and not found.error for found in self.retrievals)
        return None if unrecorded and not texts else texts

    @property
    def input_tokens(self) -> int | None:
        """Over the model calls; None if that is not known."""
        return _whole_sum(map(_input_tokens, self.model_calls))

    @property
    def output_tokens(self) -> int | None:
        """Likewise."""
        return _whole_sum(map(_output_tokens, self.model_calls))

    @property
    def cost(self) -> float | None:
        """Likewise, in US dollars."""
        return _whole_sum(map(_cost, self.model_calls))


_input_tokens, _output_tokens, _cost = (attrgetter(name, "error") for name in ("input_tokens", "output_tokens", "cost"))


def _whole_sum(amounts: Iterable[tuple[Amount | None, bool]]) -> Amount | None:
    """None unless every call that did not fail has its amount: a partial sum would pass a budget by accident."""
    total: Amount | None = None
    for amount, failed in amounts:
        if amount is not None:
            total = amount if total is None else total + amount
        elif not failed:
            return None
    return total


def digest(encoded: bytes) -> str:
    return blake2b(encoded, digest_size=12).hexdigest()


def case_digest(case: Case) -> str:
    """Identifies what the application did: a score is fresh for as long as this stays the same.

    Feedback is no part of that. If it were, the very cases that users complain about would leave the rates.
    """
    if FEEDBACK in case.metadata:
        case = structs.replace(case, metadata={key: value for key, value in case.metadata.items() if key != FEEDBACK})
    return digest(json.encode(case))


def _identity(call: ToolCall) -> tuple[str, Any]:
    return call.name, call.arguments


def _is_taken_up(call: ToolCall, following: Sequence[ToolCall]) -> bool:
    """Whether the next turn resumed the call, or brought the result that this one lacks."""
    return (call.paused or call.result is None) and any(
        (call.paused or later.replayed) and _identity(later) == _identity(call) for later in following
    )


def conversation(case_id: str, turns: Sequence[Case]) -> Case:
    """Joins turns into one case that has the first input, the last output and every call and retrieval.

    Its tool calls are unknown if one turn's are, as a partial list could pass a check on what must not be called.
    """
    calls = []
    batches: dict[tuple[int, int], int] = {}  # each turn counts its own from 0
    for number, turn in enumerate(turns, 1):
        earlier = turns[number - 2].tools_called or () if number > 1 else ()
        known = [_identity(call) for call in earlier if call.result is not None and not call.paused]
        following = turns[number].tools_called or () if number < len(turns) else ()
        for call in turn.tools_called or ():
            if (call.replayed and _identity(call) in known) or _is_taken_up(call, following):
                continue
            batch = None if call.batch is None else batches.setdefault((number, call.batch), len(batches))
            calls.append(structs.replace(call, turn=number, batch=batch))
    retrievals = [retrieval for turn in turns for retrieval in turn.retrievals or ()]
    return Case(
        id=case_id,
        input=turns[0].input,
        output=turns[-1].output,
        reasoning=turns[-1].reasoning,
        retrievals=None if all(turn.retrievals is None for turn in turns) else tuple(retrievals),
        tools_called=None if any(turn.tools_called is None for turn in turns) else tuple(calls),
        model_calls=tuple(call for turn in turns for call in turn.model_calls),
        handoffs=tuple(handoff for turn in turns for handoff in turn.handoffs),
        guardrails=tuple(guardrail for turn in turns for guardrail in turn.guardrails),
        instructions=tuple({passage.text: passage for turn in turns for passage in turn.instructions}.values()),
        tool_definitions=tuple({tool.name: tool for turn in turns for tool in turn.tool_definitions}.values()),
        turns=tuple(turns),
        error=next((turn.error for turn in turns if turn.error), None),
        cut=tuple(sorted({part for turn in turns for part in turn.cut})),
        untraced=next((turn.untraced for turn in turns if turn.untraced), None),
        finished=all(turn.finished for turn in turns),
        output_span_id=turns[-1].output_span_id,
        writer_span_id=turns[-1].writer_span_id,
        session_id=turns[0].session_id,
        user_id=next((turn.user_id for turn in turns if turn.user_id), None),
        start_ns=turns[0].start_ns,
        duration_ms=_whole_sum([(turn.duration_ms, False) for turn in turns]),
    )
