import json
import random
from collections import Counter
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from spanscore.redaction.config import read_redactor
from spanscore.redaction.redactor import Redactor
from spanscore_collector.otlp.admission import Admission
from spanscore_collector.otlp.decode import LATEST_NS, BadRequest, decode_logs, decode_spans
from spanscore_collector.otlp.json_text import load_json
from spanscore_collector.otlp.limits import MAX_VALUE_BYTES
from spanscore_collector.otlp.signals import LOGS, TRACES
from spanscore_collector.records import Event, Link, Resource, Scope
from support.otlp import as_json, as_protobuf, chat_span, log, span, span_id, trace_id

REDACTOR = Redactor()
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=8)
VALUES = st.recursive(
    SCALARS | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


def full_span(attributes):
    return span(
        "every field",
        attributes,
        parent=9,
        span_kind=3,
        status_code=2,
        status_message="failed",
        trace_state="ot=th:8",
        flags=257,
        events=(Event("retry", 5, attributes, 1),),
        links=(Link(trace_id(0xAB), span_id(0xCD), attributes, "a=b", 1, 2),),
        dropped_attributes=3,
        dropped_events=4,
        dropped_links=5,
        resource=Resource(attributes, "https://example.com/1", 6),
        scope=Scope("library", "1.0", attributes, "https://example.com/2", 7),
    )


class Admitted(Admission):
    """Of one request: bytes are protobuf, and anything else is JSON, as text or as data."""

    def __init__(self, request, signal=TRACES, redactor=REDACTOR):
        super().__init__(redactor)
        if isinstance(request, bytes):
            self.pieces = list(self.from_protobuf(signal, request))
        else:
            text = (request if isinstance(request, str) else json.dumps(request)).encode()
            self.pieces = list(self.from_json(signal, load_json(text), len(text)))
        self.accepted = sum(piece.records for piece in self.pieces)
        self.records = (decode_spans if signal is TRACES else decode_logs)(b"".join(p.body for p in self.pieces))


def nested(levels):
    value = "core"
    for _ in range(levels):
        value = {"inner": value}
    return value


def json_spans(request):
    return request["resourceSpans"][0]["scopeSpans"][0]["spans"]


@given(st.dictionaries(st.text(max_size=3), VALUES, max_size=3))
def test_records_survive_protobuf_and_json(attributes):
    spans = [full_span(attributes), span(id=2)]
    logs = [log(attributes, attributes, event_name="e", observed_ns=4, severity_number=9, severity_text="INFO")]
    same = msgspec.json.encode  # tells 1 from 1.0 and True
    assert same(decode_spans(as_protobuf(spans))) == same(spans)
    assert same(decode_logs(as_protobuf(logs))) == same(logs)
    assert same(Admitted(as_json(spans)).records) == same(spans)
    assert same(Admitted(as_json(logs), LOGS).records) == same(logs)


def test_values_that_json_lacks_become_text():
    odd = {"bytes": b"\xff\x00", "nan": float("nan"), "ends": [float("inf"), float("-inf")]}
    expected = {"bytes": "/wA=", "nan": "NaN", "ends": ["Infinity", "-Infinity"]}
    assert decode_spans(as_protobuf([span("odd", odd)]))[0].attributes == expected
    assert Admitted(as_json([span("odd", odd)])).records[0].attributes == expected


def test_odd_fields_decode_to_what_the_store_can_hold():
    request = TracesData.FromString(as_protobuf([span("odd", {"key": "first"}, parent=0, end_ns=2**64 - 1)]))
    request.resource_spans[0].scope_spans[0].spans[0].attributes.add(key="key").value.string_value = "second"
    [decoded] = decode_spans(request.SerializeToString())
    assert (decoded.attributes, decoded.parent_span_id, decoded.end_ns) == ({"key": "second"}, None, LATEST_NS)
    [record] = decode_logs(as_protobuf([log(trace="abcd", id=0)]))
    assert (record.trace_id, record.span_id) == (None, None)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"trace": 0}, "trace id"),
        ({"trace": "abcd"}, "trace id"),
        ({"id": 0}, "span id"),
        ({"id": ""}, "span id"),
        ({"parent": "abcd"}, "parent span id"),
        ({"start_ns": 2**63}, "2262"),
        ({"attributes": {"deep": nested(40)}}, "too deeply"),
    ],
)
def test_one_bad_span_does_not_cost_its_batch(fields, reason):
    good = [span(id=1), span(id=3, attributes={"deep": nested(30)})]
    admitted = Admitted(as_protobuf([good[0], span(**{"id": 2, **fields}), good[1]]))
    assert admitted.records == good
    [(given_reason, count)] = admitted.rejections.items()
    assert reason in given_reason
    assert (admitted.accepted, count) == (2, 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"traceId": "not hex"},
        {"spanId": 7},
        {"name": ["a", "list"]},
        {"startTimeUnixNano": "-1"},
        {"endTimeUnixNano": 1.5},
        {"kind": {}},
        {"attributes": {"a": "map"}},
        {"attributes": [{"key": "n", "value": {"intValue": "9" * 30}}]},
        {"events": [None]},
    ],
)
def test_one_bad_json_span_does_not_cost_its_batch(fields):
    request = as_json([span(id=1), span(id=2), span(id=3)])
    json_spans(request)[1] |= fields
    admitted = Admitted(request)
    assert admitted.records == [span(id=1), span(id=3)]
    assert admitted.rejections.total() == 1


