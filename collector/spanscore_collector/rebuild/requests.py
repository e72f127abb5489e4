"""Pairs a model's requests for tools with the results that later messages carry."""

from typing import Any

from msgspec import Struct

from spanscore_collector.case import ToolCall
from spanscore_collector.dialects.messages import Message, Request
from spanscore_collector.dialects.tools import failure_message, read_result
from spanscore_collector.dialects.values import has_cut_mark, read, shallow


class Asked(Struct, gc=False):
    name: str
    arguments: Any
    call_id: str | None
    batch: int
    cut: bool = False
    answer: Message | None = None

    def outcome(self) -> tuple[Any, bool]:
        """The result, and whether it is a failure."""
        if self.answer is None:
            return None, False
        result, failed = read_result(self.answer.result)
        return result, failed or self.answer.failed

    def as_call(self, span_id: str | None = None, *, result_cut: bool = False) -> ToolCall:
        result, failed = self.outcome()
        return ToolCall(
            self.name,
            self.arguments,
            shallow(result),
            failed,
            failure_message(result) if failed else None,
            span_id,
            self.call_id,
            batch=self.batch,
            cut=result_cut or self.cut or (isinstance(result, str) and has_cut_mark(result)),
            arguments_cut=self.cut,
        )


class Ledger:
    """Call ids may repeat or be absent, so a result goes to the latest request with its id that has none."""

    def __init__(self) -> None:
        self.asked: list[Asked] = []
        self._open: dict[str | None, list[Asked]] = {}

    def ask(self, requests: list[Request] | tuple[Request, ...], batch: int, *, cut: bool = False) -> None:
        fresh: dict[str | None, list[Asked]] = {}
        for request in requests:
            arguments, partial = read({} if request.arguments == "" else request.arguments)
            asked = Asked(request.name, shallow(arguments), request.call_id, batch, cut or partial)
            self.asked.append(asked)
            fresh.setdefault(request.call_id, []).append(asked)
        self._open |= fresh

    def answer(self, messages: list[Message]) -> None:
        """Takes results from the end of the messages, where those that are new stand."""
        newest = True
        for message in reversed(messages):
            if not self._open:
                return
            if message.role == "assistant":
                newest = False
            elif message.role == "tool" and (newest or message.call_id is not None):
                key = message.call_id
                if key not in self._open and newest and (key is None or None in self._open):
                    key = next(reversed(self._open))  # one side has no ids, so order decides
                if waiting := self._open.get(key):
                    waiting.pop().answer = message
                    if not waiting:
                        del self._open[key]
