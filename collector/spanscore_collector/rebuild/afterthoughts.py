"""Tells the model call that answered the user from later ones about that answer: a guardrail, a grader, a title."""

import re

from spanscore_collector.rebuild.model_calls import Call
from spanscore_collector.rebuild.tree import lineage

_MAX_AFTERTHOUGHTS = 4
_MAX_VERDICT_CHARS = 600
_QUOTED_CHARS = 200
_VERDICT = re.compile(
    r"\W*((un|not[ _])?(safe|grounded|supported|relevant|faithful|toxic|compliant)|pass(ed)?|fail(ed)?|ok|yes|no|true"
    r"|false|allow(ed)?|block(ed)?|approved?|reject(ed)?|flagged|(in)?valid|\d[\d./]{0,4})[^\w\n]*(\n|$)",
    re.I,
)
_JSON_VERDICT = re.compile(
    r'"\w*(safe|flagged|verdict|score|grade|pass|violat|allowed|grounded|tripwire)\w*"\s*:', re.I
)
_ASKS_FOR_VERDICT = re.compile(
    r"\b(check|classif|grade|grading|(un)?safe|moderat|evaluat|judge|violat|hallucinat|grounded|assess|verif|rate\b)",
    re.I,
)
_ASKS_FOR_LABEL = re.compile(r"\b(classif|categori[sz]|moderat)", re.I)
_ASKS_FOR_TITLE = re.compile(
    r"\btitle for (this|the) (chat|conversation)|(chat|conversation) title|follow-up questions", re.I
)


def answering_call(calls: list[Call]) -> Call:
    """The call that ended last, leaving out those that only pass judgment on an earlier one's reply."""
    by_end = sorted(calls, key=lambda call: call.end)[-_MAX_AFTERTHOUGHTS - 1 :]
    if by_end[-1].prompt and by_end[-1].prompt[-1].role == "tool":  # an agent's loop
        return by_end[-1]
    for index, call in enumerate(by_end[:-1]):
        if (answer := call.answer) and not call.requests and all(_is_about(answer, c) for c in by_end[index + 1 :]):
            return call
    return by_end[-1]


def _is_about(answer: str, call: Call) -> bool:
    if any(step.is_check() for step in lineage(call.step)):
        return True
    quote = answer.strip()[:_QUOTED_CHARS]
    quoting = [message for message in call.prompt[-2:] if quote in message.text]
    if not quoting:
        return False
    wording = " ".join(
        m.text.replace(answer.strip(), "") for m in call.prompt if m.role == "system" or m is call.prompt[-1]
    )
    reply = call.answer or ""
    if len(reply) > _MAX_VERDICT_CHARS:
        return False
    is_verdict = _VERDICT.match(reply) or _JSON_VERDICT.search(reply)
    is_label = len(reply.split()) <= 2 and _ASKS_FOR_LABEL.search(wording)
    return bool((is_verdict and _ASKS_FOR_VERDICT.search(wording)) or is_label or _ASKS_FOR_TITLE.search(wording))
