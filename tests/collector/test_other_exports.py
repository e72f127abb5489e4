"""The same spans give the same case, whichever tool they have been through."""

import csv
import json
from datetime import UTC, datetime

import duckdb
import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanscore.redaction.redactor import Redactor
from spanscore_collector.importing.exports import Export
from spanscore_collector.importing.files import NotOtlp, read_file
from spanscore_collector.otlp.admission import Admission
from spanscore_collector.otlp.decode import BadRequest, decode_spans
from support import traces
from support.otlp import as_json
from support.traces import ANSWER, ARGUMENTS, CHAT, QUESTION, RESULT, TOOL, case_of, j


def iso(nanoseconds):
    return datetime.fromtimestamp(nanoseconds // 1000 / 1e6, UTC).isoformat()


def tags(attributes):
    return [{"key": key, "value": j(value) if isinstance(value, list) else value} for key, value in attributes.items()]


def jaeger(spans):
    def converted(span):
        trace_id = span.trace_id.lstrip("0")
        parent = [{"refType": "CHILD_OF", "traceID": trace_id, "spanID": span.parent_span_id}]
        status = {"error": True, "otel.status_description": span.status_message} if span.status_code == 2 else {}
        return {
            "traceID": trace_id,
            "spanID": span.span_id,
            "operationName": span.name,
            "references": parent if span.parent_span_id else [],
            "startTime": span.start_ns // 1000,
            "duration": (span.end_ns - span.start_ns) // 1000,
            "tags": tags(span.attributes | status | {"otel.scope.name": span.scope.name}),
            "logs": [
                {"timestamp": event.time_ns // 1000, "fields": tags({"event": event.name, **event.attributes})}
                for event in span.events
            ],
            "processID": "p1",
        }

    return {"data": [{"spans": list(map(converted, spans)), "processes": {"p1": {"serviceName": "shop"}}}]}


def tempo(spans):
    batches = as_json(spans)["resourceSpans"]
    for batch in batches:
        batch["instrumentationLibrarySpans"] = groups = batch.pop("scopeSpans")
        for group in groups:
            group["instrumentationLibrary"] = group.pop("scope", {})
            for span in group["spans"]:
                span["traceId"], span["parentSpanId"] = span["traceId"].lstrip("0"), span.get("parentSpanId") or "0"
    return {"batches": batches}


def phoenix_api(spans):
    def converted(span):
        attributes = dict(span.attributes)
        return {
            "name": span.name,
            "context": {"trace_id": span.trace_id, "span_id": span.span_id},
            "span_kind": attributes.pop("openinference.span.kind", "UNKNOWN"),
            "parent_id": span.parent_span_id,
            "start_time": iso(span.start_ns),
            "end_time": iso(span.end_ns),
            "status_code": ["UNSET", "OK", "ERROR"][span.status_code],
            "status_message": span.status_message,
            "attributes": attributes,
            "events": [{"name": e.name, "timestamp": iso(e.time_ns), "attributes": e.attributes} for e in span.events],
        }

    return {"data": list(map(converted, spans)), "next_cursor": None}


def phoenix_frame(spans):
    """Numbered attributes are a list of objects, in the column of what comes before the number."""

    def gathered(attributes):
        found = {}
        for name, value in attributes.items():
            words = name.split(".")
            if at := next((index for index, word in enumerate(words) if word.isdigit()), None):
                found.setdefault(".".join(words[:at]), {}).setdefault(words[at], {})[".".join(words[at + 1 :])] = value
            else:
                found[name] = value
        return {name: list(map(gathered, v.values())) if isinstance(v, dict) else v for name, v in found.items()}

    rows = phoenix_api(spans)["data"]
    for row in rows:
        row |= {f"context.{name}": value for name, value in row.pop("context").items()}
        row |= {f"attributes.{name}": value for name, value in gathered(row.pop("attributes")).items()}
    columns = dict.fromkeys(column for row in rows for column in row)
    return [columns | row for row in rows]


def by_column(rows):
    return {column: {row["context.span_id"]: row[column] for row in rows} for column in rows[0]}


def through_arrow(rows):
    return [{name: numpy.array(v, object) if isinstance(v, list) else v for name, v in row.items()} for row in rows]


def langfuse_from_otlp(spans):
    """Langfuse moves a span's content into its own fields, and keeps the other attributes, as text, in the metadata."""

    def converted(span):
        attributes = {name: value if isinstance(value, str) else j(value) for name, value in span.attributes.items()}
        kind = attributes.get("openinference.span.kind", "SPAN")
        return {
            "id": span.span_id,
            "traceId": span.trace_id,
            "parentObservationId": span.parent_span_id,
            "type": "GENERATION" if kind == "LLM" else kind,
            "name": span.name,
            "startTime": iso(span.start_ns),
            "endTime": iso(span.end_ns),
            "level": "ERROR" if span.status_code == 2 else "DEFAULT",
            "input": attributes.pop("input.value", None),
            "output": attributes.pop("output.value", None),
            "metadata": j({"attributes": attributes, "scope": {"name": span.scope.name}}),
        }

    trace = {"id": spans[0].trace_id, "timestamp": iso(spans[0].start_ns), "input": None, "metadata": "{}"}
    return {"trace": trace, "observations": list(map(converted, spans))}


def read(path, admission=None):
    pieces = read_file(path, admission or Admission(Redactor()))
    return [span for piece in pieces for span in decode_spans(piece.body)]


def saved(path, data):
    if path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(
                file,
                dict.fromkeys(name for row in data for name in row),
                delimiter=";" if "semicolons" in path.name else ",",
            )
            writer.writeheader()
            writer.writerows(data)
    elif path.suffix == ".parquet":
        rows = saved(path.with_suffix(".jsonl"), data)
        duckdb.connect().execute(f"COPY (FROM read_json('{rows}')) TO '{path}'")
    else:
        path.write_text("\n".join(map(j, data)) if path.suffix == ".jsonl" else json.dumps(data, indent=1))
    return path


def gist(case):
    calls = case.tools_called and [(call.name, call.arguments, call.result, call.error) for call in case.tools_called]
    return case.input, case.output, case.retrieval_context, calls, case.input_tokens, case.cost, case.session_id


FORMS = {
    "array.json": lambda spans: [as_json([span]) for span in spans],
    "jaeger.json": jaeger,
    "jaeger-v3.json": lambda spans: {"result": as_json(spans)},
    "jaeger-download": jaeger,
    "jaeger-spans.jsonl": lambda spans: jaeger(spans)["data"][0]["spans"],
    "jaeger-old.json": lambda spans: [
        one | {"references": None, "parentSpanID": span.parent_span_id or "0"}
        for one, span in zip(jaeger(spans)["data"][0]["spans"], spans, strict=True)
    ],
    "tempo.json": tempo,
    "tempo-v2.json": lambda spans: {"trace": as_json(spans)},
    "old-otlp.json": lambda spans: {"resourceSpans": tempo(spans)["batches"]},
    "phoenix.json": phoenix_api,
    "phoenix-api.csv": lambda spans: phoenix_api(spans)["data"],
    "phoenix-texts.json": lambda spans: [s | {"attributes": j(s["attributes"])} for s in phoenix_api(spans)["data"]],
    "phoenix-cli.json": lambda spans: [{"traceId": spans[0].trace_id, "spans": phoenix_api(spans)["data"]}],
    "phoenix-otlp.json": lambda spans: {
        "data": [as_json([span])["resourceSpans"][0]["scopeSpans"][0]["spans"][0] for span in spans]
    },
    "phoenix.jsonl": phoenix_frame,
    "phoenix.csv": phoenix_frame,
    "phoenix-semicolons.csv": phoenix_frame,
    "phoenix-numpy.csv": lambda spans: through_arrow(phoenix_frame(spans)),
    "phoenix-columns.json": lambda spans: by_column(phoenix_frame(spans)),
    "phoenix-index.json": lambda spans: dict(enumerate(phoenix_frame(spans))),
    "phoenix-split.json": lambda spans: {
        "columns": list(phoenix_frame(spans)[0]),
        "data": [list(row.values()) for row in phoenix_frame(spans)],
    },
    "phoenix.parquet": phoenix_frame,
    "langfuse.json": langfuse_from_otlp,
    "langfuse.csv": lambda spans: langfuse_from_otlp(spans)["observations"],
}


@pytest.mark.parametrize("name", FORMS)
def test_an_export_gives_the_case_that_its_spans_would(tmp_path, name):
    spans, _ = traces.openinference()
    found = read(saved(tmp_path / name, FORMS[name](spans)))
    assert {(s.trace_id, s.span_id, s.parent_span_id, s.start_ns, s.end_ns) for s in found} == {
        (s.trace_id, s.span_id, s.parent_span_id, s.start_ns, s.end_ns) for s in spans
    }
    assert gist(case_of(*found)) == gist(case_of(*spans))


@pytest.mark.parametrize("name", ["jaeger.json", "phoenix.jsonl", "langfuse.json"])
def test_so_do_the_recordings(tmp_path, shared, name):
    folders = sorted((shared / "traces").glob("openinference-*/*/"))
    assert folders
    for folder in folders:
        by_trace = {}
        for path in sorted(folder.glob("*.traces.*")):
            for span in read(path):
                by_trace.setdefault(span.trace_id, []).append(span)
        assert by_trace
        for spans in by_trace.values():
            case, expected = case_of(*read(saved(tmp_path / name, FORMS[name](spans)))), case_of(*spans)
            assert (case and gist(case)) == (expected and gist(expected)), folder


def observation(id, kind, second, **more):
    times = {"start_time": f"2026-03-01 10:00:0{second}.000000", "end_time": f"2026-03-01 10:00:0{second}.500000"}
    return {"id": id, "trace_id": "order-77", "parent_observation_id": "", "type": kind, **times, **more}


TRACE = {
    "id": "order-77",
    "timestamp": "2026-03-01 10:00:00.000000",
    "bookmarked": False,
    "session_id": "visit-1",
    "user_id": "u1",
    "input": j("As typed"),
    "output": j({"answer": "As sent"}),
    "metadata": {"plan": "gold"},
}
OBSERVATIONS = [
    observation("a", "GENERATION", 1, input=j(CHAT[:2]), output=j(CHAT[2]), usage_details={"input": 100, "output": 9}),
    observation("b", "TOOL", 2, name=TOOL, input=j(ARGUMENTS), output=j(RESULT), usage_details={"total": 0}),
    observation("c", "GENERATION", 3, input=CHAT[:4], output=j(ANSWER), usage={"input": 150, "completionTokens": 20}),
]


@pytest.mark.parametrize("rows", [[TRACE | {"observations": OBSERVATIONS}], [*OBSERVATIONS, TRACE]])
def test_a_langfuse_trace_gives_its_own_text_with_or_apart_from_its_observations(tmp_path, rows):
    case = case_of(*read(saved(tmp_path / "a.jsonl", rows)))
    assert gist(case) == ("As typed", "As sent", [], [(TOOL, ARGUMENTS, RESULT, False)], 250, None, "visit-1")
    assert (case.user_id, case.metadata, case.finished) == ("u1", {"plan": "gold"}, True)
    assert case.output_tokens == 29


def test_either_langfuse_table_alone_is_a_case(tmp_path):
    case = case_of(*read(saved(tmp_path / "a.jsonl", OBSERVATIONS)))
    assert (case.input, case.output, case.finished) == (QUESTION, ANSWER, True)
    case = case_of(*read(saved(tmp_path / "b.csv", [TRACE])))
    assert (case.input, case.output, case.untraced is None) == ("As typed", "As sent", False)
    assert (case.tools_called, case.retrievals) == (None, None)
    chosen = {
        "id": "t",
        "timestamp": TRACE["timestamp"],
        "input": "As typed",
        "output": "As sent",
        "tags": [],
        "userId": "u1",
    }
    assert case_of(*read(saved(tmp_path / "c.json", {"data": [chosen]}))).user_id == "u1"


def test_a_bad_record_is_counted_and_a_secret_masked(tmp_path):
    key = "sk-proj-" + "a1B2c3D4" * 6
    rows = [observation("a", "SPAN", 1, input=key), observation("b", "SPAN", 2, start_time="soon")]
    admission = Admission(Redactor())
    [span] = read(
        saved(tmp_path / "a.json", [TRACE | {"observations": rows, "input": None, "output": None}]), admission
    )
    assert key not in j(span.attributes)
    assert admission.losses() == "1 rejected for a missing or unreadable time"


@pytest.mark.parametrize("name", ["a.json", "a.csv", "a.parquet"])
def test_other_data_is_not_taken_for_traces(tmp_path, name):
    with pytest.raises(NotOtlp, match="Langfuse"):
        read(saved(tmp_path / name, [{"id": "1", "timestamp": "2026-01-01", "input": "Hi", "trace_id": "ab"}]))


odd = st.sampled_from([None, True, -1, 2**70, 1e308, float("nan"), "", "\ud83e", '"', "{", [], [None], {}, {"a": {}}])


@settings(max_examples=150)
@given(st.sampled_from([jaeger, tempo, phoenix_api, phoenix_frame, langfuse_from_otlp]), odd, st.randoms())
def test_an_odd_value_anywhere_is_stored_or_refused_by_name(form, value, chooser):
    data = inner = form(traces.openinference()[0])
    while True:
        key = chooser.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
        if not isinstance(inner[key], dict | list) or not inner[key] or chooser.random() < 0.15:
            break
        inner = inner[key]
    inner[key] = value
    try:
        pieces = list(Export(Admission(Redactor())).pieces(data, 10_000))
    except BadRequest:
        return
    assert all(len(decode_spans(piece.body)) == piece.records for piece in pieces)
