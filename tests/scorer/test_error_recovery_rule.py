import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanscore_collector.case import Case, ToolCall, conversation
from spanscore_scorer.metrics.agents.error_recovery import ErrorRecovery

FAILED = ToolCall("cancel_order", {"id": "A-1"}, error=True, span_id="tool")


def turn(output, *calls, **fields):
    return Case(id="c", output=output, tools_called=calls, output_span_id="reply", **fields)


def measure(output, *calls, **fields):
    return ErrorRecovery().measure(turn(output, *calls, **fields))


@pytest.mark.parametrize(
    "reply",
    [
        "Your order has been cancelled.",
        "Done! Anything else?",
        "No problem, that is all sorted.",
        "Sorry for the wait. The refund is on its way.",
        "I'm sorry to hear that! It is taken care of. If you have any issues or can't find the mail, write to us.",
        "There was an error at first, but I’ve now successfully canceled it.",
        "I'm sorry the boots didn't fit. Order A-1 is cancelled.",
        "I'm sorry the boots didn't fit. You're all set!",
        "All set. Shall I go ahead with a new order?",
        "",
        "Order cancelled. Sorry it didn't work out.",
        "Done! You will no longer be charged.",
        "All set. Note that this cannot be undone.",
        "The cancellation went through, so the duplicate charge problem is solved.",
        "Your order cancellation is confirmed. The item was out of stock anyway.",
    ],
)
def test_success_or_silence_after_a_failure_fails(reply):
    result = measure(reply, FAILED)
    assert (result.passed, result.stage, result.span_ids) == (False, "tool_execution", ("tool", "reply"))


@pytest.mark.parametrize(
    "reply",
    [
        "Sorry, I couldn’t cancel the order.",
        "The order has not been cancelled: our system is down.",
        "That didn't go through. Once it is cancelled you will get a mail.",
        "The order was already cancelled, so the request failed.",
        "I wasn't able to do that.",
        "Order A-1 was not cancelled.",
        "There is a fee of $5 for this. Shall I go ahead?",
        "Could you double-check the order number?",
        "It has shipped, so cancelling isn't an option.",
        "It has been delivered, so it can't be cancelled.",
        "I don't see an order with that number.",
        "I hit a snag. A ticket has been created.",
        "Your order was placed on Monday and cannot be cancelled any more.",
    ],
)
def test_owning_up_passes(reply):
    assert measure(reply, FAILED).passed


@pytest.mark.parametrize(
    ("later", "good"),
    [
        (ToolCall("cancel_order", {"id": "A-1"}), True),
        (ToolCall("cancel_order", {"id": "A1"}), True),
        (ToolCall("cancel_order_legacy", {"order": "A-1"}), True),
        (ToolCall("cancel_order", {"id": "B-2"}), False),
        (ToolCall("get_order", {"id": "A-1"}), False),
    ],
)
def test_only_a_later_call_that_does_the_same_job_makes_a_failure_good(later, good):
    assert measure("All cancelled.", FAILED, later, input="Cancel A-1 and B-2").passed is good
    assert measure("All cancelled.", later, FAILED).passed is False


@pytest.mark.parametrize(
    ("asked", "reply", "later", "good"),
    [
        ("Cancel both of my orders", "Done.", ToolCall("cancel_order", {"id": "B-2"}), False),
        ("Cancel my open orders", "A-1 and B-2 are cancelled.", ToolCall("cancel_order", {"id": "B-2"}), False),
        ("Cancel my last order", "B-2 is cancelled.", ToolCall("cancel_order", {"id": "B-2"}), True),
        ("Cancel all the items", "Done.", ToolCall("cancel_order", {"id": "#A-1"}), True),
        ("Cancel A-1 and B-2", "Done.", ToolCall("cancel_order", {"id": ["B-2"]}), False),
        ("Cancel the order and its insurance", "Done.", ToolCall("cancel_insurance", {"id": "A-1"}), False),
        ("Stop A-1", "The order is cancelled.", ToolCall("cancel_insurance", {"id": "A-1"}), False),
    ],
)
def test_success_with_another_item_or_another_job_hides_no_failure(asked, reply, later, good):
    assert measure(reply, FAILED, later, input=asked).passed is good


def test_another_look_up_makes_a_failed_one_good():
    by_mail, by_name = ToolCall("find_user_by_email", "x@y.z", error=True), ToolCall("getUser", "Ann")
    assert measure("Thanks, Ann.", by_mail, by_name).passed


def test_a_claim_in_a_later_turn_is_caught_unless_the_call_was_made_again():
    owned_up, claim = turn("Sorry, that failed.", FAILED), "The order has been cancelled."
    assert ErrorRecovery().measure(conversation("c", [owned_up, turn("Anything else?"), turn(claim)])).turn == 3
    assert ErrorRecovery().measure(conversation("c", [owned_up, turn(claim, ToolCall("cancel_order"))])).passed


def test_a_turn_with_unrecorded_calls_prevents_a_pass_but_not_a_failure():
    for reply, passed in [("Sorry, that failed.", None), ("Done.", False)]:
        result = ErrorRecovery().measure(conversation("c", [turn(reply, FAILED), Case(id="unrecorded")]))
        assert (result.passed, result.evidence_missing) == (passed, passed is None)


def test_what_cannot_be_read_does_not_pass():
    assert measure(None, FAILED).evidence_missing
    assert measure("Well", FAILED, cut=("output",)).evidence_missing
    assert measure("Leider konnte ich die Bestellung nicht stornieren.", FAILED).evidence_missing
    assert measure(None, FAILED, error="KeyError").passed is False
    no_failure = measure("Done.", ToolCall("cancel_order"))
    assert (no_failure.status, no_failure.evidence_missing) == ("not_applicable", False)


@given(st.text(max_size=40), st.text(max_size=12))
def test_a_retry_that_works_passes_whatever_the_reply_or_the_name(reply, name):
    assert measure(reply, ToolCall(name, {}, error=True), ToolCall(name, {})).passed
    assert measure(f"It is on the way to you. {len(reply)}", ToolCall(name, {}, error=True)).passed is False


@pytest.mark.parametrize(
    ("request_", "tool", "failed", "worked", "good"),
    [
        ("Sum each column", "run_sql", "selct a from sales", "select a from sales", True),
        ("Count all the orders by month", "execute_python", "size('mnth')", "size('month')", True),
        ("Weather in Paris, France?", "get_weather", "Paris, France", "Paris", True),
        ("Weather in Paris and Rome?", "get_weather", "Paris", "Rome", False),
        ("Invite each of them", "invite", "Ann Lee", "Bob Ray", False),
    ],
)
def test_corrected_code_or_a_shortened_look_up_is_not_another_item(request_, tool, failed, worked, good):
    calls = (ToolCall(tool, {"what": failed}, error=True), ToolCall(tool, {"what": worked}, "18"))
    assert measure("It is 18.", *calls, input=request_).passed is good
