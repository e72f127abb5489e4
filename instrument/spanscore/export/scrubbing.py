"""What happens to every span before it leaves, whoever made it: masking, the size limit and the content switch.

Another library's span is cut like ours once it passes 3 MiB. With content off, span names, ids, models, numbers, error
types and the user's metadata stay. Every other text attribute goes, as do the process's command line and the names of
events, other than dotted ones such as gen_ai.choice.

An error is reduced to its type if its message or stack trace quotes a masked value of six characters or more from the
function's arguments (as it is, as its repr or URL-encoded), or if it comes out of a function whose content is off. So
is every later error in that trace and process, since it may quote the first.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span

from spanscore import conventions
from spanscore.capture import values as capture
from spanscore.export.encoding import Encoded, build_request, fill_attributes, fill_value, read_value
from spanscore.redaction.redactor import Redactor

MAX_SPAN_BYTES = 3 << 20
"""Under the 4 MiB that gRPC servers accept by default."""

# Attributes that say what a span is. Readers depend on them, so only secrets are masked in them.
_STRUCTURE = re.compile(
    r"spanscore\.(kind|cut)|gen_ai\.(operation\.name|provider\.name|system|(request|response)\.model|tool\.(name|type)"
    r"|agent\.name|response\.finish_reasons)|(openinference|traceloop)\.span\.kind|(error|exception)\.type"
)
# With capture off, a list of what may stay is the only safe kind: any other text could be content.
_NOT_CONTENT = re.compile(
    rf"{_STRUCTURE.pattern}|spanscore\.metadata\..*|spanscore\.feedback\..*(?<!\.comment)|(user|session)\.id"
    r"|gen_ai\.(conversation|response|tool\.call|agent|data_source)\.id|service\..*|llm\.(model_name|provider|system)"
    r"|llm\.request\.type|tool\.name|traceloop\.(entity|workflow)\.name|mlflow\.spanType|server\.address"
    r"|http\.(route|method|request\.method)|(db|rpc)\.system(\.name)?|code\.function\.name"
)
# A logging handler names an event after its message. The conventions' names look like this.
_EVENT_NAME = re.compile(r"exception|[a-z_]+(\.[a-z_]+)+")
COMMAND_LINE = ("process.command_args", "process.command_line")
"""The attributes of a resource that may hold content."""


def masked_request(spans: list[Encoded], redactor: Redactor) -> bytes:
    """One OTLP request. Most hold no secret, which one scan of the bytes shows."""
    request = build_request(spans)
    if not redactor.might_match(request):
        return request
    return build_request(
        (origin, _masked(span, redactor) if redactor.might_match(span) else span) for origin, span in spans
    )


def mask_attributes(attributes: Iterable[KeyValue], redactor: Redactor) -> None:
    for pair in attributes:
        value = read_value(pair.value)
        rules = redactor.secrets_only if _STRUCTURE.fullmatch(pair.key) else redactor
        ((pair.key, masked),) = rules.value({pair.key: value}).items()
        if masked != value:
            _replace(pair, masked)


def remove_content(span: Span) -> None:
    span.status.ClearField("message")
    for event in span.events:
        if not _EVENT_NAME.fullmatch(event.name):
            event.name = "event"
    for attributes in _attribute_lists(span):
        for index in reversed(range(len(attributes))):
            pair = attributes[index]
            is_number = pair.value.WhichOneof("value") in ("int_value", "double_value", "bool_value")
            if pair.key == conventions.CONTENT or not (is_number or _NOT_CONTENT.fullmatch(pair.key)):
                del attributes[index]
    fill_attributes(span.attributes, {conventions.CONTENT: False})


def remove_error_text(span: Span, error_type: object) -> None:
    if span.status.message != error_type:
        span.status.ClearField("message")
    for event in span.events:
        for index in reversed(range(len(event.attributes))):
            if event.attributes[index].key in ("exception.message", "exception.stacktrace"):
                del event.attributes[index]


def shrink(span: Span, redactor: Redactor) -> None:
    """Cuts the longest values until the span fits in a request, and lists them in `spanscore.cut`."""
    marks = next((pair for pair in span.attributes if pair.key == conventions.CUT), None)
    cut = dict.fromkeys(read_value(marks.value) if marks else ())
    limit = capture.MAX_CHARS
    while limit >= 64 and span.ByteSize() > MAX_SPAN_BYTES:
        span.name = capture.to_text(span.name, limit, redactor.text)[0]
        span.status.message = capture.to_text(span.status.message, limit, redactor.text)[0]
        for attributes in _attribute_lists(span):
            for pair in attributes:
                if pair.value.ByteSize() > limit and pair.key != conventions.CUT:
                    _replace(pair, capture.to_attribute(read_value(pair.value), limit, redactor.text))
                    cut[pair.key] = None
        limit //= 2
    _replace(marks or span.attributes.add(key=conventions.CUT), list(cut))


def _masked(encoded: bytes, redactor: Redactor) -> bytes:
    holder = ScopeSpans.FromString(encoded)
    span = holder.spans[0]
    span.name = capture.well_formed(redactor.text(span.name))
    if span.status.message:
        span.status.message = capture.well_formed(redactor.text(span.status.message))
    for event in span.events:
        if event.name != "exception":
            event.name = capture.well_formed(redactor.text(event.name))
    for attributes in _attribute_lists(span):
        mask_attributes(attributes, redactor)
    return holder.SerializeToString()


def _attribute_lists(span: Span) -> Iterator[Any]:
    yield span.attributes
    yield from (event.attributes for event in span.events)
    yield from (link.attributes for link in span.links)


def _replace(pair: KeyValue, value: object) -> None:
    pair.value.Clear()
    fill_value(pair.value, value)
