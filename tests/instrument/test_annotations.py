from opentelemetry import context

import spanscore
from spanscore import guard


@spanscore.step
def work():
    pass


def test_a_session_marks_every_span_in_it_and_none_after(tracing):
    with spanscore.session(7, user_id="u1", metadata={"plan": "pro"}), spanscore.span("outer"):
        work()
        context.attach(context.set_value("left behind", True))
    work()
    *inside, after = tracing.spans()
    expected = {"gen_ai.conversation.id": "7", "user.id": "u1", "spanscore.metadata.plan": "pro"}
    assert [span.attributes.items() >= expected.items() for span in inside] == [True, True]
    assert (after.attributes.keys() & expected.keys(), after.parent_id) == (set(), None)


def test_a_session_opened_inside_a_trace_marks_the_current_span(tracing):
    with spanscore.span("request"), spanscore.session("c1"):
        pass
    assert tracing.one().attributes["gen_ai.conversation.id"] == "c1"


def test_the_current_trace_takes_metadata_and_feedback(tracing):
    with spanscore.span("request"):
        spanscore.annotate(user_id=42, version="1.2", metadata={"retries": 2, "tags": ["a"], "none": None})
        spanscore.feedback(0.5, name="stars", comment="Slow.")
        trace_id = spanscore.trace_id()
    assert tracing.one().trace_id == trace_id
    assert tracing.one().attributes == {
        "spanscore.kind": "step",
        "user.id": "42",
        "service.version": "1.2",
        "spanscore.metadata.retries": 2,
        "spanscore.metadata.tags": '["a"]',
        "spanscore.feedback.stars": 0.5,
        "spanscore.feedback.stars.comment": "Slow.",
    }


def test_later_feedback_joins_its_trace_without_lengthening_it(tracing):
    with spanscore.span("request"):
        reference = spanscore.trace_reference()
    spanscore.feedback(False, trace=reference)
    request, feedback = tracing.one("request"), tracing.one("feedback")
    assert (feedback.trace_id, feedback.parent_id) == (request.trace_id, request.span_id)
    assert feedback.attributes == {"spanscore.feedback.user": False}
    assert feedback.raw.end_time_unix_nano <= request.raw.end_time_unix_nano


def test_a_broken_reference_does_not_raise(tracing):
    spanscore.feedback(True, trace="from a browser")
    assert tracing.spans() == []
    assert guard.failures.pop("feedback") == 1
