"""The span of one model call, filled from the bytes that were sent and received.

The bytes are the one form that every way of calling an SDK shares, and reading them touches none of the app's objects.

Its attributes, under gen_ai. unless shown:
- provider.name, and server.address and .port: AzureOpenAI, AnthropicBedrock and AnthropicVertex have providers of their
  own. Any server called through OpenAI() is "openai", and the address tells them apart;
- request.*, output.type, tool.definitions, and response.id, .model, .finish_reasons and .time_to_first_chunk (seconds);
- input.messages and output.messages, as JSON text: text, reasoning, tool calls and results, the provider's own tools
  included. Inline media is an empty blob part with its type, which counts as a cut;
- system_instructions, from Responses' `instructions` or Anthropic's `system`. A chat completion's system message stays
  in input.messages;
- usage.*: the input includes what is read from and written to the cache, for Anthropic too, and the output reasoning;
- spanscore.incomplete, when the app or the server stopped before the reply's end.

A stream's span holds what the app was given. It ends when the stream is read to its end, fails, is closed or collected,
or the process exits. `flush()` also ends it if the app has broken out of its loop. An error in the middle fails the
span and keeps the text before it.
"""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import time_ns
from typing import Any, NamedTuple

import msgspec
from opentelemetry.context import create_key, get_value, set_value
from opentelemetry.trace import SpanKind

from spanscore import ambient, conventions, guard
from spanscore.capture.history import latest_messages
from spanscore.integrations.apis import Api, Json, parts, request_settings
from spanscore.integrations.events import take_aws_events, take_events, take_lines
from spanscore.tracing import interception, providers, unentered
from spanscore.tracing.spans import Span, start_span

_BATCH_BYTES = 32_768
"""Events are read in batches, which costs half as much as reading each between two steps of the SDK's own work."""

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_INSIDE_CALL = create_key("spanscore-model-call")
CLIENT_RUNS_TOOLS = create_key("spanscore-client-runs-tools")
"""Set around the calls of a client that runs the tools itself, where replay can answer for them."""
_FEW = 40
_MAX_REMEMBERED = 1000
_starts: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_FEW))
"""When the latest calls to each model began, or to each host where the request names no model."""


class Address(NamedTuple):
    """An httpx URL will do as well."""

    scheme: str
    host: str | None
    port: int | None


def is_inside_call() -> bool:
    """Whether a request that is made now is part of a model call that has its span already."""
    return bool(get_value(_INSIDE_CALL))


def was_seen(model: str, host: str | None, start_ns: int, end_ns: int) -> bool:
    """Whether a call that a layer above reports may have been read on the wire. Either may prefix the model."""
    for name in tuple(_starts):
        if name == host or f"/{model}".endswith(f"/{name}") or name.endswith(f"/{model}"):
            starts = tuple(_starts.get(name, ()))
            is_forgotten = len(starts) == _FEW and starts[0] > start_ns
            if is_forgotten or any(start_ns <= start <= end_ns for start in starts):
                return True
    return False


def start_call(
    api: Api, provider: str, model: object, address: Address | None, *, stream: bool, start_time: int | None = None
) -> "ModelCall | None":
    attributes = {conventions.OPERATION: api.operation, conventions.PROVIDER: provider}
    name, now = api.operation, time_ns()
    if len(_starts) > _MAX_REMEMBERED:
        _starts.clear()
    if isinstance(model, str):
        attributes[conventions.REQUEST_MODEL] = model
        name = f"{name} {model}"
    if address and (called := model if isinstance(model, str) else address.host):
        _starts[called].append(now)
    providers.join_current()
    parent = unentered.claim_parent()
    span = start_span(name, attributes, kind=SpanKind.CLIENT, parent=parent, start_time=start_time or now)
    if span is None:
        return None
    span.context = set_value(_INSIDE_CALL, True, span.context)
    if address:
        span.set("server.address", address.host)
        span.set("server.port", address.port or (443 if address.scheme == "https" else 80))
    return ModelCall(span, api, stream=stream, start_time=start_time or now)