@pytest.mark.parametrize("levels", [48, 200, 5000])
def test_json_nested_past_any_parser_costs_only_its_span(levels):
    deep = '{"arrayValue":{"values":[' * levels + '{"stringValue":"]}\\""}' + "]}}" * levels
    text = json.dumps(as_json([span(id=1), span("deep", {"a": "HERE"}, id=2), span("[[", id=3)]))
    admitted = Admitted(text.replace('{"stringValue": "HERE"}', deep))
    assert admitted.records == [span(id=1), span("[[", id=3)]
    assert admitted.rejections.total() == 1


def test_invalid_utf8_is_mended_wherever_it_is():
    body = as_protobuf([full_span({"k§": ["v§"]}), span("n§", id=2), span(id=3)]).replace("§".encode(), b"\xff\xfe")
    mended = "\ufffd\ufffd"
    expected = [full_span({f"k{mended}": [f"v{mended}"]}), span(f"n{mended}", id=2), span(id=3)]
    admitted = Admitted(body)
    assert (admitted.records, admitted.rejections) == (expected, Counter())
    logs = as_protobuf([log("b§")]).replace("§".encode(), b"\xff\xfe")
    assert Admitted(logs, LOGS).records == [log(f"b{mended}")]


def test_json_from_a_stock_protobuf_printer_is_read_too():
    from google.protobuf.json_format import MessageToDict

    spans = [full_span({"a": 1})]
    request = MessageToDict(TracesData.FromString(as_protobuf(spans)), preserving_proto_field_name=True)
    assert Admitted(request).records == spans


@pytest.mark.parametrize("number", ["1e+21", "9223372036854776000", "-1.7976931348623157e+308"])
def test_a_whole_number_past_64_bits_from_javascript_is_kept(number):
    text = json.dumps(as_json([span("big", {"limit": 7351})])).replace('"7351"', number)
    assert Admitted(text).records == [span("big", {"limit": float(number)})]


@pytest.mark.parametrize(
    "attributes",
    [
        {"field": {"name": "password", "value": "hunter2"}},
        {"field": {"value": "hunter2", "name": "password"}},
        {"headers": [["x-api-key", "hunter2"]]},
        {"raw": b"password=hunter2"},
    ],
)
def test_a_secret_in_a_structured_value_is_masked_when_it_is_the_only_one(attributes):
    for signal, record in [(TRACES, span("clean", attributes)), (LOGS, log(attributes)), (LOGS, log("", attributes))]:
        [piece] = Admitted(as_protobuf([record]), signal).pieces
        assert b"[secret:" in piece.body
        assert b"hunter2" not in piece.body


def test_an_attribute_that_recurs_is_masked_each_time():
    spans = [span(attributes={"model": "m", "password": "hunter2"}, id=number) for number in (1, 2, 3)]
    masked = REDACTOR.value(spans[0].attributes)
    assert masked["password"] != "hunter2"
    assert [record.attributes for record in Admitted(as_protobuf(spans)).records] == [masked] * 3


