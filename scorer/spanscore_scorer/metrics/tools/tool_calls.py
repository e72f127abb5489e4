"""Questions about tool calls that several metrics ask."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TypeVar

from msgspec import structs

from spanscore_collector.case import Case, ExpectedTool, ToolCall
from spanscore_scorer.matching.json_values import brief
from spanscore_scorer.result import Result, not_applicable

Call = TypeVar("Call", ToolCall, ExpectedTool)

CALLS_NOT_RECORDED = not_applicable(
    "Tool calls were not recorded.", evidence_missing=True, details={"missing": "tools_called"}
)
_LOOK_UP_VERBS = frozenset(
    ["get", "find", "search", "lookup", "look", "list", "fetch", "read", "query", "check", "retrieve", "load"]
)


@lru_cache(maxsize=4096)
def named_by(name: str, patterns: tuple[str, ...]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def without(calls: Sequence[Call], patterns: tuple[str, ...]) -> Sequence[Call]:
    return [call for call in calls if not named_by(call.name, patterns)] if patterns else calls


@lru_cache(maxsize=1024)
def name_words(name: str) -> Sequence[str]:
    bare = re.split(r"__|[./:]", name)[-1]  # without a server's or a module's prefix
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", bare))


def action_of(call: ToolCall) -> Sequence[str]:
    """The words of the tool's name; none for a look-up, which does nothing that could be claimed."""
    words = name_words(call.name)
    return () if _LOOK_UP_VERBS.intersection(words) else words


def known_calls(case: Case) -> Sequence[ToolCall]:
    """A conversation has no list of its own if some turn's calls were not recorded."""
    if case.tools_called is not None:
        return case.tools_called
    numbered = enumerate(case.turns, 1)
    return [structs.replace(call, turn=number) for number, turn in numbered for call in turn.tools_called or ()]


def unless_calls_missing(result: Result, case: Case) -> Result:
    """A fault in the calls that were recorded stands. That there is none proves nothing about the others."""
    return CALLS_NOT_RECORDED if case.tools_called is None and result.passed is not False else result


def arguments_known(call: ToolCall) -> bool:
    return call.arguments is not None and not call.arguments_cut


def parallel(first: ToolCall, second: ToolCall) -> bool:
    """Whether one model reply asked for both, or they overlap in time. `first` is the one that started first."""
    if first.turn != second.turn:
        return False
    if first.batch is not None and first.batch == second.batch:
        return True
    if first.end_ns is None or second.start_ns is None:
        return False
    return second.start_ns < first.end_ns


def in_start_order(calls: Sequence[ToolCall]) -> Sequence[ToolCall]:
    if any(call.start_ns is None for call in calls):
        return calls
    return sorted(calls, key=lambda call: (call.turn or 0, call.start_ns))


def shown(call: ToolCall | ExpectedTool) -> str:
    return call.name if call.arguments in (None, {}) else f"{call.name}({brief(call.arguments)})"
