"""Pairs a model's requests for tools with the results that later messages carry."""

from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Any

from msgspec import Struct

from spanscore_collector.case import ToolCall
from spanscore_collector.dialects.parts import Message, Request
from spanscore_collector.dialects.tools import failure_message, read_result
from spanscore_collector.dialects.values import has_cut_mark, read, shallow
from spanscore_collector.reasoning import without_reasoning

REPLAYED = -1
"""The batch of a request that is known only from the first prompt."""


class Asked(Struct, gc=False):
    """A request for a tool, and what the model was then told."""

    name: str
    arguments: Any
    call_id: str | None
    batch: int
    position: int
    cut: bool
    answer: Message | None = None
    result: Any = None
    failed: bool = False
    generated: bool = False
    """The result is what a model replied in the meantime."""
    delegated: bool = False

    def as_call(self, span_id: str | None = None, *, result_cut: bool = False) -> ToolCall:
        return ToolCall(
            self.name,
            self.arguments,
            shallow(self.result),
            self.failed,
            failure_message(self.result) if self.failed else None,
            span_id,
            self.call_id,
            batch=None if self.batch == REPLAYED else self.batch,
            cut=result_cut or self.cut or (isinstance(self.result, str) and has_cut_mark(self.result)),
            arguments_cut=self.cut,
            generated=self.generated,
            replayed=self.batch == REPLAYED,
        )


class Ledger:
    """Call ids may repeat or be absent, so a result goes to the latest request with its id that has none."""

    def __init__(self) -> None:
        self.asked: list[Asked] = []
        self._open: dict[str | None, list[Asked]] = {}
        self._ids: set[str | None] = set()
        self._asked_before_reply: dict[str, int] = {}
        self.strays: list[tuple[Message, int]] = []
        """New results that answer no open request, each with the batch whose prompt holds it."""

    def replay(self, messages: list[Message]) -> None:
        """Takes the requests and results of a turn that began before the trace did."""
        for is_result, group in groupby(messages, lambda message: message.role == "tool"):
            if is_result:
                self.answer(list(group))
            else:
                self.ask([request for message in group for request in message.requests], REPLAYED)

    def ask(self, requests: Sequence[Request], batch: int, *, cut: bool = False, delegated: bool = False) -> None:
        fresh: dict[str | None, list[Asked]] = {}
        for request in requests:
            arguments, partial = read({} if request.arguments == "" else request.arguments)
            asked = Asked(request.name, shallow(arguments), request.call_id, batch, len(self.asked), cut or partial)
            asked.delegated = delegated
            self.asked.append(asked)
            if request.call_id not in fresh:  # the request for a sub-agent stays open while that makes its own
                earlier = self._open.get(request.call_id, ()) if delegated else ()
                fresh[request.call_id] = [outer for outer in earlier if not outer.delegated]
            fresh[request.call_id].append(asked)
        self._open |= fresh
        self._ids.update(fresh)

    def hear(self, reply: str) -> None:
        """Notes a model's reply. A tool with no span may have called that model, and may return what it said."""
        self._asked_before_reply[reply.strip()] = len(self.asked)

    def answer(self, messages: list[Message], batch: int = 0) -> None:
        """Takes results from the end of the messages, where those that are new stand."""
        newest = [message for message in takewhile(_is_not_reply, reversed(messages)) if message.role == "tool"]
        if not self._open:
            self.strays += [(message, batch) for message in reversed(newest)]
            return
        # One side has no ids, or ids of another kind, as OpenLLMetry gives for the Responses API.
        by_order = not any(message.call_id in self._ids for message in newest if message.call_id)
        for message in newest:
            if message.call_id in self._open:
                self._close(message.call_id, message)
            elif self._open and (by_order or message.call_id is None):
                self._close(next(reversed(self._open)), message)
            else:
                self.strays.append((message, batch))
        results = [message for message in reversed(messages) if message.role == "tool"] if self._open else []
        for message in results[len(newest) :]:
            if message.call_id:
                self._close(message.call_id, message)

    def _close(self, call_id: str | None, message: Message) -> None:
        if not (waiting := self._open.get(call_id)):
            return
        asked = waiting.pop()
        if not waiting:
            del self._open[call_id]
        asked.answer = message
        asked.result, failed = read_result(message.result)
        asked.failed = failed or message.failed
        if isinstance(asked.result, str):
            asked.generated = self._asked_before_reply.get(without_reasoning(asked.result).strip(), 0) > asked.position


def _is_not_reply(message: Message) -> bool:
    return message.role != "assistant"
