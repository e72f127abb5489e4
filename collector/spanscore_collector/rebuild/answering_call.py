"""Tells the model call that answered the user from later ones about that answer: a guardrail, a grader, a title."""

import re

from spanscore_collector.rebuild.model_calls import Call
from spanscore_collector.rebuild.tree import lineage

_MAX_AFTERTHOUGHTS = 4
_MAX_VERDICT_CHARS = 600
_QUOTED_CHARS = 200
_GLANCE_CHARS = 32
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


def answering_call(calls: list[Call], *, has_steps: bool) -> Call:
    """The call that ended last, leaving out those that only pass judgment on an earlier one's reply."""
    if len(calls) == 1:
        return calls[0]
    *earlier, last = sorted(calls, key=finished_at)[-_MAX_AFTERTHOUGHTS - 1 :]
    is_declared = has_steps and _is_declared(last)
    shown = _shown(last)
    for index, call in enumerate(earlier):
        # Nearly every trace stops at the first test.
        if not (is_declared or (call.reply and call.reply[-1].text[:_GLANCE_CHARS].strip() in shown)):
            continue
        later = (*earlier[index + 1 :], last)
        if (answer := call.answer) and not call.requests and all(_is_about(answer, other) for other in later):
            return call
    return last


def finished_at(call: Call) -> int:
    """A call that asks for tools may stay open around the work that follows, as in ADK 1."""
    return call.step.start if call.requests else call.end


def _is_declared(call: Call) -> bool:
    return any(step.is_check() for step in lineage(call.step))


def _shown(call: Call) -> str:
    """The end of the prompt, where a check quotes what it checks."""
    prompt = call.prompt
    return prompt[-2].text + prompt[-1].text if len(prompt) > 1 else prompt[0].text if prompt else ""


def _is_about(answer: str, call: Call) -> bool:
    if _is_declared(call):
        return True
    if not call.prompt or answer.strip()[:_QUOTED_CHARS] not in _shown(call) or call.prompt[-1].role == "tool":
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
