"""Reads stored spans again, after an upgrade or a change of mapping or prices."""

from collections.abc import Iterator
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore_collector.store.access import extents
from spanscore_collector.store.access.extents import Extent
from spanscore_collector.store.ingest import merge, postponed
from spanscore_collector.store.ingest.derived import Deriver, Trace
from spanscore_collector.store.maintenance.kept_labels import Labelled, carry_labels, labelled_cases
from spanscore_collector.store.maintenance.walk import trace_pages
from spanscore_collector.store.store import Store
from spanscore_collector.store.tables import Row


class Rederived(NamedTuple):
    traces: int
    changed: int
    """How many of them now have another case, and so stale scores."""


def rederive(store: Store, *, everything: bool = False) -> Iterator[Rederived]:
    """Does a page of traces for each item taken. Each page is committed, so an interrupted run resumes."""
    store.drain()
    deriver = Deriver(store.config)
    for page, is_long in trace_pages(
        store, "span_count > 0 AND (? OR derived_by <> ?)", [everything, deriver.identity]
    ):
        with store.write(drain=False) as con:
            stored = extents.find_again(con, page)
            before, labelled = _digests(con, stored), labelled_cases(con, stored)
            if is_long:
                postponed.make_due(con, page[0].trace_id)
            else:
                merge.replace(con, deriver, {trace_id: Trace(trace_id) for trace_id, _ in before}, stored)
                after = _finish(con, page, labelled)
        if is_long:
            postponed.ring(store.inbox)
            store.rebuild_long_traces()
            with store.write(drain=False) as con:
                after = _finish(con, page, labelled)
        yield Rederived(len(before), len(after - before))


def _finish(con: DuckDBPyConnection, page: list[Extent], labelled: Labelled) -> set[Row]:
    rebuilt = extents.find_again(con, page)
    carry_labels(con, labelled, rebuilt)
    return _digests(con, rebuilt)


def _digests(con: DuckDBPyConnection, traces: list[Extent]) -> set[Row]:
    return set(extents.select(con, "trace_rows", "trace_id, case_digest", traces))