def test_a_value_past_the_limit_is_cut_and_marked():
    messages = json.dumps([{"content": "word " * MAX_VALUE_BYTES}, {"content": "the question"}])
    huge = span("huge", {"spanscore.cut": ["earlier"], "file": "🦊" * 2**21, "json": messages, "model": "m"}, id=2)
    admitted = Admitted(as_protobuf([span(id=1), huge, span(id=3)]))
    first, cut, last = admitted.records
    assert (first, last, admitted.cut_values) == (span(id=1), span(id=3), 2)
    assert (cut.attributes["spanscore.cut"], cut.attributes["model"]) == (["earlier", "file", "json"], "m")
    assert MAX_VALUE_BYTES / 2 < len(cut.attributes["file"].encode()) <= MAX_VALUE_BYTES
    assert json.loads(cut.attributes["json"])[1] == {"content": "the question"}


def test_a_large_request_is_split_without_loss():
    spans = [span("big", {"text": "ab " * 200_000}, id=n, scope=Scope(f"scope {n // 5}")) for n in range(1, 20)]
    admitted = Admitted(as_protobuf(spans))
    assert len(admitted.pieces) == 3
    assert admitted.records == spans


def test_a_request_of_very_many_small_records_is_split_too():
    admitted = Admitted({"resourceLogs": [{"scopeLogs": [{"logRecords": [{}] * 20_000}]}]}, LOGS)
    assert [len(decode_logs(piece.body)) for piece in admitted.pieces] == [16_384, 3_616]


def test_a_small_request_cannot_fill_the_store_with_its_resource():
    resource = Resource({"filler": "x" * 2**20})
    with pytest.raises(BadRequest, match="once for each record"):
        Admitted(as_protobuf([span(id=n, resource=resource) for n in range(1, 300)]))


def mutated_bytes(rng, body):
    data = bytearray(body)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([1, 1, 1, 0, 5])] = rng.randbytes(rng.choice([1, 1, 1, 0, 3]))
    return bytes(data)


def mutated_json(rng, data):
    if rng.random() < 0.015:
        return rng.choice([None, True, -1, 2**70, 1e400, float("nan"), "", "\ud83e", "=", "1e3", [], [[]], {}, [{}]])
    if isinstance(data, dict):
        return {key: mutated_json(rng, value) for key, value in data.items()}
    return [mutated_json(rng, item) for item in data] if isinstance(data, list) else data


@pytest.mark.parametrize("signal", [TRACES, LOGS], ids=["traces", "logs"])
def test_fuzzed_requests_are_refused_or_admitted_as_storable_records(signal):
    attributes = {"password": "hunter2", "n": 1, "x": [0.5, True, {"b": b"raw"}]}
    records = [full_span(attributes), chat_span(id=2)] if signal is TRACES else [log(attributes, attributes), log("b")]
    body, data = as_protobuf(records), as_json(records)
    rng, outcomes = random.Random(4), Counter()
    attempts = [
        lambda: mutated_bytes(rng, body),
        lambda: json.dumps(mutated_json(rng, data)),
        lambda: mutated_bytes(rng, json.dumps(data).encode()).decode("latin-1"),
    ]
    for attempt in attempts * 400:
        outcomes["tried"] += 1
        with suppress(BadRequest):
            admitted = Admitted(attempt(), signal)
            outcomes["admitted"] += 1
            outcomes["partly"] += bool(admitted.rejections)
            outcomes["storable"] += len(json.loads(msgspec.json.encode(admitted.records))) == admitted.accepted
    assert 0 < outcomes["partly"] < outcomes["storable"] == outcomes["admitted"] < outcomes["tried"]


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        (r"ACCT-\d{4}", "see ACCT-7351"),
        (r"ACCT-\d{4}", '{"id": "\\u0041CCT\\u002d7351"}'),
        (r"^ACCT-\d+$", '["ACCT-7351"]'),
        (r"ACCTS?-\d{4}", "ACCT-7351"),
        (r"ACCTS{0,1}\d{4}", "ACCT7351"),
        (r"ACCT-\d{4}|EMP\d{4}", "EMP7351"),
        (r"(?i)ACCT-\d{4}", "acct-7351"),
        (r"9000\d{4}", 90007351),
    ],
)
def test_a_pattern_from_the_config_is_masked_however_it_starts(tmp_path, pattern, value):
    config = tmp_path / "spanscore.toml"
    config.write_text(f"[redact]\npatterns = ['{pattern}']")
    [masked] = Admitted(as_protobuf([span(attributes={"note": value})]), redactor=read_redactor(config)).records
    note = masked.attributes["note"]
    assert "[redacted:" in note
    assert "7351" not in note
