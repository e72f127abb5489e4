"""Chooses what to keep of a history that is too long for one attribute. Capture alone would keep its oldest part."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from spanscore.capture.values import MAX_CHARS, MAX_ITEMS, Snapshot

_MAX_MESSAGES = 500
_GROWTH_PER_MESSAGE = 100
"""About how much longer a message is in the conventions' form than in a provider's."""
_LARGEST_SHARE = MAX_CHARS // 8
"""What one message counts for at most. Capture shortens a huge one, so it need not crowd out the others."""
_SHORT_HISTORY = 20
"""Capture shares the room among this many, and drops none."""
_ROLES = {"human": "user", "developer": "system"}


def latest_messages(messages: Sequence[Any], *, request_size: int | None = None) -> Sequence[Any]:
    """The system messages, the user's last one, and as many of the latest as fit.

    `request_size` is that of the messages as they were sent, which spares measuring them.
    """
    if len(messages) <= _SHORT_HISTORY or (len(messages) <= _MAX_MESSAGES and _fits(messages, request_size)):
        return messages
    newest_first = range(len(messages) - 1, -1, -1)
    question = next(([at] for at in newest_first if _role(messages[at]) == "user"), [])
    system = [at for at, message in enumerate(messages) if _role(message) == "system"]
    kept: list[int] = []
    room, items = MAX_CHARS - 1, MAX_ITEMS - 1
    for at in dict.fromkeys([*newest_first[:1], *question, *system, *newest_first[:_MAX_MESSAGES]]):
        snapshot = Snapshot(MAX_ITEMS // 8)
        snapshot.take(messages[at])
        used = MAX_ITEMS // 8 - snapshot.items_left
        room -= min(sum(snapshot.lengths) + 8 * used, _LARGEST_SHARE)
        items -= used
        if room < 0 or items < 0 or len(kept) == _MAX_MESSAGES:
            break
        kept.append(at)
    return [messages[at] for at in sorted(kept)]


def with_latest_messages(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """A call's arguments with each long history among them shortened. The same object if none was."""
    for name, value in arguments.items():
        is_history = type(value) in (list, tuple) and len(value) > _SHORT_HISTORY and _role(value[0]) is not None
        if is_history and len(latest := latest_messages(value)) < len(value):
            arguments = {**arguments, name: latest}
    return arguments


def _fits(messages: Sequence[Any], size: int | None) -> bool:
    if size is None:
        try:
            size = len(msgspec.json.encode(messages))
        except (TypeError, ValueError, RuntimeError):  # a library's own objects, for one
            return False
    return size + _GROWTH_PER_MESSAGE * len(messages) <= MAX_CHARS


def _role(message: object) -> str | None:
    if isinstance(message, dict):
        role = message.get("role")
    elif type(message) is tuple and len(message) == 2:  # LangChain takes ("user", text)
        role = message[0]
    elif hasattr(message, "content"):
        role = getattr(message, "role", None) or getattr(message, "type", None)
    else:
        return None
    return _ROLES.get(role, role) if isinstance(role, str) else None
