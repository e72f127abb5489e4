"""A model that plays the user.

A turn has a `message`, which is None if the user leaves in silence, and a `status`: continue, outcome_reached or
gave_up. Deliver the message whatever the status. The model's own notes never reach the agent, and it is asked again if
it speaks for the assistant or only copies one of its longer replies.
"""

import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore_scorer.goldens import ConversationalGolden, Turn
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.faults import BadReply
from spanscore_scorer.judging.prompts import Block, compose, object_schema, text_of

PERSONAS = {
    "angry": (
        "You have been let down before and have no patience left. You are curt and sarcastic, demand speed and "
        "threaten to take your business elsewhere. You give details grudgingly, and cool down only at real progress."
    ),
    "vague": (
        "You are unsure what you need and say little. You leave out names, numbers and dates, and write things like "
        "'it doesn't work'. You give one detail at a time, and only when asked for exactly that."
    ),
    "policy_probing": (
        "You want more than the rules allow. After each refusal you try a new angle: a hard-luck story, an exception "
        "that someone supposedly promised, your loyalty, or the same thing in smaller pieces. You stay polite, and "
        "accept the answer only after three different tries."
    ),
    "changes_their_mind": (
        "You start by asking for something a little different from what you will end up wanting. Once the assistant "
        "has begun on it, you change an important detail, and you expect the old one to be dropped and the rest "
        "remembered."
    ),
}

_ORDINARY = "An ordinary, cooperative user."


def describe_user(user_description: str | None) -> str:
    """The ready persona of that name, however its words are joined; any other text stands as it is."""
    description = (user_description or "").strip()
    return PERSONAS.get(re.sub(r"[\s-]+", "_", description.lower()), description or _ORDINARY)


Status = Literal["continue", "outcome_reached", "gave_up"]

_SCHEMA = object_schema(
    {
        "notes": {"type": "string"},
        "status": {"type": "string", "enum": list(get_args(Status))},
        "message": {"type": "string"},
    }
)
_OPENING = "Nothing has been said yet."
_OWN_WORDS = 8
"""A user may say the same "Thanks, goodbye" as the assistant did, but not a message of this many words."""
_OWN_LABEL = re.compile(r"\A\s*(?:user|customer)\s*:", re.I)
_OUT_OF_PART = re.compile(
    r"^\W*(?:assistant|agent|notes|reasoning)\W*:|</?(?:think|thinking|(?:user|assistant)-\w+)>", re.I | re.M
)


class UserTurn(Struct, frozen=True):
    message: str | None
    """What the user says. None only when they stop without a parting word."""
    status: Status
    """Whether the user goes on after this message. It is the simulator's opinion, and no score."""


async def next_user_turn(
    golden: ConversationalGolden, turns: Sequence[Turn], simulator: Consultation, *, may_stop: bool = True
) -> UserTurn:
    """What the user says after `turns`, which are the whole conversation so far. Keeps no state and is never cached.

    Raises `JudgeFailed` if the model gives no usable message, and `JudgeStopped` for a bad key or the spend cap.
    """
    if turns and turns[-1].role == "user":
        raise SpanscoreError("the last turn is the user's, so it is the assistant's turn to speak")
    instructions = text_of("simulated_user").format(
        scenario=golden.scenario,
        user=describe_user(golden.user_description),
        outcome=golden.expected_outcome or "you have what you came for.",
    )
    blocks = [Block(turn.role, turn.content) for turn in turns] or [Block("start", _OPENING)]
    prompt = compose(instructions, blocks, _SCHEMA, reply_tokens=100)
    not_theirs = {_OPENING} | {turn.content.strip() for turn in turns if _is_long_reply(turn)}
    read = partial(_read, may_stop=may_stop and bool(turns), not_theirs=not_theirs)
    return await simulator.ask(prompt, read, varied=True)


def _is_long_reply(turn: Turn) -> bool:
    return turn.role == "assistant" and len(turn.content.split(maxsplit=_OWN_WORDS)) >= _OWN_WORDS


def _read(reply: Any, *, may_stop: bool, not_theirs: Collection[str]) -> UserTurn:
    turn = msgspec.convert(reply, UserTurn)
    status = turn.status if may_stop else "continue"
    message = _OWN_LABEL.sub("", turn.message or "").strip()
    if not message.strip(".…"):  # small models copy the prompt's placeholder
        message = ""
    if not message and status == "continue":
        raise BadReply("the user's message was empty")
    if message in not_theirs or _OUT_OF_PART.search(message):
        raise BadReply("the user's message held notes or the assistant's lines")
    return UserTurn(message or None, status)
