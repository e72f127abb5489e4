"""Follows a model's stream whose events a client hands out already parsed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from spanscore.guard import guarded
from spanscore.integrations.apis import Json
from spanscore.integrations.model_call import ModelCall
from spanscore.tracing.generators import Progress


class EventStream(Progress):
    """`read` turns what the client yields into an event of the call's API."""

    def __init__(self, call: ModelCall, read: Callable[[Any], Json]) -> None:
        self._call, self._read = call, read
        super().__init__(call.span, None)

    @guarded
    def add(self, item: object) -> None:
        if self._call.span.is_recording:
            self._call.record_event(self._read(item))

    @contextmanager
    def following(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._call.end(error, idle=isinstance(error, GeneratorExit))
            raise
        self._call.end()

    def finish(self) -> None:
        self._call.end(idle=True)
