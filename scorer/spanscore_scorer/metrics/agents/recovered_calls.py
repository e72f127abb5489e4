"""Decides which of a turn's failed tool calls a later success made good.

A success of the same tool does, unless it is for another item of a batch: the user or the reply names both items, or
the user asked for "both" or "all". Corrected code, and a look-up that only adds or drops words, are not another item.
So does a like tool, such as find_user_by_name after find_user_by_email. But one action does not make another good if
the user or the reply speaks of the one that failed, as with update_payment after update_address.
"""

import re
from typing import Any, NamedTuple

from spanscore_collector.case import Case, ToolCall
from spanscore_scorer.matching.json_values import canonical
from spanscore_scorer.metrics.tools.tool_calls import action_of, in_start_order, name_words, parallel

_SEVERAL = re.compile(r"\b(both|each|every|all( of)? (my|our|the|these|those))\b", re.IGNORECASE)
_ITEM = re.compile(r"[^\s(=]+( [^\s(=]+){0,2}")
"""An id or a name, as against code or a query."""
_LOOK_AHEAD = 50
"""How many later successes may make a failure good, which keeps the time linear."""


class _Exchange(NamedTuple):
    """The words of the user's request and of the reply."""

    request: set[str]
    reply: set[str]
    is_about_several: bool


def unrecovered_calls(turn: Case) -> list[ToolCall]:
    calls = in_start_order(turn.tools_called or ())
    if not any(call.error for call in calls):
        return []
    request = turn.input or ""
    said = _Exchange(_words(request), _words(turn.output or ""), bool(_SEVERAL.search(request)))
    unresolved: list[ToolCall] = []
    later: list[ToolCall] = []
    for call in reversed(calls):
        if not call.error:
            later.append(call)
        elif not any(_makes_good(success, call, said) for success in later[-_LOOK_AHEAD:]):
            unresolved.append(call)
    return unresolved[::-1]


def _makes_good(success: ToolCall, failure: ToolCall, said: _Exchange) -> bool:
    if success.name == failure.name and canonical(success.arguments) == canonical(failure.arguments):
        return True
    if parallel(failure, success):
        return False
    if success.name == failure.name:
        return not _is_next_item(success, failure, said)
    return _does_the_same_job(success, failure, said)


def _is_next_item(success: ToolCall, failure: ToolCall, said: _Exchange) -> bool:
    """Changed arguments are a correction, unless the user or the reply shows that there were several items."""
    new, old = _values(success.arguments), _values(failure.arguments)
    changed = {*new} - {*old}, {*old} - {*new}
    both_were_named = all(any(_is_among(value, said.request) for value in values) for values in changed)
    if not action_of(failure):
        fewer, more = sorted((_words(" ".join(values)) for values in changed), key=len)
        return both_were_named and not fewer <= more  # "Paris" after "Paris, France" is the same look-up
    if both_were_named:
        return True
    # An action's first argument says what it acts on. "W1" and "#W1" are one thing spelt in two ways.
    if not (new and old) or _words(new[0]) == _words(old[0]):
        return False
    if said.is_about_several and _ITEM.fullmatch(new[0]):
        return True
    return _is_among(new[0], said.reply) and _is_among(old[0], said.reply)


def _does_the_same_job(success: ToolCall, failure: ToolCall, said: _Exchange) -> bool:
    new, old = name_words(success.name), name_words(failure.name)
    if action_of(success) or action_of(failure):
        # update_payment does not stand in for update_address where the address is spoken of.
        left_out = {*old} - {*new}
        if new[:1] != old[:1] or left_out & said.request or left_out & said.reply:
            return False
    return bool({*new[1:]} & {*old[1:]} or {*_values(success.arguments)} & {*_values(failure.arguments)})


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+(?:[-.@]\w+)*", text.casefold()))


def _is_among(value: str, words: set[str]) -> bool:
    return bool(own := _words(value)) and own <= words


def _values(arguments: Any) -> list[str]:
    """The texts and whole numbers in them, in order."""
    if isinstance(arguments, dict | list):
        items = arguments.values() if isinstance(arguments, dict) else arguments
        return [value for item in items for value in _values(item)]
    return [str(arguments)] if type(arguments) in (str, int) and arguments != "" else []
