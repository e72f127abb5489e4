"""Decides which of an agent's steps only repeat an earlier one: the same request, with nothing new in the reply.

A result is not new if it differs only by a timestamp, a duration or a request id. For a tool that makes something
(create_*, send_*, refund_* and the like), the id of what was made is ignored too, if the arguments are the same. A call
of a `think` tool is no progress. Where the result was not recorded the request decides, and with neither, evidence is
missing.

Two requests are the same if they differ only in case, spacing, word order or an attempt counter. Two searches are also
the same if one only adds a word, or if a reworded one finds nothing or the same passages again. Any other changed
number, id or capitalised name makes a request new. Rewording is found by shared words among a tool's last four calls,
not by meaning, so three searches that differ in one lower-case word and all find nothing are a loop.
"""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import structs

from spanscore_collector.case import Case, Retrieval, ToolCall
from spanscore_scorer.matching.json_values import as_text, canonical, structured
from spanscore_scorer.metrics.tools.tool_calls import action_of, in_start_order

RETRIEVAL = "retrieval:"
"""Begins the name of a retrieval that is given in the form of a call."""

_VOLATILE_KEY = re.compile(
    r"(x)?(request|req|trace|span|correlation|call|response|ray)(id|uuid)|nonce|timestamp|ts|now|(server|current)?time"
    r"|(checked|fetched|retrieved|generated|updated|queried|served|polled)(at|on)|last(checked|updated)|asof"
    r"|(elapsed|latency|took|duration|(response|query|execution)time)(ms|s|seconds|time)?|attempts?|retryafter"
)
_VOLATILE_TEXT = re.compile(
    r"(\d{4}-\d\d-\d\d[T ])?\b\d\d:\d\d:\d\d(\.\d+)?|\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?"
    r"|\b(request|req|trace|correlation)[ _-]?id\W{1,4}[\w-]+|\breq[_-]\w+|\b(timestamp|ts)\W{1,3}[\d.]+"
    r"|(\(|\b(after|in|took) )(\d+\.\d+ ?(s|secs?|seconds)|[\d.]+ ?ms)\b",
    re.IGNORECASE,
)
_SCHEDULE_KEY = re.compile(r"(slot|start|end|eta|due|depart|arriv|deliver|estimated|schedul|appointment).*|.*slot")
_RANDOM_ID = re.compile(r"\b(0x)?[0-9a-f]{8,}(-[0-9a-f]{4,})*\b", re.IGNORECASE)
_CREATING_VERBS = frozenset(
    "add book charge create file insert issue make open pay place post refund register schedule send submit".split()  # noqa: SIM905
)
_ID_KEY = re.compile(r"(.*[\W_])?(id|ID|uuid)|.*[a-z]I[dD]")
_ID_IN_TEXT = re.compile(rf"#\w+|\b[A-Z]{{1,5}}-\d+|{_RANDOM_ID.pattern}")
_PAGE_KEY = re.compile(r"page(number|num)?|offset|skip")
_NOTHING_FOUND = re.compile(r"\W*|.*(\b(no|0) (\w+ )?(results?|match|hits|doc)|nothing|not found|\[\]).*", re.I | re.S)
_RETRY_KEY = re.compile(r"nonce|idempotencykey|attempt|retry|retries|retrycount")
_TUNING_KEY = re.compile(r"limit|k|topk|maxresults|numresults|timeout(ms|s|seconds)?")
_STAMP_KEY = re.compile(r"requestid|timestamp|ts")
_QUERY_KEY = re.compile(r"q|.*query|search(terms?|text)?|question|keywords?|terms?")
_WORD = re.compile(r"[^\W\d_]+(['’][^\W\d_]+)?")
_FILLER = frozenset("a an the of for on in is are do does i my our your me please what what's how about".split())  # noqa: SIM905

_LOOK_BACK = 4
"""A call is compared for rewording with this many earlier calls of its tool, which keeps the time linear."""
_TELLING_LENGTH = 60
"""Different requests often share a short reply such as "ok", but seldom a longer one."""


@dataclass(slots=True)
class Step:
    call: ToolCall
    request: Hashable
    """Shared by identical and near-identical calls."""
    previous: int | None
    """The place of the latest step that this one repeats; None if it brought something new."""
    certain: bool
    """False when too little was recorded to tell a repeat from a different call."""


class _Request(NamedTuple):
    key: Hashable
    arguments: dict[str, Any]
    outcome: Hashable


def actions(case: Case) -> Sequence[ToolCall]:
    """The tool calls and retrievals, in order, with each retrieval in the form of a call."""
    if case.turns:
        numbered = enumerate(case.turns, 1)
        return [structs.replace(call, turn=number) for number, turn in numbered for call in actions(turn)]
    return in_start_order([*map(_as_call, case.retrievals or ()), *(case.tools_called or ())])


def _as_call(retrieval: Retrieval) -> ToolCall:
    found = None if retrieval.chunks is None else [[chunk.id, chunk.text] for chunk in retrieval.chunks]
    return ToolCall(
        name=RETRIEVAL + (retrieval.name or ""),
        arguments=None if retrieval.query is None else {"query": retrieval.query},
        result=found,
        error=retrieval.error,
        span_id=retrieval.span_id,
        start_ns=retrieval.start_ns,
        end_ns=retrieval.end_ns,
    )


