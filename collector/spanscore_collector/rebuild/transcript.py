"""Reads a chat transcript as a conversation."""

from itertools import groupby
from typing import Any

from msgspec import structs

from spanscore_collector.case import Case, Passage, conversation
from spanscore_collector.dialects.messages import read_messages
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.values import as_text
from spanscore_collector.reasoning import split_reasoning
from spanscore_collector.rebuild.requests import Asked, Ledger


def read_transcript(case_id: str, messages: list[dict[str, Any]]) -> Case:
    """One turn for each user message. What the assistant says before the first is a turn with no input."""
    turns: list[list[Message]] = [[]]
    instructions: list[dict[str, Passage]] = [{}]
    ledger = Ledger()
    asked_before = [0]
    batch = 0
    for is_result, run in groupby(read_messages(messages, "user"), lambda message: message.role == "tool"):
        group = list(run)
        if is_result:
            ledger.answer(group)
            continue
        for message in group:
            if message.role == "system":
                instructions[-1] = instructions[-1] | {message.text: Passage("system", message.text)}
                continue
            if message.role == "user" and turns[-1]:
                turns.append([])
                instructions.append(instructions[-1])
                asked_before.append(len(ledger.asked))
            turns[-1].append(message)
            if message.requests:
                ledger.ask(message.requests, batch)
                batch += 1
    asked_before.append(len(ledger.asked))
    cases = [
        _turn(f"{case_id}:{index + 1}", turn, ledger.asked[asked_before[index] : asked_before[index + 1]], given)
        for index, (turn, given) in enumerate(zip(turns, instructions, strict=True))
    ]
    return conversation(case_id, cases)


def read_last_turn(case_id: str, messages: list[dict[str, Any]]) -> Case:
    """With the turns before it as its history."""
    *earlier, last = read_transcript(case_id, messages).turns
    history = [
        Passage(role, as_text(said))
        for turn in earlier
        for role, said in (
            ("user", turn.input),
            *(("tool", call.result) for call in turn.tools_called or ()),
            ("assistant", turn.output),
        )
        if said
    ]
    return structs.replace(last, id=case_id, history=tuple(history))


def _turn(turn_id: str, messages: list[Message], asked: list[Asked], instructions: dict[str, Passage]) -> Case:
    replies = [split_reasoning(message.text) for message in messages if message.role == "assistant" and message.text]
    return Case(
        id=turn_id,
        input=next((message.text for message in messages if message.role == "user"), None),
        output="\n\n".join(answer for answer, _ in replies if answer) if replies else None,
        reasoning="\n\n".join(reasoning for _, reasoning in replies if reasoning) or None,
        retrievals=(),
        tools_called=tuple(request.as_call() for request in asked),
        instructions=tuple(instructions.values()),
    )
