import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from spanscore_collector.case import Case, Chunk, Expected, ExpectedTool, Retrieval, ToolCall, conversation
from spanscore_scorer.metrics.agents.loop_detection import LoopDetection
from spanscore_scorer.metrics.agents.step_efficiency import StepEfficiency
from spanscore_scorer.metrics.tools.tool_correctness import ToolCorrectness

PAGE = "Returns are accepted within 45 days of delivery, provided that the item is unworn."


def case_of(calls, **fields):
    numbered = (structs.replace(call, span_id=f"s{at}") for at, call in enumerate(calls))
    return Case(id="c", tools_called=tuple(numbered), **fields)


def letters(names):
    return [ToolCall(name, {}) for name in names]


def searches(*queries, result=None):
    return [ToolCall("search", {"query": query}, result) for query in queries]


def polls(*results):
    return [ToolCall("status", {"job": 1}, result) for result in results]


def failing(message="timeout"):
    return ToolCall("status", {"job": 1}, error=True, error_message=message)


LOOPS = {
    "three times": letters("aaa"),
    "cycle of two": letters("ababab"),
    "cycle of three": letters("abcabc"),
    "cycle with a double": letters("aabaabaab"),
    "long cycle": letters("abcdefghijkl" * 2),
    "irregular": letters("abcbacab"),
    "then other work": letters("xaaaayz"),
    "equal arguments": [ToolCall("t", a) for a in ({"a": 1, "b": 2}, {"b": 2, "a": 1.0}, '{"a": 1, "b": 2}')],
    "stuck polling": polls("pending", "pending", "pending"),
    "stuck after progress": polls("queued", "running", "running", "running"),
    "stamped results": polls(*({"state": "wait", "requestId": f"r{n}", "meta": {"ts": n}} for n in range(3))),
    "stamped JSON text": polls(*(f'{{"state": "wait", "checked_at": {n}}}' for n in range(3))),
    "stamped prose": polls(*(f"Waiting at 2026-05-01T10:00:0{n}Z (request id: a{n}f)" for n in range(3))),
    "last result unrecorded": polls("pending", "pending", None),
    "ends in an error": [*polls("pending", "pending", "pending"), failing()],
    "same error": [failing(f"503, req_{n}") for n in range(3)],
    "same error between thoughts": [call for n in range(3) for call in (failing(), ToolCall("think", {"n": n}))],
    "respelt": searches("refund policy", "Refund  policy?", "policy refund"),
    "padded": searches("refund policy", "refund policy details", "the refund policy info"),
    "reworded, same page": searches("refund policy", "refund rules", "policy on returns", result=PAGE),
    "reworded, nothing found": searches("boot refund policy", "boot refund rules", "boot refund terms", result=[]),
    "raised limit": [ToolCall("search", {"q": "x", "limit": n}, ["one"]) for n in (5, 10, 20)],
    "counted attempts": [ToolCall("pay", {"id": 1, "attempt": n}) for n in range(3)],
    "between thoughts": [call for n in range(3) for call in (*polls("none"), ToolCall("think", {"n": n}, ""))],
    "same thought": [ToolCall("think", {"thought": "Let me see"}, "")] * 3,
    "paging past the end": [ToolCall("list", {"page": n}, {"items": []}) for n in range(4)],
    "errors with a reference": [failing(f"500 (ref 3fa85f6{n})") for n in range(3)],
    "errors with a duration": [failing(f"Timed out after 30.0{n}s") for n in range(3)],
    "six tries": [*[failing()] * 6, *polls("done")],
    "stamped content blocks": polls(*([{"type": "text", "text": f"0 results (0.{n}1 seconds)"}] for n in range(3))),
    "plural": searches("refund policy", "policy for refunds", "refunds policy"),
    "no arguments, same result": [ToolCall("ping", None, "pong")] * 3,
}
PROGRESS = {
    "no calls": [],
    "one retry": [failing(), *polls("done")],
    "twice": letters("aa"),
    "two pairs": letters("abab"),
    "retries that work": [failing(), failing(), failing(), *polls(None)],
    "a batch retried once": [*(ToolCall("t", {"id": n}, error=True) for n in range(3))] * 2,
    "paging": [ToolCall("list", {"page": n}) for n in range(9)],
    "paging by state": polls(*([n] for n in range(9))),
    "next and read": [call for n in range(5) for call in (ToolCall("next", {}, "ok"), ToolCall("read", {}, n))],
    "polling": polls("10%", "50%", "90%", "done"),
    "slow polling": polls(*["pending"] * 5, *["running"] * 5, "done"),
    "polling with sleeps": [call for poll in polls(0, 0, 0, 1) for call in (ToolCall("sleep", {"s": 1}), poll)],
    "new records": polls(*([{"timestamp": n}] for n in range(4))),
    "new slots": polls(*({"slot": f"2026-05-0{n}T10:00:00"} for n in range(1, 5))),
    "batch of ids": [ToolCall("cancel", {"id": f"A-{n}"}, "ok") for n in range(9)],
    "batch of request ids": [ToolCall("approve", {"request_id": n, "note": "fine"}, "ok") for n in range(4)],
    "batch of people": [ToolCall("mail", {"to": to, "body": PAGE}, "sent") for to in ("ann", "bo", "cy")],
    "batch of places": searches("cheap flights to Paris", "cheap flights to Rome", "cheap flights to Oslo", result=[]),
    "different questions": searches("weather in paris", "weather in rome", "weather in oslo"),
    "different sums": [ToolCall("calculate", text) for text in ("2 + 3", "2 * 3", "3 - 2", "2 - 3")],
    "reworded, new pages": [ToolCall("search", {"q": "refund policy" + " more" * n}, n) for n in range(4)],
    "same short answer": searches("weather in paris", "weather in rome", "weather in oslo", result="Sunny"),
    "a clock": [ToolCall("now", {}, f"2026-05-01 10:00:0{n}") for n in range(3)],
    "a countdown": polls(*(f"Ready in {n} seconds" for n in (30, 20, 10))),
    "fewer tests fail": [failing(f"{n} tests failed") for n in (3, 2, 1)],
    "thinking aloud": [ToolCall("think", {"thought": n}, "") for n in range(4)],
    "checking after each change": letters("axayaza"),
    "read again, then retried": letters("abcaa"),
    "read, change, read": letters("abcxabc"),
}


