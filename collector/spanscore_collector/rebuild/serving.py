"""What a web request's trace holds besides the reply: work done after it, and a client that left before its end.

A background task's calls count in tokens and cost, but not in prompts or duration. A FastAPI or Starlette request whose
client disconnects has not failed: its answer is what had been streamed, marked as cut, and its tokens are unknown if a
model call was cancelled. Under other frameworks, a cancelled agent counts as failed.
"""

import re

from spanscore import conventions
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.values import parse
from spanscore_collector.rebuild.model_calls import Call
from spanscore_collector.rebuild.tree import SERVER_SPAN, lineage

_BACKGROUND_TASKS = ("fastapi.background_task", "BackgroundTask ")  # FastAPI's own span; OpenTelemetry's, and ours
_DISCONNECTS = ("ConnectionError", "starlette.requests.ClientDisconnect")
_CANCELLED = "asyncio.exceptions.CancelledError"
_CANCELLED_BY_TASK = re.compile(r"Cancelled via cancel scope \w+ by ")
"""AnyIO's words when Starlette stops a body. A time-out is cancelled by no task."""
_MAX_LABEL_WORDS = 2
_MAX_LABEL_CHARS = 40


def before_reply(calls: list[Call], top: Step) -> tuple[list[Call], int | None]:
    """The calls less those made after the reply was sent, such as for a title or a summary, and when those began.

    A handler that only sorts the message and leaves the answer to a task keeps them all.
    """
    if len(calls) < 2 or top.span.span_kind != SERVER_SPAN:
        return calls, None
    before, after = [], []
    for call in calls:
        if (start := _left_to_run_at(call, top)) is None:
            before.append(call)
        else:
            after.append(start)
    if not after or all(map(_only_sorts, before)):
        return calls, None
    replied_at = min(after)
    is_still_replying = any(call.end > replied_at for call in before)  # a body that outlives its request's span
    return (calls, None) if is_still_replying else (before, replied_at)


def _left_to_run_at(call: Call, request: Step) -> int | None:
    for step in lineage(call.step):
        if step.span.name.startswith(_BACKGROUND_TASKS):
            return step.start
    # Some frameworks end a request's span before its streamed body, and only our clients' spans say what was streamed.
    step = call.step
    is_whole = step.dialect == "spanscore" and conventions.KIND not in step.attributes and step.first_chunk_ms() is None
    return request.end if is_whole and call.end > request.end else None


def _only_sorts(call: Call) -> bool:
    given = [request.arguments for request in call.requests] or [call.answer or ""]
    return call.step.first_chunk_ms() is None and all(_is_label(parse(reply)) for reply in given)


def _is_label(value: object) -> bool:
    """A word or two, or structured output that holds no more than such words, numbers and flags."""
    texts = [str(field).strip() for field in (value.values() if isinstance(value, dict) else [value])]
    return all(
        len(text.split()) <= _MAX_LABEL_WORDS and len(text) <= _MAX_LABEL_CHARS and text[-1:].isalnum()
        for text in texts
    )


def client_left(steps: list[Step], last: Step) -> bool:
    """FastAPI marks such a request as failed or, behind middleware, leaves only the cancelled work to tell by."""
    request = steps[0]
    if request.span.span_kind != SERVER_SPAN:
        return False
    if not request.failed():
        streams = (step for step in lineage(last) if conventions.INCOMPLETE in step.attributes)
        return any(_CANCELLED_BY_TASK.search(step.span.status_message or "") for step in streams)
    error = request.attributes.get(conventions.ERROR_TYPE)
    return (
        error in _DISCONNECTS
        and request.span.scope.name == "fastapi"
        and request.attributes.get("http.response.status_code") == 200
        and not any(_broke_the_reply(step, error) for step in steps[1:])
    )


def _broke_the_reply(step: Step, request_error: object) -> bool:
    """Starlette may report any OSError from a body, such as a time-out, as a disconnect."""
    error = step.attributes.get(conventions.ERROR_TYPE)
    return error == request_error or (conventions.INCOMPLETE in step.attributes and error not in (None, _CANCELLED))


def was_cancelled(call: Call) -> bool:
    return call.step.attributes.get(conventions.ERROR_TYPE) == _CANCELLED
