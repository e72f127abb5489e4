"""Finds the trace that each lone model call or tool goes on from, among the new traces and the stored ones."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice

from duckdb import DuckDBPyConnection
from msgspec import json, structs

from spanscore_collector.rebuild.sequels import SEARCH, Awaited, Leg, Sequel
from spanscore_collector.records import Span
from spanscore_collector.store.tables import IN_JSON_LIST, json_list, timestamp

SENT_TRACE_ID = "spanscore.sent_trace_id"

_LONGEST_PAUSE_NS = 3600 * 10**9
_SEARCH_PAUSE_NS = 600 * 10**9
_SEARCHES_COMPARED = 64
_decode_awaited = json.Decoder(list[Awaited]).decode

_Key = tuple[str | None, str | None, str | None]


def moved(span: Span, trace_id: str) -> Span:
    return structs.replace(span, trace_id=trace_id, attributes={SENT_TRACE_ID: span.trace_id} | span.attributes)


def find_hosts(con: DuckDBPyConnection, new: Collection[Leg]) -> dict[str, str]:
    """For each of the new traces that goes on from another, the id of its loop's first trace."""
    sequels = [leg for leg in new if leg.sequel or leg.shown]
    if not sequels:
        return {}
    hosts = _moved_before(con, sequels)
    waiting = _Waiting()
    for leg in _stored(con, sequels):
        waiting.add(leg)
    for leg in sorted(new, key=lambda leg: (leg.start_ns, leg.end_ns)):
        if leg.trace_id in hosts:
            continue
        if host := waiting.take(leg):
            hosts[leg.trace_id] = host
        elif leg.awaited:
            waiting.add(leg)
    return hosts


class _Waiting:
    """The loops whose last reply asked for tools, by each request's id and by its name."""

    def __init__(self) -> None:
        self._loops: defaultdict[_Key, dict[str, Leg]] = defaultdict(dict)

    def add(self, loop: Leg) -> None:
        for key in _keys(loop, loop.awaited):
            self._loops[key][loop.trace_id] = loop

    def take(self, leg: Leg) -> str | None:
        """Moves on the loop that `leg` belongs to, and gives its id. Of several that fit, it is the latest."""
        asked = None
        if leg.sequel:
            fitting = self._fitting(leg, leg.sequel)
            latest = max(fitting, key=lambda pair: (pair[0].end_ns <= leg.start_ns, pair[0].end_ns), default=None)
            loop, asked = latest or (None, None)
        else:
            loop = self._search_for(leg) if leg.shown else None
        if loop is None:
            return None
        for key in _keys(loop, loop.awaited):
            self._loops[key].pop(loop.trace_id)
        if leg.sequel is None:
            awaited = leg.awaited
        elif leg.sequel.is_run:
            awaited = [structs.replace(one, has_run=True) if one is asked else one for one in loop.awaited]
        else:
            awaited = loop.awaited if leg.has_failed else leg.awaited
        question = loop.question if leg.sequel else leg.question
        self.add(structs.replace(loop, question=question, awaited=awaited, end_ns=max(loop.end_ns, leg.end_ns)))
        return loop.trace_id

    def _search_for(self, leg: Leg) -> Leg | None:
        """The retrieval whose documents the model was given. Requests may share documents, so its query counts most."""
        if not (searches := self._loops.get((leg.service, leg.session_id, SEARCH))):
            return None
        shown, fitting = "\n".join(leg.shown), []
        for search in islice(reversed(searches.values()), _SEARCHES_COMPARED):
            if search.start_ns <= leg.start_ns <= search.end_ns + _SEARCH_PAUSE_NS:
                excerpts = search.awaited[0].arguments
                if share := sum(excerpt in shown for excerpt in excerpts) / len(excerpts):
                    fitting.append(((bool(search.question and search.question in shown), share, search.end_ns), search))
        return max(fitting, key=lambda pair: pair[0])[1] if fitting else None

    def _fitting(self, leg: Leg, sequel: Sequel) -> Iterator[tuple[Leg, Awaited]]:
        # Many loops await a tool of one name, so the name is tried only where an id finds none.
        by_id, by_name = (self._loops.get((leg.service, leg.session_id, key)) for key in (sequel.call_id, sequel.name))
        for loop in (by_id or by_name or {}).values():
            is_in_time = loop.start_ns <= leg.start_ns <= loop.end_ns + _LONGEST_PAUSE_NS
            if is_in_time and leg.question in (None, loop.question):
                yield from ((loop, asked) for asked in loop.awaited if sequel.follows(asked))


def _keys(loop: Leg, calls: list[Awaited]) -> set[_Key]:
    return {(loop.service, loop.session_id, key) for call in calls for key in (call.call_id, call.name) if key}


def _moved_before(con: DuckDBPyConnection, sequels: list[Leg]) -> dict[str, str]:
    """The traces that were sent twice, and where they went the first time."""
    found = con.execute(
        f"""SELECT attributes ->> '$."{SENT_TRACE_ID}"', trace_id FROM spans
        WHERE start_time BETWEEN ? AND ? AND span_id {IN_JSON_LIST}""",
        [*_range(sequels), json_list([leg.span_id for leg in sequels])],
    ).fetchall()
    sent = {leg.trace_id for leg in sequels}
    return {trace_id: host for trace_id, host in found if trace_id in sent}


def _stored(con: DuckDBPyConnection, sequels: list[Leg]) -> Iterator[Leg]:
    questions = {leg.question for leg in sequels if leg.sequel}
    awaiting = (
        "SELECT trace_id, service, session_id, input, first_ns, epoch_ns(end_time), awaited FROM trace_rows "
        "WHERE awaited IS NOT NULL AND end_time >= ? AND start_time <= ?"
    )
    rows = con.execute(
        f"{awaiting} AND llm_calls = 0 ORDER BY end_time DESC LIMIT {len(sequels) + _SEARCHES_COMPARED}",
        _range(sequels, _SEARCH_PAUSE_NS),
    ).fetchall()[::-1]
    if questions:
        rows += con.execute(
            f"{awaiting} AND llm_calls > 0 AND (? OR input {IN_JSON_LIST})",
            [*_range(sequels, _LONGEST_PAUSE_NS), None in questions, json_list(list(filter(None, questions)))],
        ).fetchall()
    for trace_id, service, session_id, question, start_ns, end_ns, awaited in rows:
        yield Leg(trace_id, "", service, session_id, question, start_ns, end_ns, _decode_awaited(awaited))


def _range(legs: list[Leg], before_ns: int = 0) -> tuple[object, object]:
    return timestamp(min(leg.start_ns for leg in legs) - before_ns), timestamp(max(leg.end_ns for leg in legs))
