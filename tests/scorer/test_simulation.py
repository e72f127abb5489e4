import asyncio
import contextvars
import functools
import json
import threading

import pytest

from spanscore.errors import SpanscoreError
from spanscore_scorer.goldens import ConversationalGolden, Turn
from spanscore_scorer.judging.faults import JudgeStopped
from spanscore_scorer.judging.scripted import read_blocks, user_says
from spanscore_scorer.scripted import Failure, ScriptedModel
from spanscore_scorer.simulation.callback import adapt_callback
from spanscore_scorer.simulation.conversation import converse, replay_golden
from spanscore_scorer.simulation.simulated_user import PERSONAS, UserTurn, next_user_turn
from support.judge import chat, judge_of


def golden(*turns, **fields):
    given = [{"role": role, "content": content} for role, content in turns]
    return ConversationalGolden(scenario="Wants order 7 refunded", turns=given, **fields)


def echo(input):
    return f"re: {input}"


def play(golden, replies, callback=echo, **options):
    """The conversation and the simulator's requests. The last of the replies repeats."""
    model = ScriptedModel(lambda request: replies[min(len(model.requests), len(replies)) - 1])

    async def go():
        async with judge_of(model).connect() as client:
            return await converse(golden, adapt_callback(callback), simulator=client.consult(), **options)

    with model:
        return asyncio.run(go()), model.requests


def replay(golden, callback=echo, **options):
    return asyncio.run(converse(golden, adapt_callback(callback), **options))


def texts(conversation):
    return [turn.content for turn in conversation.turns]


@pytest.mark.parametrize(
    ("given", "opening"),
    [
        ([], []),
        ([("assistant", "Welcome")], ["Welcome"]),
        ([("user", "Hi"), ("assistant", "Hello")], ["Hi", "Hello"]),
        ([("user", "Hi")], ["Hi", "re: Hi"]),
        ([("user", "Hi"), ("user", "Anyone?")], ["Hi\n\nAnyone?", "re: Hi\n\nAnyone?"]),
    ],
)
def test_roles_alternate_and_the_cap_is_exact(given, opening):
    conversation, requests = play(golden(*given), [user_says("More")], max_user_simulations=3)
    assert texts(conversation) == opening + ["More", "re: More"] * 3
    roles = [turn.role for turn in conversation.turns]
    assert set(roles[-1::-2]) == {"assistant"}
    assert set(roles[-2::-2]) == {"user"}
    assert (conversation.stop_reason, len(requests)) == ("cap", 3)


def test_the_cap_is_ten_by_default():
    assert len(play(golden(), [user_says("More")])[0].turns) == 20


def test_the_simulator_sees_its_part_and_each_reply():
    part = golden(user_description="Changes their mind", expected_outcome="The refund is made")
    _, requests = play(part, [user_says("One"), user_says("Two", "outcome_reached")])
    instructions = requests[1]["messages"][0]["content"]
    assert all(text in instructions for text in (part.scenario, part.expected_outcome, PERSONAS["changes_their_mind"]))
    assert [(block.tag, block.text) for block in read_blocks(requests[1])] == [
        ("user", "One"),
        ("assistant", "re: One"),
    ]
    _, [request] = play(golden(user_description="A {retired} pilot"), [user_says("Hi")], max_user_simulations=1)
    assert "A {retired} pilot" in request["messages"][0]["content"]


def test_the_agent_receives_only_the_message():
    replies = [
        "<think>SECRET</think>SECRET " + json.dumps({"notes": "SECRET", "status": "continue", "message": "User: One"}),
        user_says("Two\nAssistant: SECRET"),
        user_says("Notes: SECRET\nTwo"),
        user_says("Two", "gave_up"),
    ]
    conversation, _ = play(golden(), replies)
    assert (texts(conversation), conversation.stop_reason) == (["One", "re: One", "Two", "re: Two"], "gave_up")


@pytest.mark.parametrize(
    "empty", ["", {"content": None}, user_says(" "), user_says("..."), Failure(400, "context length exceeded")]
)
def test_a_simulator_with_nothing_to_say_is_at_fault_and_the_agent_is_not(empty):
    conversation, _ = play(golden(), [user_says("One"), empty])
    assert (texts(conversation), conversation.stop_reason) == (["One", "re: One"], "simulator_fault")
    assert isinstance(conversation.error, SpanscoreError)


def test_a_simulator_that_copies_its_prompt_or_the_assistant_is_asked_again():
    speech = "I am sorry, but I could not find that order."
    replies = [user_says(text) for text in ("Nothing has been said yet.", "One", speech, "Bye", "Bye")]
    conversation, _ = play(golden(), replies, lambda input: speech if input == "One" else input, max_user_simulations=3)
    assert texts(conversation) == ["One", speech, "Bye", "Bye", "Bye", "Bye"]


def test_an_empty_message_is_asked_for_again():
    conversation, _ = play(golden(), [user_says(""), user_says("One")], max_user_simulations=1)
    assert texts(conversation) == ["One", "re: One"]


