"""The span of one model call, filled from the bytes that were sent and received.

The bytes are the one form that every way of calling an SDK shares, and reading them touches none of the app's objects.
"""

import json
from collections.abc import Iterator
from time import time_ns
from typing import Any

import msgspec

from spanscore import ambient, conventions, guard
from spanscore.integrations.apis import Api, Json, parts, request_settings
from spanscore.integrations.events import EventSplitter
from spanscore.integrations.history import latest_messages
from spanscore.spans import Span

INCOMPLETE = "spanscore.incomplete"
"""True when the app or the server stopped before the end of the reply."""

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def _decode(data: bytes) -> Json:
    """Empty for what is not a JSON object, which is for the SDK to complain of."""
    try:
        return _decode_object(data)
    except ValueError:
        pass
    try:
        value = json.loads(data)  # as the SDKs do, which lets NaN and half an emoji through
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


class ModelCall:
    def __init__(self, span: Span, api: Api, *, stream: bool, start_time: int) -> None:
        self.span = span
        self._api = api
        self._start_time = self._last_active = start_time
        self._assembler = api.assembler() if stream and api.assembler else None
        self._splitter = EventSplitter()
        self._chunks: list[bytes] = []
        self._has_events = self._is_done = False
        self._stream_error: object = None

    @guard.guarded
    def record_request(self, content: bytes) -> None:
        self._last_active = time_ns()
        span, body = self.span, _decode(content)
        for name, value in request_settings.read(body):
            # A session that the app has named outranks the provider's conversation.
            if name not in ambient.attributes_in(span.context):
                span.set(name, value)
        if not (span.captures_content and body):
            return
        prompt = self._api.read_prompt(body)
        messages = latest_messages(prompt.messages, request_size=len(content))
        self._set_messages(conventions.INPUT_MESSAGES, messages)
        if len(messages) < len(prompt.messages):
            span.mark_cut(conventions.INPUT_MESSAGES)
        if prompt.instructions:
            span.set_json(conventions.SYSTEM_INSTRUCTIONS, prompt.instructions)
        if prompt.tools:
            span.set_json(conventions.TOOL_DEFINITIONS, prompt.tools)

    def record_body(self, content: bytes) -> None:
        self._chunks.append(content)

    def read(self, chunk: bytes) -> Iterator[bytes]:
        """Passes on a chunk of the body: a stream's one event at a time, each recorded as it is handed over."""
        self._last_active = time_ns()
        if self._assembler is None:
            self.record_body(chunk)
            yield chunk
            return
        for piece, data in self._splitter.split(chunk):
            if data and not self._is_done:
                try:
                    self._is_done = self._add_event(data, self._assembler.add)
                except Exception as error:
                    guard.report("reading a stream", error)
                if self._is_done:
                    self.end()
            yield piece

    def end(self, error: BaseException | None = None, *, idle: bool = False) -> None:
        """`idle` says that the call was over when it was last read, however long ago that was."""
        if self.span.is_recording:
            self._record_reply(raised=isinstance(error, Exception))
            if error is not None:
                self.span.fail(error)
            self.span.end(self._last_active if idle else None)

    def _add_event(self, data: bytes, add: Any) -> bool:
        if not self._has_events:
            self._has_events = True
            self.span.set(conventions.TIME_TO_FIRST_CHUNK, (self._last_active - self._start_time) / 1e9)
        if data == b"[DONE]":
            return True
        event = _decode(data)
        if event.get("error") or event.get("type") == "error":
            self._stream_error = event.get("error") or event
            return True
        return bool(add(event))

    @guard.guarded
    def _record_reply(self, *, raised: bool) -> None:
        span = self.span
        if self._assembler is None:
            body = _decode(b"".join(self._chunks)) if self._chunks else {}
            is_complete = bool(body) or raised
        else:
            body = self._assembler.body()
            is_complete = self._assembler.complete or (self._is_done and not self._stream_error)
            is_complete = is_complete or (raised and not self._has_events)
        if not is_complete:
            span.set(INCOMPLETE, True)
        if failure := self._stream_error or body.get("error"):
            details = failure if isinstance(failure, dict) else {"message": failure}
            span.fail(str(details.get("code") or details.get("type") or "error"), str(details.get("message") or ""))
        span.set(conventions.RESPONSE_ID, body.get("id"))
        span.set(conventions.RESPONSE_MODEL, body.get("model"))
        reply = self._api.read_reply(body)
        for name, value in reply.attributes.items():
            span.set(name, value)
        self._set_messages(conventions.OUTPUT_MESSAGES, reply.messages)

    def _set_messages(self, name: str, messages: list[Json]) -> None:
        if messages:
            self.span.set_json(name, messages)
            if parts.holds_blob([part for message in messages for part in message["parts"]]):
                self.span.mark_cut(name)