def decode(data: bytes | str) -> Json:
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
        self._take_events: Callable[[bytearray], Iterator[bytes]] = take_events
        self._next_batch_at = 0
        self._has_events = self._saw_done = False
        self._stream_error: object = None
        self._reply: Json | None = None

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Around the client's own work. An exception ends the call."""
        try:
            with self.span.current():
                yield
        except BaseException as error:
            self.end(error)
            raise

    @guard.guarded
    def record_request(self, body: Json, *, size: int | None = None) -> None:
        """`size` is that of the bytes which the body was read from."""
        self._last_active = time_ns()
        span = self.span
        for name, value in request_settings.read(body):
            if name == conventions.STOP_SEQUENCES:
                span.set_texts(name, value)
            elif name not in ambient.attributes_in(span.context):  # the app's session outranks the provider's
                span.set(name, value)
        if not (span.captures_content and body):
            return
        prompt = self._api.read_prompt(body)
        messages = latest_messages(prompt.messages, request_size=size)
        is_small = len(messages) <= _FEW and (size or 0) <= _BATCH_BYTES
        self._set_messages(conventions.INPUT_MESSAGES, list(messages), is_small=is_small)
        if len(messages) < len(prompt.messages):
            span.mark_cut(conventions.INPUT_MESSAGES)
        if prompt.instructions:
            span.set_json(conventions.SYSTEM_INSTRUCTIONS, prompt.instructions, is_plain=is_small)
        if prompt.tools:
            span.set_json(conventions.TOOL_DEFINITIONS, prompt.tools, is_plain=is_small and len(prompt.tools) <= _FEW)

    def expect(self, content_type: str) -> None:
        if content_type.startswith("application/vnd.amazon.eventstream"):
            self._take_events = take_aws_events
        elif content_type.startswith("application/x-ndjson"):
            self._take_events = take_lines

    def record_body(self, piece: bytes) -> None:
        """The next bytes that the app is given."""
        self._last_active = time_ns()
        self._unread += piece
        if self._assembler and len(self._unread) > self._next_batch_at:
            self._read_events()

    def record_reply(self, body: Json) -> None:
        """In place of `record_body`, where the client has parsed the reply."""
        self._reply = body

    def record_event(self, event: Json) -> None:
        """In place of `record_body`, where the client has parsed the stream's next event."""
        self._last_active = time_ns()
        self._add_event(event)

    def refuse(self, status: str, message: str) -> None:
        """Ends a call that failed with no exception, as one with an HTTP error does for a plain client."""
        self.span.fail(status, message)
        self.span.end()

    def end(self, error: BaseException | None = None, *, idle: bool = False, end_time: int | None = None) -> None:
        """`idle` says that the call was over when it was last read, however long ago that was."""
        if self.span.is_recording:
            messages = self._record_reply(raised=isinstance(error, Exception))
            if error is not None:
                self.span.fail(error)
            self.span.end(self._last_active if idle else end_time)
            is_whole = error is None and not idle
            if interception.active and messages and is_whole and CLIENT_RUNS_TOOLS not in self.span.context:
                interception.active.check_reply(messages)

    def _add_event(self, event: Json) -> None:
        if not self._has_events:
            self._has_events = True
            self.span.set(conventions.TIME_TO_FIRST_CHUNK, (self._last_active - self._start_time) / 1e9)
        if event.get("error") or event.get("type") == "error":
            self._stream_error = event.get("error") or event
        elif self._assembler and event:
            try:
                self._assembler.add(event)
            except Exception as error:  # one odd event must not cost the rest of its batch
                guard.report("reading a stream's event", error)

    @guard.guarded
    def _read_events(self) -> None:
        for data in self._take_events(self._unread):
            is_last = data == b"[DONE]"
            self._saw_done |= is_last
            self._add_event({} if is_last else decode(data))
        # The first event is read at once, to time it. Doubling keeps the work linear when one is huge, as an image is.
        if self._has_events or len(self._unread) > _BATCH_BYTES:
            self._next_batch_at = 2 * len(self._unread) + _BATCH_BYTES

    @guard.guarded
    def _record_reply(self, *, raised: bool) -> Sequence[Json]:
        span = self.span
        if self._assembler is None:
            body = decode(bytes(self._unread)) if self._reply is None else self._reply
            is_complete = bool(body) or raised
        else:
            self._read_events()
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
        self._set_messages(conventions.OUTPUT_MESSAGES, reply.messages, is_small=True)
        return reply.messages

    def _set_messages(self, name: str, messages: list[Json], *, is_small: bool) -> None:
        if messages:
            self.span.set_json(name, messages, is_plain=is_small)
            if parts.holds_blob([part for message in messages for part in message["parts"]]):
                self.span.mark_cut(name)