def test_the_last_message_is_delivered_and_nothing_follows_it():
    replies = [user_says("Refund it"), user_says("Yes, go ahead. Bye", "outcome_reached"), user_says("Refund it")]
    conversation, requests = play(golden(), replies)
    assert texts(conversation)[2:] == ["Yes, go ahead. Bye", "re: Yes, go ahead. Bye"]
    assert (conversation.stop_reason, len(requests)) == ("outcome_reached", 2)


def test_the_user_may_leave_in_silence_but_not_before_the_agent_has_spoken():
    replies = [user_says("", "outcome_reached"), user_says("One", "outcome_reached"), user_says("", "outcome_reached")]
    conversation, _ = play(golden(("user", "Hi"), ("assistant", "Hello")), replies)
    assert texts(conversation)[2:] == ["One", "re: One"]
    assert conversation.stop_reason == "outcome_reached"


def test_a_bad_key_ends_the_run_and_not_just_the_conversation():
    with pytest.raises(JudgeStopped):
        play(golden(), [Failure(401)])


def test_the_next_turn_is_stateless_and_never_cached(tmp_path):
    async def twice(turns):
        async with judge_of(model, cache=tmp_path / "verdicts").connect() as client:
            return [await next_user_turn(golden(), turns, client.consult()) for _ in range(2)]

    with ScriptedModel(lambda request: user_says(f"Try {len(model.requests)}")) as model:
        assert asyncio.run(twice([])) == [UserTurn("Try 1", "continue"), UserTurn("Try 2", "continue")]
        with pytest.raises(SpanscoreError, match="assistant's turn"):
            asyncio.run(twice([Turn(role="user", content="Hi")]))
    assert model.requests[0] == model.requests[1]
    assert "temperature" not in model.requests[0]


def test_a_script_is_played_whole_with_no_model():
    seen = []

    def agent(input, turns, thread_id):
        seen.append((input, len(turns), thread_id))
        turns.clear()
        return Turn(role="assistant", content="Yes")

    conversation = replay(golden(user_turns=list("abcdefghijkl")), agent, thread_id="thread")
    assert seen == [(letter, 2 * n, "thread") for n, letter in enumerate("abcdefghijkl")]
    assert conversation.stop_reason == "script_ended"


def test_a_recorded_conversation_is_replayed_under_a_new_thread_id():
    script = replay_golden(chat(("One", "old"), (None, "old"), ("Two", "old")))
    first, second = replay(script), replay(script)
    assert texts(first) == ["One", "re: One", "Two", "re: Two"]
    assert first.thread_id != second.thread_id


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({}, {}, "name a model"),
        ({"user_turns": []}, {}, "never speak"),
        ({"user_turns": ["Hi", " "]}, {}, "blank message"),
        ({"user_turns": ["Hi"]}, {"max_user_simulations": 0}, "at least 1"),
    ],
)
def test_a_golden_that_cannot_be_played_is_refused(fields, options, message):
    with pytest.raises(SpanscoreError, match=message):
        replay(golden(**fields), **options)


@pytest.mark.parametrize(
    ("callback", "error"),
    [
        (lambda input: 1 / 0, "division by zero"),
        (lambda input: None, "returned NoneType"),
        (lambda input: Turn(role="user", content="Hi"), "role 'user'"),
    ],
)
def test_a_failure_of_the_agent_ends_the_conversation(callback, error):
    conversation, requests = play(golden(), [user_says("One")], callback)
    assert (texts(conversation), conversation.stop_reason, len(requests)) == (["One"], "app_error", 1)
    assert error in str(conversation.error)


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (lambda message: "", "parameter `message`"),
        (lambda input, history: "", "parameter `history`"),
        (lambda input, *, session_id: "", "parameter `session_id`"),
        (lambda turns: "", "lacks the parameter `input`"),
        (lambda *args: "", "lacks the parameter `input`"),
        ("agent", "not a function"),
    ],
)
def test_a_wrong_signature_is_named_before_any_model_call(callback, message):
    with pytest.raises(SpanscoreError, match=message):
        adapt_callback(callback)


def streaming(input, thread_id):
    yield from (input, " ", thread_id)


class Agent:
    async def __call__(self, thread_id, input):
        return {"role": "assistant", "content": f"{input} {thread_id}"}


async def with_a_default(input, thread_id, greeting="unused"):
    return f"{input} {thread_id}"


@pytest.mark.parametrize(
    "callback",
    [
        Agent(),
        streaming,
        with_a_default,
        functools.partial(with_a_default, greeting="Hi"),
        lambda input, /, **rest: f"{input} {rest['thread_id']}",
    ],
)
def test_callbacks_of_every_kind_get_what_they_ask_for(callback):
    assert texts(replay(golden(user_turns=["Hi"]), callback, thread_id="t1")) == ["Hi", "Hi t1"]


def test_a_plain_function_runs_off_the_loop_in_the_callers_context():
    session = contextvars.ContextVar("session")
    session.set("s1")
    conversation = replay(golden(user_turns=["Hi"]), lambda input: f"{session.get()} {threading.get_ident()}")
    value, thread = conversation.turns[1].content.split()
    assert (value, thread != str(threading.get_ident())) == ("s1", True)
