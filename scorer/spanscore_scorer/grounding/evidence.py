"""What an answer may rest on: the parts of a trace that the model was given and did not write itself."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct, json

from spanscore_collector.case import Case, Passage, ToolCall
from spanscore_scorer.grounding.text.language import is_english

Source = Literal["retrieval", "tool_result", "tool_call", "tool_error", "instructions", "prompt", "user"]

# Tools through which a model hands in its answer, or has it worded.
_ANSWERING_TOOL = re.compile(r"answer|respon[ds]|reply|final|compose|draft|format|generate|summar|write|say", re.I)
_MODEL_WORDING = frozenset({"query", "q", "question", "search", "keywords", "prompt", "thought", "reasoning"})
_LONGEST_ARGUMENT_WORDS = 8


class EvidencePassage(Struct, frozen=True, dict=True):
    text: str
    """JSON data is given as JSON text."""
    source: Source
    """Three sources support little: "tool_call" (the arguments of a call that succeeded) only that the action was
    done, "tool_error" only that it failed and why, and "user" only repeating back what the user stated."""
    span_id: str | None = None
    cut: bool = False
    name: str | None = None
    """The tool's name."""
    arguments: str = ""
    """Of a call that failed."""

    @cached_property
    def is_foreign(self) -> bool:
        return not is_english(self.text)


class Evidence(Struct, frozen=True, gc=False):
    added: tuple[EvidencePassage, ...]
    """What this turn added to the earlier ones, so that a long conversation is read once. None of it is blank."""
    gap: str | None
    """Why the evidence is incomplete, if it is. A claim that is not found is then unverifiable, not unsupported."""


def by_turn(case: Case) -> Iterator[tuple[int | None, Case, Evidence]]:
    """Each turn with its number (None unless the case is a conversation) and its evidence."""
    latest: dict[tuple[Source, str | None, str], list[str]] = {}
    gap = None
    recorded = False
    for number, turn in enumerate(case.turns or (case,), 1):
        added = []
        # Later turns replay earlier ones, which have been read already, and more exactly.
        groups = [[passage] for passage in _passages(turn, turn.history if number == 1 else ())]
        answer = (turn.output or "").strip()
        groups += [list(_tool_passages(call, answer)) for call in turn.tools_called or ()]
        for group in filter(None, groups):
            if any(passage.cut for passage in group):
                gap = gap or "part of the evidence was cut when it was recorded"
            # A call's result is news whenever it differs from the last one, even if it goes back to an earlier one.
            identity, texts = (group[0].source, group[0].name, group[0].text), [passage.text for passage in group]
            if latest.get(identity) != texts or group[0].source == "user":
                latest[identity] = texts
                added += [passage for passage in group if passage.text.strip()]
        if number == 1 and "history" in turn.cut:
            gap = gap or "earlier turns are held by the model's provider and are not in the trace"
        gap = gap or turn.untraced or _unrecorded(turn, answer)
        recorded = recorded or turn.retrievals is not None or turn.tools_called is not None
        recorded = recorded or any(passage.source != "user" for passage in added)
        absent = None if recorded else "no retrieved text, tool result or system prompt was recorded"
        yield (number if case.turns else None), turn, Evidence(tuple(added), gap or absent)


def _passages(turn: Case, history: tuple[Passage, ...]) -> Iterator[EvidencePassage]:
    for given in turn.instructions:
        yield EvidencePassage(given.text, "instructions", given.span_id, given.cut)
    for given in history:
        if given.role == "user":
            yield EvidencePassage(given.text, "user", given.span_id, given.cut)
        elif given.role != "assistant":
            source: Source = "tool_result" if given.role == "tool" else "instructions"
            yield EvidencePassage(given.text, source, given.span_id, given.cut)
    yield EvidencePassage(turn.input or "", "user", turn.root_span_id, "input" in turn.cut)
    for found in turn.retrievals or ():
        for chunk in found.chunks or ():
            yield EvidencePassage(chunk.text or "", "retrieval", found.span_id, found.cut)
    for given in turn.tool_results:
        yield EvidencePassage(given.text, "tool_result", given.span_id, given.cut)
    if not turn.retrieval_context:
        for given in turn.prompts:
            yield EvidencePassage(_template_text(given.text, turn), "prompt", given.span_id, given.cut)


def _template_text(text: str, turn: Case) -> str:
    """A filled template also holds the user's words and, when a model reviews a draft, the answer."""
    for quoted in (turn.input, turn.output):
        if quoted and " " in quoted.strip():
            text = text.replace(quoted.strip(), "\n")
    return text


def _tool_passages(call: ToolCall, answer: str) -> Iterator[EvidencePassage]:
    arguments = _as_text(_settings(call.arguments) or {})
    if call.error:
        message = call.error_message or _as_text(call.result) or "failed"
        yield EvidencePassage(message, "tool_error", call.span_id, call.cut, call.name, arguments)
    elif not _carries_answer(call, answer):
        yield EvidencePassage(arguments, "tool_call", call.span_id, False, call.name)
        if not call.generated:
            yield EvidencePassage(_as_text(call.result), "tool_result", call.span_id, call.cut, call.name)


def _carries_answer(call: ToolCall, answer: str) -> bool:
    if not answer:
        return False
    passed_in = any(text == answer or (" " in answer and answer in text) for text in _strings(call.arguments))
    returned = any(answer in text for text in _strings(call.result))
    if _ANSWERING_TOOL.search(call.name):
        return passed_in or returned
    return passed_in and " " in answer


def _strings(data: Any) -> Iterator[str]:
    pending = [data]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value.strip()
        elif isinstance(value, dict | list | tuple):
            pending.extend(value.values() if isinstance(value, dict) else value)


def _settings(arguments: Any) -> Any:
    """The arguments without queries, thoughts and other prose, which are the model's own words."""
    if isinstance(arguments, dict):
        return {key: value for key, value in arguments.items() if key not in _MODEL_WORDING and not _is_prose(value)}
    return None if _is_prose(arguments) else arguments


def _is_prose(value: Any) -> bool:
    return any(text.count(" ") >= _LONGEST_ARGUMENT_WORDS for text in _strings(value))


def _as_text(data: Any) -> str:
    if data is None:
        return ""
    return data if isinstance(data, str) else json.encode(data, enc_hook=str).decode()


def _unrecorded(turn: Case, answer: str) -> str | None:
    if "attributes" in turn.cut:
        return "some of the trace's attributes were dropped"
    if "references" in turn.cut:
        return "the messages are in the application's own storage and not in the trace"
    if turn.retrieval_context or not turn.prompts:
        if any(chunk.text is None for chunk in turn.chunks):
            return "retrieved documents were recorded without their text"
        if any(found.chunks is None and not found.error for found in turn.retrievals or ()):
            return "what a retriever found was not recorded"
    for call in turn.tools_called or ():
        if call.result is None and not (call.error or call.generated) and not _carries_answer(call, answer):
            return f"the result of {call.name} was not recorded"
    return None
