"""A tool loop with no span around it is sent as a trace for each call, and stored as one."""

import json
from itertools import count

import pytest

from spanscore_collector import Selection, Store
from spanscore_collector.records import STATUS_ERROR, Resource
from support.otlp import trace_id
from support.stores import rows, send
from support.traces import ANSWER, ARGUMENTS, QUESTION, RESULT, TOOL, ask, at, chat, say, tell, tool


@pytest.fixture
def store():
    return Store(create=True)


def cases(store):
    return [stored.case for batch in store.cases(Selection()) for stored in batch]


def send_each(store, legs, *, is_together=False):
    for number, attributes in enumerate(legs, 1):
        send(store, [at(number, None, 10 * number, 10 * number + 9, attributes, trace=number)])
        if not is_together:
            store.drain()
    store.drain()


def loop(first=1, *, question=QUESTION, ids=("c1", "c2"), start=0, runs=False, **fields):
    """Two rounds of one tool each, then the answer."""
    numbers, messages, spans = count(first), [say("user", question)], []

    def add(attributes):
        begins = start + 10 * len(spans)
        spans.append(at(number := next(numbers), None, begins, begins + 9, attributes, trace=number, **fields))

    for page, call_id in enumerate(ids):
        asking = ask((call_id, TOOL, ARGUMENTS | {"page": page}))
        add(chat(messages, asking))
        if runs:
            add(tool(arguments=ARGUMENTS | {"page": page, "default": 1}))
        messages = [*messages, asking, tell(call_id, RESULT)]
    add(chat(messages))
    return spans


def check(case, first=1):
    assert (case.id, case.input, case.output, case.error) == (trace_id(first), QUESTION, ANSWER, None)
    assert [(call.arguments["page"], call.result, call.replayed) for call in case.tools_called] == [
        (0, RESULT, False),
        (1, RESULT, False),
    ]
    assert (case.input_tokens, case.finished, case.untraced) == (300, True, None)


@pytest.mark.parametrize(
    ("ids", "runs", "is_together"),
    [
        (("c1", "c2"), True, False),
        (("c1", "c2"), False, True),
        (("call_0", "call_0"), True, True),
        ((None, None), True, True),
        ((None, None), False, False),
    ],
)
def test_a_loop_is_one_case_however_it_arrives_and_however_often(store, ids, runs, is_together):
    spans = loop(ids=ids, runs=runs)
    for records in [spans[::-1], spans] if is_together else [[span] for span in spans * 2]:
        send(store, records)
        store.drain()
    [case] = cases(store)
    check(case)
    sent_as = rows(store, """SELECT attributes ->> '$."spanscore.sent_trace_id"' FROM spans ORDER BY start_time""")
    assert sent_as == [(None,), *((span.trace_id,) for span in spans[1:])]


def test_requests_that_repeat_ids_and_questions_stay_apart(store):
    for records in zip(loop(1), loop(11, start=1), loop(21, start=2, question="And R-8?"), strict=True):
        send(store, records)
        store.drain()
    send(store, loop(31, start=100))
    found = cases(store)
    assert [(len(case.model_calls), case.output) for case in found] == [(3, ANSWER)] * 4
    check(found[3], 31)


@pytest.mark.parametrize(
    "other", [{"question": "And R-8?"}, {"start": 4_000_000}, {"resource": Resource({"service.name": "other"})}]
)
def test_another_question_hour_or_service_is_not_joined(store, other):
    send(store, [loop(ids=["c1"])[0], loop(11, ids=["c1"], **other)[1]])
    unanswered, answered = cases(store)
    assert (unanswered.output, answered.output, answered.tools_called[0].replayed) == (None, ANSWER, True)


def test_a_loop_fails_with_its_last_call_and_may_try_that_again(store):
    *earlier, last = loop()
    failing = at(8, None, 19, 20, last.attributes | {"gen_ai.output.messages": "[]"}, trace=8, status_code=STATUS_ERROR)
    send(store, [*earlier, failing])
    [case] = cases(store)
    assert (case.output, case.error is None) == (None, False)
    send(store, [last])
    [case] = cases(store)
    assert (case.output, case.error, len(case.model_calls)) == (ANSWER, None, 4)