def steps(calls: Sequence[ToolCall]) -> Iterator[Step]:
    recent: defaultdict[str, deque[_Request]] = defaultdict(lambda: deque(maxlen=_LOOK_BACK))
    aliases: dict[Hashable, Hashable] = {}
    seen: dict[tuple[Hashable, Hashable], int] = {}
    last_success: dict[Hashable, int] = {}
    for place, call in enumerate(calls):
        arguments, outcome = _arguments(call), _outcome(call)
        exact = call.name, canonical(arguments)
        if exact not in aliases:
            earlier = (other.key for other in recent[call.name] if _reworded(call, arguments, outcome, other))
            aliases[exact] = next(earlier, exact)
        request = aliases[exact]
        recent[call.name].append(_Request(request, arguments, outcome))
        # Only now that the request is known: two receipts that are alike do not show that the requests were.
        if outcome is not None and _makes_something(call):
            outcome = canonical(_without_ids(_news(call)))
        previous = last_success.get(request) if outcome is None else seen.get((request, outcome))
        seen[request, outcome] = place
        if not call.error:
            last_success[request] = place
        recorded = call.arguments is not None or call.result is not None or call.error_message is not None
        yield Step(call, request, previous, recorded and not call.arguments_cut)


@lru_cache(maxsize=4096)
def _is(kind: re.Pattern[str], key: object) -> bool:
    return bool(kind.fullmatch(re.sub(r"[\W_]", "", str(key)).lower()))


def _arguments(call: ToolCall) -> dict[str, Any]:
    given = structured(call.arguments)
    if not isinstance(given, dict):
        return {} if given is None else {"query": given}
    return {key: value for key, value in given.items() if not _is(_RETRY_KEY, key)}


def _outcome(call: ToolCall) -> Hashable:
    """What the call told the agent; None if that was not recorded."""
    if call.error:
        message = call.error_message if call.result is None else call.result
        return Exception, _RANDOM_ID.sub("", as_text(_steady(structured(message))))
    return None if call.result is None else canonical(_news(call))


def _news(call: ToolCall) -> Any:
    result = structured(call.result)
    return _steady(result) or result  # a clock's reply is nothing but the time


def _makes_something(call: ToolCall) -> bool:
    return bool(call.arguments and not call.error and _CREATING_VERBS.intersection(action_of(call)))


def _without_ids(receipt: Any) -> Any:
    """Filing the same ticket again gives a new id, and is no progress."""
    if isinstance(receipt, dict):
        return {key: item for key, item in receipt.items() if not _ID_KEY.fullmatch(str(key))}
    return _ID_IN_TEXT.sub("", receipt) if isinstance(receipt, str) else receipt


def _steady(value: Any) -> Any:
    """Drops what changes with every reply. In an array, or as a planned time, a new timestamp is news."""
    if isinstance(value, list) and all(isinstance(item, dict) and item.get("type") == "text" for item in value):
        return [_steady(structured(item.get("text"))) for item in value]  # MCP's content blocks
    if isinstance(value, dict):
        return {
            key: item if _is(_SCHEDULE_KEY, key) else _steady(item)
            for key, item in value.items()
            if not _is(_VOLATILE_KEY, key)
        }
    return _VOLATILE_TEXT.sub("", value) if isinstance(value, str) else value


def _reworded(call: ToolCall, arguments: dict[str, Any], outcome: Hashable, earlier: _Request) -> bool:
    if outcome != earlier.outcome:
        return False
    same_reply = outcome is not None
    reply = as_text(structured(call.result))
    telling = same_reply and len(reply) >= _TELLING_LENGTH
    fruitless = same_reply and not telling and (call.error or bool(_NOTHING_FOUND.fullmatch(reply)))
    for key in arguments.keys() | earlier.arguments.keys():
        new, old = arguments.get(key), earlier.arguments.get(key)
        if canonical(new) == canonical(old) or (same_reply and _is(_TUNING_KEY, key)):
            continue
        if fruitless and _is(_PAGE_KEY, key):  # paging on past the end
            continue
        if _is(_STAMP_KEY, key) and len(arguments) > 1 and (telling or call.error):
            continue
        if not (isinstance(new, str) and isinstance(old, str)):
            return False
        if not _same_question(new, old, is_query=_is(_QUERY_KEY, key), fruitless=fruitless, telling=telling):
            return False
    return True


def _same_question(new: str, old: str, *, is_query: bool, fruitless: bool, telling: bool) -> bool:
    """The more the replies show that nothing was gained, the further the wording may drift."""
    (new_words, new_names, new_codes), (old_words, old_names, old_codes) = _wording(new), _wording(old)
    changed = new_words ^ old_words
    if new_codes != old_codes or changed & (new_names | old_names):
        return False
    if not changed or not is_query:
        return not changed and (is_query or bool(new_words))
    shared = len(new_words & old_words)
    if new_words <= old_words or old_words <= new_words:
        return shared >= (1 if fruitless or telling else max(2, len(changed)))
    return shared >= 1 if telling else fruitless and shared >= max(2, len(changed) / 2)


def _wording(text: str) -> tuple[set[str], set[str], list[str]]:
    """The plain words, those of them that look like names, and in order all else: numbers, ids, paths, operators."""
    words, names, codes = set(), set(), []
    for place, token in enumerate(text.split()):
        bare = token.strip(".,;:!?\"'")
        if not _WORD.fullmatch(bare):
            codes += [bare.casefold()] if bare else []
        elif (word := bare.casefold()) not in _FILLER:
            singular = word.removesuffix("s")
            words.add(singular)
            if place and bare.istitle():
                names.add(singular)
    return words, names, codes
