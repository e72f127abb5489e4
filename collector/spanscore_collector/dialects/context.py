"""The attributes, on any span, that describe the whole trace: session, user, version and metadata.

The session is gen_ai.conversation.id, session.id, or a key such as `thread_id` in a library's metadata; the outermost
span decides. Metadata is spanscore.metadata.*, a library's metadata on its outermost span, and feedback.
"""

import re

from spanscore import conventions

MAPPED_SESSION = "spanscore.session_id"

_NAMED = {
    MAPPED_SESSION: "mapped_session",
    conventions.CONVERSATION_ID: "session",
    "session.id": "session",
    "langfuse.session.id": "session",
    "langsmith.trace.thread_id": "session",
    "spring.ai.chat.client.conversation.id": "session",
    "gcp.vertex.agent.session_id": "session",
    conventions.USER_ID: "user",
    "enduser.id": "user",
    "langfuse.user.id": "user",
    conventions.SERVICE_VERSION: "version",
    "langfuse.version": "version",
    "langfuse.release": "version",
    "metadata": "metadata_json",
}
_SESSION_KEY = re.compile(r"(session|conversation|thread|chat)[_.-]?id", re.I)
_RESPONSE_ID = re.compile(r"resp_\w{24,}")
_USER_KEY = re.compile(r"user[_.-]?id", re.I)
_FRAMEWORK_KEY = re.compile(r"langgraph_|ls_|lc_|_|checkpoint_ns$|LANGSMITH_|LANGCHAIN_|usage_metadata$|revision_id$")


def context_attributes(names: tuple[str, ...], prefixes: tuple[str, ...]) -> tuple[tuple[str, str, str], ...]:
    """(attribute, meaning, key) for each such name. `prefixes` are those under which dialects keep metadata."""
    found = [(name, meaning, "") for name, meaning in _NAMED.items() if name in names]
    for name in names:
        if name.startswith(conventions.METADATA_PREFIX):
            found.append((name, "own_metadata", name.removeprefix(conventions.METADATA_PREFIX)))
        elif name.startswith(conventions.FEEDBACK_PREFIX):
            found.append((name, "feedback", name.removeprefix(conventions.FEEDBACK_PREFIX)))
        elif name.startswith(prefixes):
            key = name.removeprefix(next(filter(name.startswith, prefixes)))
            if meaning := meaning_of(key):
                found.append((name, meaning, key))
    return tuple(found)


def is_response_id(value: object) -> bool:
    """Microsoft Agent Framework gives the id of OpenAI's previous response as the conversation's. It never repeats."""
    return isinstance(value, str) and _RESPONSE_ID.fullmatch(value) is not None


def meaning_of(key: str) -> str | None:
    """What a key in another library's metadata holds. Applications keep their session and user ids there."""
    if _SESSION_KEY.fullmatch(key):
        return "session"
    if _USER_KEY.fullmatch(key):
        return "user"
    return None if _FRAMEWORK_KEY.match(key) else "metadata"