@pytest.mark.parametrize("calls", LOOPS.values(), ids=LOOPS)
def test_loops_fail(calls):
    result = LoopDetection().measure(case_of(calls))
    assert (result.passed, result.stage) == (False, "loop")


@pytest.mark.parametrize("calls", PROGRESS.values(), ids=PROGRESS)
def test_progress_passes(calls):
    result = LoopDetection().measure(case_of(calls))
    assert result.passed, result.reason


@pytest.mark.parametrize("finished", [True, False])
def test_six_identical_calls_fail_with_or_without_a_root_span(finished):
    result = LoopDetection().measure(case_of(searches("x") * 6, finished=finished))
    assert (result.passed, result.span_ids) == (False, ("s1", "s2", "s3", "s4", "s5"))
    assert 'search({"query":"x"})' in result.reason


@pytest.mark.parametrize("call", [ToolCall("t"), ToolCall("t", {"text": "same start"}, cut=True, arguments_cut=True)])
def test_repeats_that_may_differ_are_missing_evidence(call):
    assert LoopDetection().measure(case_of([call] * 4)).evidence_missing
    assert StepEfficiency().measure(case_of([call] * 4)).evidence_missing


def test_loops_are_found_across_turns_and_in_retrievals():
    turns = [case_of(letters("x")), *[case_of(polls("pending"))] * 3]
    assert LoopDetection().measure(conversation("c", turns)).turn == 3
    assert LoopDetection().measure(conversation("c", [case_of(letters("abc"))] * 2)).passed
    found = tuple(Retrieval((Chunk("text", score=n),), "refunds", span_id=f"r{n}") for n in range(3))
    assert LoopDetection().measure(Case(id="c", retrievals=found)).span_ids == ("r1", "r2")


