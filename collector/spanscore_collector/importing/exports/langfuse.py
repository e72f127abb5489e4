"""Langfuse's traces and observations: a trace's download, its API's replies, and its table and blob storage exports.

They may be JSON, JSON lines or CSV, in any order. Scores are not read, and costs are worked out again. A trace becomes
a span where it says more than its outermost observation.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from msgspec import structs

from spanscore import conventions
from spanscore_collector.dialects import read_span
from spanscore_collector.dialects.values import as_count, as_dict, as_list, as_number, first_of, parse
from spanscore_collector.importing.exports import fields
from spanscore_collector.importing.exports.fields import Record
from spanscore_collector.otlp.admission import Admission
from spanscore_collector.records import STATUS_ERROR, STATUS_UNSET, Attributes, Resource, Scope, Span

_OBSERVATION = "langfuse.observation."
_TYPE = _OBSERVATION + "type"
_PLAIN_TYPES = ("span", "chain", "event")
_ONLY_TRACES_HAVE = ("observations", "bookmarked", "htmlPath", "html_path")
_BESIDE_TAGS = ("release", "sessionId", "session_id", "userId", "user_id", "environment")
_CONTEXT = {
    "session_id": "session.id",
    "user_id": conventions.USER_ID,
    "release": "langfuse.release",
    "version": "langfuse.version",
    "environment": "langfuse.environment",
    "tags": "langfuse.trace.tags",
}
_FROM_OTLP = ("attributes", "resourceAttributes", "scope")
"""Where in the metadata Langfuse keeps what it was sent."""


def is_trace(record: Record) -> bool:
    if "observations" in record and isinstance(record.get("trace"), dict):
        record = record["trace"] | {"observations": None}
    keys = record.keys()
    has_marks = not keys.isdisjoint(_ONLY_TRACES_HAVE) or ("tags" in keys and not keys.isdisjoint(_BESIDE_TAGS))
    return has_marks and "id" in record and "timestamp" in record


def is_observation(record: Record) -> bool:
    return "type" in record and any(
        record.keys() >= {"id", *names} for names in (("traceId", "startTime"), ("trace_id", "start_time"))
    )


def read_observation(record: Record, admission: Admission) -> Iterator[Span]:
    yield _observation(record)


def read_trace(record: Record, admission: Admission) -> Iterator[Span]:
    """A trace is no span in Langfuse. It becomes one if it says more than its outermost observation does."""
    trace = _snake_case(as_dict(record.get("trace")) or record)
    listed = as_list(record.get("observations")) or as_list(trace.get("observations"))
    given = ({"trace_id": trace["id"], **one} for one in listed if isinstance(one, dict))  # some replies list only ids
    spans = list(fields.each(_observation, given, admission))
    tops = [span for span in spans if span.parent_span_id is None]
    metadata = _metadata(trace)
    context = _context(trace) | _prefixed("langfuse.trace.metadata.", metadata)
    said = {name: value for name in ("input", "output") if (value := _content(trace.get(name))) is not None}
    if len(tops) == 1 and all(tops[0].attributes.get(_OBSERVATION + name) == _text(said[name]) for name in said):
        tops[0].attributes |= context
        yield from spans
        return

    start_ns = min((span.start_ns for span in spans), default=None) or fields.time_ns(trace["timestamp"])
    latency_ns = max(as_number(trace.get("latency")) or 0, 0) * 1e9
    # Observations in another file cannot be put under this span. Under these names, its text counts all the same.
    declared = {"input": conventions.INPUT, "output": conventions.OUTPUT}
    for name, value in said.items():
        context |= {_OBSERVATION + name: _text(value)} if spans else {declared[name]: fields.as_json(value)}
    root = Span(
        fields.trace_id(trace["id"]),
        fields.span_id(f"t-{trace['id']}"),  # the id that Langfuse gives it where it needs one
        None,
        fields.text(trace.get("name")),
        start_ns,
        max((span.end_ns for span in spans), default=None) or fields.in_range(start_ns + latency_ns),
        {_TYPE: "span", **context},
        tops[0].resource if tops else _resource(metadata),
        Scope(),
    )
    if len(tops) == 1:
        root.status_code, root.status_message = tops[0].status_code, tops[0].status_message
    for top in tops:
        top.parent_span_id = root.span_id
    yield from (root, *spans)


def _observation(record: Record) -> Span:
    row = _snake_case(record)
    metadata = _metadata(row)
    scope, sent = as_dict(metadata.get("scope")), as_dict(metadata.get("attributes"))
    start_ns, has_failed = fields.time_ns(row.get("start_time")), row.get("level") == "ERROR"
    span = Span(
        fields.trace_id(row.get("trace_id")),
        fields.span_id(row.get("id")),
        fields.parent_id(row.get("parent_observation_id")),
        fields.text(row.get("name")),
        start_ns,
        fields.time_ns(row["end_time"]) if row.get("end_time") else start_ns,
        {name: fields.attribute(value) for name, value in sent.items() if name != _TYPE},
        _resource(metadata),
        Scope(fields.text(scope.get("name")), fields.text(scope.get("version"))),
        status_code=STATUS_ERROR if has_failed else STATUS_UNSET,
        status_message=fields.text(row.get("status_message")) if has_failed else "",
    )
    kind = fields.text(row.get("type")).lower()
    own = {
        "type": None if sent and _reads_better_as_sent(span, kind) else kind,
        "input": _text(_content(row.get("input"))),
        "output": _text(_content(row.get("output"))),
        "model.name": row.get("model") or row.get("provided_model_name"),
        "model.parameters": row.get("model_parameters") or None,
        "usage_details": _usage(row),
        "completion_start_time": _with_zone(row.get("completion_start_time")),
    }
    added = _prefixed(_OBSERVATION, own) | _prefixed(_OBSERVATION + "metadata.", metadata) | _context(row)
    return structs.replace(span, attributes=added | span.attributes)


def _reads_better_as_sent(span: Span, kind: str) -> bool:
    """Whether the span is in another library's dialect, which tells at least what Langfuse made of it."""
    step = read_span(span, (), None)
    if step.kind in ("step", "other"):
        return step.kind == "step" and kind in _PLAIN_TYPES and step.dialect not in ("none", "generic")
    return step.kind != "llm" or step.usage().input is not None


