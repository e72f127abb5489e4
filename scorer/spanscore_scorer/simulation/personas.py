"""Ready descriptions of difficult users."""

import re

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