def test_settings_allow_more_repeats():
    assert LoopDetection(repeats=4).measure(case_of(letters("aaa"))).passed
    assert LoopDetection(repeats=4).measure(case_of(letters("aaaa"))).passed is False
    assert LoopDetection(ignore=["a"]).measure(case_of(letters("aaaa"))).passed


@given(st.text("abcd", max_size=12), st.text("wxyz", min_size=1, max_size=5), st.text("efgh", max_size=12))
def test_any_cycle_run_three_times_is_a_loop_wherever_it_is(before, cycle, after):
    assert LoopDetection().measure(case_of(letters(before + cycle * 3 + after))).passed is False


@given(st.text("abc", max_size=30))
def test_calls_that_each_bring_a_new_result_are_never_a_loop_or_a_waste(names):
    case = case_of([ToolCall(name, {}, at) for at, name in enumerate(f"a{names}")])
    assert LoopDetection().measure(case).score == StepEfficiency().measure(case).score == 1


def test_step_efficiency_counts_repeats_and_calls_beyond_the_golden():
    repeated = StepEfficiency().measure(case_of(letters("abab")))
    assert (repeated.score, repeated.span_ids, repeated.stage) == (0.5, ("s2", "s3"), "tool_choice")
    golden = Expected(tools=(ExpectedTool("a"), ExpectedTool("a"), ExpectedTool("status")))
    assert StepEfficiency().measure(case_of([*letters("aa"), failing(), *polls(1)], expected=golden)).score == 1
    assert StepEfficiency().measure(case_of(letters("axay"), expected=golden)).span_ids == ("s1", "s3")
    assert StepEfficiency(max_steps=9).measure(case_of(letters("abcdefghij"))).passed is False
    assert StepEfficiency().measure(case_of([])).status == "not_applicable"


def test_a_retrieval_does_not_show_that_unrecorded_tool_calls_were_in_order():
    search = Retrieval((), query="refunds")
    for metric in (LoopDetection(), StepEfficiency()):
        assert metric.measure(Case(id="c", retrievals=(search,))).evidence_missing
    assert LoopDetection().measure(Case(id="c", retrievals=(search,) * 3)).passed is False


@pytest.mark.parametrize(
    ("name", "arguments", "result", "passed"),
    [
        ("issue_refund", lambda n: {"order": 7}, lambda n: {"refund_id": f"re_{n}", "status": "paid"}, False),
        ("createTicket", lambda n: {"about": "Late"}, lambda n: f"Opened ticket SUP-{n}.", False),
        ("create_ticket", lambda n: {"order": n}, lambda n: {"id": n}, True),
        ("create_card", lambda n: {"limit": 100 * n}, lambda n: {"id": n, "status": "active"}, True),
        ("add_alert", lambda n: {"query": f"{'wxyz'[n]} is high"}, lambda n: {"id": f"{n:036}", "by": "x" * 20}, True),
        ("send_mail", lambda n: {"to": ["ann", "bo", "cy", "di"][n]}, lambda n: {"id": n}, True),
        ("add_item", lambda n: {"sku": 7}, lambda n: {"cartId": n, "items": n}, True),
        ("get_next_job", lambda n: {"queue": "mail"}, lambda n: {"id": n}, True),
    ],
)
def test_making_the_same_thing_again_is_a_loop_although_each_gets_its_own_id(name, arguments, result, passed):
    calls = tuple(ToolCall(name, arguments(n), result(n)) for n in range(4))
    assert LoopDetection().measure(Case(id="c", tools_called=calls)).passed is passed


def test_an_unrecorded_turn_hides_no_fault_in_the_others():
    deleting = Case(id="1", tools_called=(ToolCall("delete", {"id": 1}, "gone"),) * 3)
    chat = structs.replace(conversation("c", [deleting, Case(id="2")]), expected=Expected(forbidden_tools=("delete",)))
    assert [metric.measure(chat).turn for metric in (LoopDetection(), ToolCorrectness())] == [1, 1]