def test_a_result_for_a_request_that_the_provider_holds(store):
    later = chat([tell("c1", RESULT)], **{"gen_ai.request.previous_response.id": "resp_1"})
    send(store, [loop(ids=["c1"])[0], at(2, None, 20, 29, later, trace=2)])
    [case] = cases(store)
    assert (case.input, case.output, case.tools_called[0].result, case.cut) == (QUESTION, ANSWER, RESULT, ())


def test_a_call_inside_a_span_is_a_request_of_its_own(store):
    first, second = loop(ids=["c1"])
    send(store, [first, at(9, None, 9, 30, trace=2), at(2, 9, 10, 19, second.attributes, trace=2)])
    assert len(cases(store)) == 2


def test_tools_that_were_asked_for_together_run_one_by_one(store):
    asking = ask(*((f"c{page}", TOOL, ARGUMENTS | {"page": page}) for page in (0, 1)))
    opening = [say("user", QUESTION)]
    runs = [tool(arguments=ARGUMENTS | {"page": page}) for page in (0, 1)]
    legs = [chat(opening, asking), *runs, chat([*opening, asking, tell("c0", RESULT), tell("c1", RESULT)])]
    send_each(store, legs)
    [case] = cases(store)
    assert (case.output, [call.span_id is not None and call.result for call in case.tools_called]) == (
        ANSWER,
        [RESULT, RESULT],
    )


@pytest.mark.parametrize("ids", [("c1", "c2"), (None, None)])
def test_a_word_from_the_application_after_the_results_does_not_start_a_request(store, ids):
    messages, legs = [say("user", QUESTION)], []
    for page, call_id in enumerate(ids):
        legs.append(chat(messages, asking := ask((call_id, TOOL, ARGUMENTS | {"page": page}))))
        messages = [*messages, asking, tell(call_id, RESULT), say("user", "Now answer, if you can.")]
    send_each(store, [*legs, chat(messages)])
    [case] = cases(store)
    check(case)


def search(query, *texts):
    documents = json.dumps([{"content": text} for text in texts])
    named = {"gen_ai.retrieval.query.text": query, "gen_ai.retrieval.documents": documents}
    return {"gen_ai.operation.name": "retrieval", **named}


@pytest.mark.parametrize("is_together", [True, False])
def test_a_lone_retrieval_joins_the_call_that_is_given_its_documents(store, is_together):
    document, questions = 'Orders ship within "two" days of payment, by DHL.', [QUESTION, "And R-8?"]
    calls = [chat([say("system", json.dumps([document])), say("user", question)]) for question in questions]
    unrelated = [search("Hours?", "The shop opens at nine on weekdays."), chat([say("user", "Hours?")])]
    legs = [*(search(question, document) for question in questions), *calls, *unrelated]
    for _ in range(2):
        send_each(store, legs, is_together=is_together)
    found = {case.id: (case.input, case.retrieval_context, case.output) for case in cases(store)}
    assert [found.pop(trace_id(number)) for number in (1, 2)] == [(asked, [document], ANSWER) for asked in questions]
    assert len(found) == 2


def test_a_sub_agents_requests_do_not_displace_the_one_for_it_where_none_has_an_id(store):
    outer, inner = (
        [say("user", QUESTION), ask((None, "helper", {}))],
        [say("user", "Look."), ask((None, TOOL, ARGUMENTS))],
    )
    helper = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "helper"}
    spans = [at(1, None, 0, 99), at(2, 1, 1, 9, chat(outer[:1], outer[1])), at(3, 1, 10, 50, helper)]
    spans += [at(4, 3, 11, 19, chat(inner[:1], inner[1])), at(5, 3, 20, 29, chat([*inner, tell(None, RESULT)]))]
    send(store, [*spans, at(6, 1, 60, 69, chat([*outer, tell(None, "It has shipped.")]))])
    [case] = cases(store)
    assert [call.result for call in case.tools_called] == ["It has shipped.", RESULT]
