"""What the models of a trace wrote on the way to its answer, by which a wrong claim is followed to where it entered."""

from operator import attrgetter

from spanscore_collector.case import Passage
from spanscore_collector.dialects.values import as_dict, is_prose, parse
from spanscore_collector.rebuild.answering_call import finished_at
from spanscore_collector.rebuild.exchange import Text
from spanscore_collector.rebuild.model_calls import Call

_MOST_DRAFTS = 24
_LONGEST_DRAFT = 4000
_GLANCE_CHARS = 40
_SEARCHES = ("query", "q", "search", "keywords")
_requests = attrgetter("requests")


def find_writer(final: Call | None, answer: Text) -> str | None:
    """The model call that wrote the answer, if the answer was read from a span around it."""
    if final is None or not answer.text or answer.span_id == final.step.span.span_id:
        return None
    said = _written(final).strip()
    is_its_own = said and (said[:_GLANCE_CHARS] in answer.text or answer.text.strip()[:_GLANCE_CHARS] in said)
    return final.step.span.span_id if is_its_own else None


def find_drafts(calls: list[Call], final: Call | None, answer: Text) -> tuple[Passage, ...]:
    """In the order in which they were written. The last call's reply is left out if it is the answer itself."""
    if final is None or not answer.text or (len(calls) == 1 and final.answer == answer.text):
        return ()
    ordered = sorted(calls, key=finished_at)
    del ordered[ordered.index(final) + 1 :]
    if any(map(_requests, ordered)) and all(
        call.step.agent == final.step.agent and not call.step.delegated for call in ordered
    ):
        ordered = [call for call in ordered if call is final or not call.requests]  # it only spoke to its own tools
    drafts = [
        Passage("assistant", text[:_LONGEST_DRAFT], call.step.span.span_id, len(text) > _LONGEST_DRAFT)
        for call in ordered
        if (text := _written(call)) and not (call is final and text.strip() == answer.text.strip())
    ]
    return tuple(drafts[-_MOST_DRAFTS:])


def _written(call: Call) -> str:
    """With the prose that it gave to tools, such as the task for a sub-agent, or an answer that is handed in."""
    if not call.requests:
        return call.answer or ""
    given = (item for request in call.requests for item in as_dict(parse(request.arguments)).items())
    prose = [value for key, value in given if isinstance(value, str) and is_prose(value) and key not in _SEARCHES]
    return "\n".join([call.answer, *prose] if call.answer else prose)
