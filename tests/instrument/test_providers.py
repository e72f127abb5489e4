import os
import threading
from collections import Counter

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import Span, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, TraceIdRatioBased
from opentelemetry.util._once import Once

import spanscore
from spanscore.recording import record
from support.model_apis import ALL
from support.provider import whole
from support.tracing import read_spans


@spanscore.tool
def log_in(password):
    return "welcome"


@pytest.fixture
def set_provider(tracing, monkeypatch):
    """Sets the application's provider, for this test only. Tracing starts switched off."""
    spanscore.shutdown()
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER_SET_ONCE", Once())

    def set_provider(**options):
        provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        assert trace.get_tracer_provider() is provider
        return exporter

    return set_provider


@pytest.mark.parametrize("provider_first", [True, False])
def test_the_apps_provider_and_ours_both_get_every_span(tracing, set_provider, provider_first, caplog):
    instrumentor = trace.get_tracer("web")
    if provider_first:
        exporter = set_provider()
    tracing.init()
    tracing.init(service_name="shop")
    if not provider_first:
        instrumentor.start_span("early").end()
        exporter = set_provider()
    with instrumentor.start_as_current_span("GET /"):
        log_in("canary")

    tool, request = exporter.get_finished_spans()
    assert (request.name, tool.parent.span_id) == ("GET /", request.context.span_id)
    assert tool.attributes["gen_ai.tool.call.result"] == '"welcome"'
    assert "canary" not in tool.to_json()
    assert [span.name for span in tracing.spans()] == ["early", "GET /", "execute_tool log_in"][provider_first:]
    assert tracing.one("GET /").resource["service.name"] == "shop"
    assert caplog.records == []


def test_the_apps_exporters_get_no_secret_in_a_name(tracing, set_provider):
    exporter = set_provider()
    tracing.init()
    with spanscore.span("fetch https://al:canary@shop.example", kind="tool"):
        pass
    assert "canary" not in exporter.get_finished_spans()[0].to_json()


@pytest.mark.parametrize("sample_by", ["trace", "session"])
def test_the_sample_rate_thins_our_copy_and_not_the_apps(tracing, set_provider, sample_by):
    exporter = set_provider()
    tracing.init(sample_rate=0.5, sample_by=sample_by)
    for turn in range(200):
        with spanscore.session(turn % 100), spanscore.span("request"):
            log_in("x")
    spans = tracing.spans()
    assert len(exporter.get_finished_spans()) == 400
    assert 100 < len(spans) < 300
    assert set(Counter(span.trace_id for span in spans).values()) == {2}
    assert {span.raw.trace_state.split(";")[0] for span in spans} == {"ot=th:8"}
    turns_kept = set(Counter(span.attributes["gen_ai.conversation.id"] for span in spans).values())
    assert turns_kept == ({4} if sample_by == "session" else {2, 4})


def test_a_probability_that_the_apps_sampler_hides_stays_unknown(tracing, set_provider):
    set_provider(sampler=TraceIdRatioBased(0.9))
    tracing.init()
    for _ in range(20):
        log_in("x")
    assert {span.raw.trace_state for span in tracing.spans()} == {""}


def test_recording_overrides_the_apps_sampler(set_provider):
    set_provider(sampler=ALWAYS_OFF)
    with record() as recording, spanscore.span("request"):
        log_in("x")
    assert len(read_spans(recording.request())) == 2


def test_shutdown_puts_everything_back(tracing, set_provider):
    def state():
        return trace.get_tracer_provider(), trace._set_tracer_provider, threading.Thread.start, os._exit

    before = state()
    tracing.init()
    assert not set(state()) & set(before)
    spanscore.shutdown()
    log_in("x")
    assert (state(), tracing.spans()) == (before, [])


@pytest.mark.parametrize("options", [{"capture_content": False}, {"redact": "canary"}], ids=["capture off", "masked"])
def test_no_integration_hands_private_text_to_any_exporter(tracing, set_provider, provider, options, monkeypatch):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.tools import tool

    class Search(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(query)]

    def ask(question):
        for api in ALL:
            provider.answer(whole(api.body(question)))
            api.resource(provider).create(**api.request(extra_body={"stop": [question]}))
        raise ValueError(question)

    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    exporter = set_provider()
    tracing.init(**options)
    chain = Search() | str | tool("ask", description="Asks a canary.")(ask)
    with pytest.raises(ValueError, match="canary"):
        chain.invoke("canary")
    ours = [span for span in exporter.get_finished_spans() if span.instrumentation_scope.name == "spanscore"]
    assert len(ours) == 3 + len(ALL)
    assert "canary" not in "".join(span.to_json() for span in ours)
    assert b"canary" not in b"".join(tracing.requests())


def test_our_spans_are_the_sdks_to_whoever_asks(tracing):
    seen = {}

    @spanscore.step
    def work(name, then=lambda: None):
        span = seen[name] = trace.get_current_span()
        then()
        if name != "untouched":
            span.update_name(name)
            span.set_attribute("size", 3)
            span.add_event("halfway", {"left": 2})
            span.set_status(trace.StatusCode.ERROR, "late")

    with spanscore.session("visit-1"):
        work("root", lambda: (work("touched"), work("untouched")))

    root, touched, untouched = tracing.spans()
    assert (touched.name, touched.error, touched.events) == ("touched", "late", root.events)
    assert (touched.attributes["size"], touched.scope, touched.resource) == (3, root.scope, root.resource)
    for span in touched, untouched:
        assert (span.trace_id, span.parent_id, span.raw.trace_state) == (
            root.trace_id,
            root.span_id,
            root.raw.trace_state,
        )
        assert span.attributes["gen_ai.conversation.id"] == "visit-1"

    late = seen["untouched"]
    late.set_attribute("size", 4)
    late.end()
    assert isinstance(late, Span) and not late.is_recording()
    assert (late.name, late.end_time, "size" in late.attributes) == ("work", untouched.raw.end_time_unix_nano, False)
    assert len(tracing.spans()) == 3


def test_a_processor_that_is_added_during_a_span_is_told_of_its_end(tracing):
    exporter = InMemorySpanExporter()
    with spanscore.span("outer"), spanscore.span("inner"):
        trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    assert [span.name for span in exporter.get_finished_spans()] == ["inner", "outer"]
    assert [span.name for span in tracing.spans()] == ["outer", "inner"]
