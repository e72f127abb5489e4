"""The span of one model call, filled from the bytes that were sent and received.

The bytes are the one form that every way of calling an SDK shares, and reading them touches none of the app's objects.
"""

import json
from time import time_ns
from typing import Any

import msgspec

from spanscore import ambient, conventions, guard
from spanscore.integrations.apis import Api, Assembler, Json, parts, request_settings
from spanscore.integrations.events import take_aws_events, take_events
from spanscore.integrations.history import latest_messages
from spanscore.tracing.spans import Span

_BATCH_BYTES = 32_768
"""Events are read in batches, which costs half as much as reading each between two steps of the SDK's own work."""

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
        self.is_stream = stream
        self._api = api
        self._start_time = self._last_active = start_time
        self._assembler = api.assembler() if stream and api.assembler else None
        self._unread = bytearray()
        self._take_events = take_events
        self._next_batch_at = 0
        self._has_events = self._saw_done = False
        self._stream_error: object = None

    @guard.guarded
    def record_request(self, content: bytes) -> None:
        self._last_active = time_ns()
        span, body = self.span, _decode(content)
        for name, value in request_settings.read(body):
            if name == conventions.STOP_SEQUENCES:
                span.set_texts(name, value)
            elif name not in ambient.attributes_in(span.context):  # the app's session outranks the provider's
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

    def expect(self, content_type: str) -> None:
        if content_type.startswith("application/vnd.amazon.eventstream"):
            self._take_events = take_aws_events

    def record_body(self, piece: bytes) -> None:
        """The next bytes that the app is given."""
        self._last_active = time_ns()
        self._unread += piece
        if self._assembler and len(self._unread) > self._next_batch_at:
            self._read_events(self._assembler)

    def end(self, error: BaseException | None = None, *, idle: bool = False) -> None:
        """`idle` says that the call was over when it was last read, however long ago that was."""
        if self.span.is_recording:
            self._record_reply(raised=isinstance(error, Exception))
            if error is not None:
                self.span.fail(error)
            self.span.end(self._last_active if idle else None)

    @guard.guarded
    def _read_events(self, assembler: Assembler) -> None:
        for data in self._take_events(self._unread):
            if not self._has_events:
                self._has_events = True
                self.span.set(conventions.TIME_TO_FIRST_CHUNK, (self._last_active - self._start_time) / 1e9)
            if data == b"[DONE]":
                self._saw_done = True
            elif (event := _decode(data)).get("error") or event.get("type") == "error":
                self._stream_error = event.get("error") or event
            else:
                try:
                    assembler.add(event)
                except Exception as error:  # one odd event must not cost the rest of its batch
                    guard.report("reading a stream's event", error)
        # The first event is read at once, to time it. Doubling keeps the work linear when one is huge, as an image is.
        if self._has_events or len(self._unread) > _BATCH_BYTES:
            self._next_batch_at = 2 * len(self._unread) + _BATCH_BYTES

    @guard.guarded
    def _record_reply(self, *, raised: bool) -> None:
        span = self.span
        if self._assembler is None:
            body = _decode(bytes(self._unread))
            is_complete = bool(body) or raised
        else:
            self._read_events(self._assembler)
            body = self._assembler.body()
            was_refused = raised and not self._has_events
            is_complete = self._assembler.complete or self._saw_done or was_refused
        if not is_complete:
            span.set(conventions.INCOMPLETE, True)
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
