"""LiteLLM reports a call after it has returned, by when another call to the same model may have begun."""

from time import time_ns

from spanscore.integrations.apis.openai_chat import CHAT
from spanscore.integrations.model_call import Address, start_call, was_seen


def read_on_the_wire(model):
    if call := start_call(CHAT, "openai", model, Address("http", "127.0.0.1", 1), stream=False):
        call.end()


def test_a_later_call_does_not_hide_one_that_was_not_read():
    start, end = time_ns() - 2, time_ns() - 1
    read_on_the_wire("later")
    assert not was_seen("later", None, start, end)
    assert was_seen("later", None, start, time_ns())


def test_an_overlapping_call_to_the_same_host_hides_only_its_own_model():
    start = time_ns()
    read_on_the_wire("nova")
    assert was_seen("converse/nova", "127.0.0.1", start, time_ns())
    assert not was_seen("command", "127.0.0.1", start, time_ns())


def test_a_call_is_not_counted_again_however_many_followed_it():
    start = time_ns()
    read_on_the_wire("busy")
    end = time_ns()
    for _ in range(100):
        read_on_the_wire("busy")
    assert was_seen("busy", None, start, end)
