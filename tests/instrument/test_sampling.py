import random
from collections import Counter

import pytest
from opentelemetry.propagate import extract, inject

import spanscore
from spanscore.ambient import entered
from spanscore.errors import SpanscoreError
from spanscore.tracing import deferral


@spanscore.tool
def child():
    pass


@spanscore.agent
def request():
    child()
    yield child()


def test_whole_traces_are_kept_and_say_how_likely_that_was(tracing):
    tracing.init(sample_rate=0.25)
    for _ in range(800):
        list(request())
    spans = tracing.spans()
    sizes = Counter(span.trace_id for span in spans)
    assert set(sizes.values()) == {3}
    assert 130 < len(sizes) < 270
    assert {span.raw.trace_state for span in spans} == {"ot=th:c"}
    assert all(trace_id[-14] in "cdef" for trace_id in sizes)


@pytest.mark.parametrize(("rate", "states"), [(1, {"ot=th:0"}), (0, set())])
def test_the_ends_of_the_range(tracing, rate, states):
    tracing.init(sample_rate=rate)
    list(request())
    assert {span.raw.trace_state for span in tracing.spans()} == states


def test_whole_sessions_are_kept(tracing):
    tracing.init(sample_rate=0.5, sample_by="session")
    for turn in range(300):
        with spanscore.session(turn % 100):
            list(request())
    spans = tracing.spans()
    sizes = Counter(span.attributes["gen_ai.conversation.id"] for span in spans)
    assert set(sizes.values()) == {9}
    assert 30 < len(sizes) < 70
    assert all(int(span.raw.trace_state.removeprefix("ot=th:8;rv:"), 16) >= 1 << 55 for span in spans)


def test_a_callers_decision_and_trace_state_are_followed(tracing):
    tracing.init(sample_rate=0.001)
    for flags in ("00", "01"):
        with entered(extract({"traceparent": f"00-{'1' * 32}-{'2' * 16}-{flags}", "tracestate": "ot=th:1;x:y,a=b"})):
            child()
    assert tracing.one().raw.trace_state == "ot=th:1;x:y,a=b"


def test_a_load_balancers_unsampled_request_is_recorded(tracing):
    with entered(extract({"traceparent": f"00-{'1' * 32}-{'2' * 16}-00"})):
        list(request())
    assert [(span.trace_id, span.raw.trace_state) for span in tracing.spans()] == [("1" * 32, "ot=th:0")] * 3


@pytest.mark.parametrize("sample_by", ["trace", "session"])
def test_the_users_rate_holds_behind_such_a_load_balancer(tracing, sample_by):
    tracing.init(sample_rate=0.5, sample_by=sample_by)
    ids = random.Random(1)
    for number in range(200):
        headers = {"traceparent": f"00-{ids.getrandbits(128):032x}-{'2' * 16}-00"}
        with entered(extract(headers)), spanscore.session(number // 2):
            child()
    spans = tracing.spans()
    assert 70 < len(spans) < 130
    assert {span.raw.trace_state[:7] for span in spans} == {"ot=th:8"}
    sizes = set(Counter(span.attributes["gen_ai.conversation.id"] for span in spans).values())
    assert sizes == ({2} if sample_by == "session" else {1, 2})


def test_a_trace_that_the_calling_service_left_out_by_its_rate_stays_out(tracing):
    tracing.init(sample_rate=0)
    headers = {}
    with spanscore.span("upstream"):
        inject(headers)
    tracing.init()
    with entered(extract(headers)):
        child()
    assert tracing.spans() == []


def test_the_rate_may_come_from_the_otel_variables(tracing, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    tracing.init()
    for _ in range(60):
        child()
    assert {span.raw.trace_state for span in tracing.spans()} == {"ot=th:8"}


def test_seeding_the_global_generator_does_not_repeat_ids(tracing):
    state = random.getstate()
    for _ in range(2):
        random.seed(0)
        child()
    random.setstate(state)
    assert len({span.trace_id for span in tracing.spans()}) == 2


@pytest.mark.parametrize("rate", [-0.1, 10, float("nan"), "0.5"])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(SpanscoreError, match="from 0 to 1"):
        spanscore.init(sample_rate=rate)


@pytest.mark.parametrize(
    ("sampler", "randomness", "states"),
    [
        ("parentbased_always_on", "f", set()),
        ("always_on", "0", {"ot=th:0;rv:00000000000000,lb=1"}),
        ("traceidratio", "f", {"ot=th:8;rv:ffffffffffffff,lb=1"}),
        ("traceidratio", "7", set()),
    ],
)
def test_only_a_parent_based_sampler_follows_the_caller(tracing, monkeypatch, sampler, randomness, states):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    tracing.init()
    headers = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-00", "tracestate": f"lb=1,ot=th:f8;rv:{randomness * 14}"}
    with entered(extract(headers)):
        list(request())
    assert {span.raw.trace_state for span in tracing.spans()} == states
    assert len(tracing.spans()) == 3 * len(states)


def test_a_session_opened_inside_the_trace_is_kept_whole_too(tracing):
    tracing.init(sample_rate=0.5, sample_by="session")
    for turn in range(120):
        with spanscore.span("web request"):
            child()
            with spanscore.session(turn % 40):
                list(request())
            child()
    for session in range(40):
        with spanscore.session(session), spanscore.span("opened first"):
            pass
    kept = {span.attributes["gen_ai.conversation.id"] for span in tracing.spans("opened first")}
    turns = Counter(span.attributes["gen_ai.conversation.id"] for span in tracing.spans("web request"))
    assert 8 < len(kept) < 32
    assert turns == dict.fromkeys(kept, 3)
    assert set(Counter(span.trace_id for span in tracing.spans()).values()) == {1, 6}
    assert {span.raw.trace_state[:-14] for span in tracing.spans()} == {"ot=th:8;rv:"}


def test_traces_with_no_session_are_kept_whole_however_long(tracing, monkeypatch):
    monkeypatch.setattr(deferral, "MAX_HELD_SPANS", 3)
    tracing.init(sample_rate=0.5, sample_by="session")
    for _ in range(60):
        with spanscore.span("job"):
            list(request()), list(request())
    sizes = Counter((span.trace_id, span.raw.trace_state) for span in tracing.spans())
    assert 12 < len(sizes) < 48
    assert {(state, size) for (_, state), size in sizes.items()} == {("ot=th:8", 7)}


def test_flush_sends_the_spans_that_still_wait_for_a_session(tracing):
    tracing.init(sample_rate=1 - 1e-12, sample_by="session")
    with spanscore.span("job"):
        child()
        assert tracing.one().name == "execute_tool child"
