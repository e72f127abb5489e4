"""Stands in for a decorated tool or retriever: plain, asynchronous or a generator of either kind."""

import inspect
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from spanscore.replay.answers import Answer, find_answer, intercept, intercept_async
from spanscore.replay.restoring import result_of
from spanscore.tracing.interception import Decorated
from spanscore.tracing.kinds import question_in


def call(decorated: Decorated, /, *args: Any, **kwargs: Any) -> Any:
    kind, name, function, arguments_of = decorated
    arguments = arguments_of(args, kwargs)
    if kind == "retriever" and (query := question_in(arguments)) is not None:
        arguments["query"] = query
    real, give = partial(function, *args, **kwargs), partial(Answer.give, function=function)
    bodies = (function, type(function).__call__, inspect.unwrap(function))
    for is_of_kind, stream in ((inspect.isasyncgenfunction, _stream_async), (inspect.isgeneratorfunction, _stream)):
        if any(map(is_of_kind, bodies)):
            return stream(answer, function) if (answer := find_answer(kind, name, arguments)) else real()
    is_async = any(map(inspect.iscoroutinefunction, bodies))
    return (intercept_async if is_async else intercept)(kind, name, arguments, real, give)


def _stream(answer: Answer, function: Any) -> Iterator[Any]:
    """One that failed may have yielded something first."""
    if answer.record and answer.record.result is not None:
        items = result_of(answer.record, function)
        yield from items if isinstance(items, list) else [items]
    answer.give()


async def _stream_async(answer: Answer, function: Any) -> AsyncIterator[Any]:
    for item in _stream(answer, function):
        yield item