def _usage(row: Record) -> Record | None:
    """Langfuse has zeros for what it was not told."""
    older = _snake_case(as_dict(parse(row.get("usage"))))
    counts = as_dict(parse(row.get("usage_details"))) or {
        "input": older.get("input") or first_of(row | older, "prompt_tokens", "input_usage"),
        "output": older.get("output") or first_of(row | older, "completion_tokens", "output_usage"),
    }
    is_tokens = (older.get("unit") or row.get("unit") or "TOKENS") == "TOKENS"
    return counts if is_tokens and any(map(as_count, counts.values())) else None


def _metadata(row: Record) -> Record:
    """With what came by OTLP as objects, whether the export has them so, as JSON text or under dotted keys."""
    metadata = dict(as_dict(_content(row.get("metadata"))))
    for name in _FROM_OTLP:
        dotted = {key: metadata.pop(key) for key in list(metadata) if key.startswith(name + ".")}
        metadata[name] = as_dict(parse(metadata.get(name))) | {key[len(name) + 1 :]: dotted[key] for key in dotted}
    return metadata


def _resource(metadata: Record) -> Resource:
    return Resource(_prefixed("", metadata["resourceAttributes"]))


def _context(row: Record) -> Attributes:
    return {name: fields.attribute(row[key]) for key, name in _CONTEXT.items() if row.get(key)}


def _prefixed(prefix: str, values: Record) -> Attributes:
    kept = ((key, value) for key, value in values.items() if value is not None and key not in _FROM_OTLP)
    return {prefix + key: fields.attribute(value) for key, value in kept}


def _content(value: Any) -> Any:
    """A download holds each value as JSON, and some as the JSON of that."""
    if isinstance(value, str) and value.startswith('"'):
        value = parse(value, scalars=True)
    return None if value in ("", "null") else parse(value) if _is_whole_json(value) else value


def _is_whole_json(value: Any) -> bool:
    return isinstance(value, str) and value.endswith(("}", "]"))


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else fields.as_json(value)


def _with_zone(moment: Any) -> str | None:
    if not moment or not isinstance(moment, str):
        return None
    return moment if re.search(r"(Z|[+-]\d\d:?\d\d)\"?$", moment) else moment + "Z"


def _snake_case(record: Record) -> Record:
    return {_snake_name(key): value for key, value in record.items()}


@lru_cache(maxsize=256)
def _snake_name(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()
