"""Loads the cases that were drawn, and no others."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import starmap
from typing import Protocol

from duckdb import DuckDBPyConnection
from msgspec import structs

from spanscore_collector.case import Case
from spanscore_collector.store import Store, StoredCase
from spanscore_collector.store.read.cases import case_pages, decode, find_turns
from spanscore_collector.store.tables import IN_JSON_LIST, Row, json_list, timestamp
from spanscore_scorer.result import Score
from spanscore_scorer.sampling.population import Drawn

_LONGEST_TRACE_NS = 3600 * 10**9
"""How far a late span is expected to move a trace's start. Beyond that, its case has changed and is scored again."""


class Traffic(Protocol):
    """Where the traces are."""

    def read(self) -> AbstractContextManager[DuckDBPyConnection]:
        """A connection with `traces`, `llm_calls`, `run_traces` and `score_rows`."""

    def turns(self, drawn: Sequence[Drawn], *, conversations: bool) -> dict[str, list[Row]]:
        """As `find_turns` gives them."""


@dataclass(frozen=True)
class StoredTraffic:
    store: Store

    def read(self) -> AbstractContextManager[DuckDBPyConnection]:
        return self.store.read()

    def turns(self, drawn: Sequence[Drawn], *, conversations: bool) -> dict[str, list[Row]]:
        with self.store.read(drain=False) as con:
            return find_turns(con, drawn, conversations=conversations)


def still_stored(con: DuckDBPyConnection, cases: Sequence[Case], scores: list[Score]) -> list[Score]:
    """A score quotes its case, so one whose trace was erased while it was being made must not be saved."""
    turns = [(case.id, turn) for case in cases for turn in case.turns or (case,)]
    earliest = min((turn.start_ns or 0 for _, turn in turns), default=0) - _LONGEST_TRACE_NS
    query = f"SELECT trace_id FROM trace_rows WHERE start_time >= ? AND trace_id {IN_JSON_LIST}"
    wanted = json_list([turn.trace_id or "" for _, turn in turns])
    found = {trace_id for (trace_id,) in con.execute(query, [timestamp(max(0, earliest)), wanted]).fetchall()}
    erased = {case_id for case_id, turn in turns if turn.trace_id not in found}
    return [score for score in scores if score.case_id not in erased] if erased else scores


def pages(drawn: Iterable[Row], size: int) -> Iterator[list[Drawn]]:
    return case_pages(starmap(Drawn, drawn), size)


def load(traffic: Traffic, drawn: Sequence[Drawn], *, conversations: bool) -> list[StoredCase]:
    """A trace that was pruned since the draw is missing."""
    loaded = decode(drawn, traffic.turns(drawn, conversations=conversations), conversations=conversations)
    partial = {one.case_id for one in drawn if one.lacks_turns}
    return [_lacking_turns(stored) if stored.case.id in partial else stored for stored in loaded]


def _lacking_turns(stored: StoredCase) -> StoredCase:
    return stored._replace(case=structs.replace(stored.case, cut=(*stored.case.cut, "turns")))
