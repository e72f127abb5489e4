"""Chooses what to keep of a history that is too long for one attribute."""

import msgspec

from spanscore.capture.values import MAX_CHARS
from spanscore.integrations.apis import Json

_MAX_MESSAGES = 500
"""Few enough that their values stay under capture's own limit, which would cut the latest and keep the oldest."""
_GROWTH_PER_MESSAGE = 100
"""About how much longer a message is in the conventions' form than in a provider's."""
_LARGEST_SHARE = MAX_CHARS // 8
"""What one message counts for at most. Capture shortens a huge one, so it need not crowd out the others."""


def latest_messages(messages: list[Json], *, request_size: int) -> list[Json]:
    """The system messages, the user's last one, and as many of the latest as fit."""
    if len(messages) <= _MAX_MESSAGES and request_size + _GROWTH_PER_MESSAGE * len(messages) <= MAX_CHARS:
        return messages
    newest_first = range(len(messages) - 1, -1, -1)
    question = next(([at] for at in newest_first if messages[at]["role"] == "user"), [])
    system = [at for at, message in enumerate(messages) if message["role"] in ("system", "developer")]
    kept: list[int] = []
    room = MAX_CHARS - 1
    for at in dict.fromkeys([*newest_first[:1], *question, *system, *newest_first]):
        room -= min(len(msgspec.json.encode(messages[at])) + 1, _LARGEST_SHARE)
        if room < 0 or len(kept) == _MAX_MESSAGES:
            break
        kept.append(at)
    return [messages[at] for at in sorted(kept)]
