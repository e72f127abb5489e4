"""The text that the models were given: system prompts, earlier turns, and templates that the application filled in.

Text that a model of the same trace wrote is taken out of instructions and prompts, but only when it is quoted exactly.
"""

import re
from collections import deque
from itertools import islice

from spanscore_collector.case import Passage, Retrieval
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.tools import read_result
from spanscore_collector.dialects.values import as_dict, as_text, has_cut_mark, parse
from spanscore_collector.rebuild.model_calls import Call

_RECENT_REPLIES = 16
_SHORTEST_QUOTE = 20
_MAX_CHUNKS = 64
_QUOTED_ASSISTANT = re.compile(r"^(assistant|ai): .*$", re.I | re.M)


class OwnWords:
    """What the models of a trace have said so far, which a later prompt may quote but which is no evidence."""

    __slots__ = ("_lines", "_replies")

    def __init__(self) -> None:
        self._replies: deque[str] = deque(maxlen=_RECENT_REPLIES)
        self._lines: set[str] = set()

    def add(self, call: Call) -> None:
        for reply in (call.answer, call.reasoning):
            if not reply:
                continue
            reply = reply.strip()
            self._lines.update(reply.split("\n"))
            if len(reply) >= _SHORTEST_QUOTE:
                self._replies.append(reply)
        for request in call.requests:  # such as the task for a sub-agent
            for value in as_dict(parse(request.arguments)).values():
                if isinstance(value, str):
                    self._lines.update(value.split("\n"))

    def removed_from(self, text: str) -> str:
        if not self._lines:
            return text
        for reply in self._replies:
            text = text.replace(reply, "")
        if "\n" not in text:
            return "" if text in self._lines else text
        return "\n".join(line for line in text.split("\n") if not self._is_own(line))

    def _is_own(self, line: str) -> bool:
        unlabelled = line.partition(": ")[2] or line.lstrip("-*0123456789. ")
        return (line in self._lines and line != "") or (
            len(unlabelled) >= _SHORTEST_QUOTE and unlabelled in self._lines
        )


def find_passages(
    calls: list[Call], question: str | None, retrievals: list[Retrieval]
) -> tuple[tuple[Passage, ...], tuple[Passage, ...], tuple[Passage, ...]]:
    """The instructions, the history and the prompts. Retrieved text is not repeated in the prompts."""
    instructions: list[Passage] = []
    prompts: list[Passage] = []
    earlier: list[Message] = []
    replayed_by = None
    seen = {question, ""}
    own_words = OwnWords()
    for call in calls:
        step, messages = call.step, call.prompt
        # A sub-agent's user is another model.
        if step.delegated:
            start = len(messages)
        elif len(messages) < 3 and (not messages or messages[0].role != "assistant"):
            start = 0
        else:
            start = _turn_start(messages, question, first=call is calls[0])
        if start > len(earlier) and not step.delegated:
            earlier, replayed_by = messages[:start], step
        for index, message in enumerate(messages):
            text, role = message.text, message.role
            if (role == "system" or (role == "user" and index >= start)) and text not in seen:
                seen.add(text)
                cut = step.cut_input or has_cut_mark(text)
                text = own_words.removed_from(text)
                if role == "user" and "\n" in text:
                    text = _without_repeats(text, retrievals)
                if text and not text.isspace():
                    (prompts if role == "user" else instructions).append(Passage(role, text, step.span.span_id, cut))
        if call is not calls[-1]:
            own_words.add(call)
    if replayed_by is None:
        return tuple(instructions), (), tuple(prompts)
    history = [
        Passage(message.role, text, replayed_by.span.span_id, replayed_by.cut_input or has_cut_mark(text))
        for message in earlier
        if message.role != "system" and (text := _text_of(message))
    ]
    return tuple(instructions), tuple(history), tuple(prompts)


def agents_instructions(agents: list[Step]) -> tuple[Passage, ...]:
    """Some frameworks record the system prompt on the agent's span only."""
    found = {
        message.text: Passage("system", message.text, agent.span.span_id, has_cut_mark(message.text))
        for agent in agents
        for message in agent.system()
    }
    return tuple(found.values())


def _turn_start(messages: list[Message], question: str | None, *, first: bool) -> int:
    """The index after the last message of the earlier turns, or 0 if there are none."""
    users = [index for index, message in enumerate(messages) if message.role == "user"]
    asking = [index for index in users if question and question in messages[index].text]
    if exact := [index for index in asking if messages[index].text == question]:
        asking = exact
    if not asking and not first:
        return 0
    start = (asking or users or [0])[-1]
    while start and messages[start - 1].role in ("user", "system"):
        start -= 1
    return start


def _without_repeats(text: str, retrievals: list[Retrieval]) -> str:
    chunks = (chunk for found in retrievals[:_MAX_CHUNKS] for chunk in found.chunks or ())
    for chunk in islice(chunks, _MAX_CHUNKS):
        if chunk.text and len(chunk.text) > 2 * _SHORTEST_QUOTE:
            text = text.replace(chunk.text, "[retrieved text]")
    return _QUOTED_ASSISTANT.sub("", text)


def _text_of(message: Message) -> str:
    if message.role != "tool":
        return message.text
    result, _ = read_result(message.result)
    return "" if result is None else as_text(result)
