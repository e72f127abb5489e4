"""Reads stored spans again, after an upgrade or a change of mapping or prices."""

from collections.abc import Iterator
from typing import NamedTuple

from spanscore_collector.store.access import extents
from spanscore_collector.store.ingest import merge
from spanscore_collector.store.ingest.derived import Deriver, Trace
from spanscore_collector.store.maintenance.walk import trace_pages
from spanscore_collector.store.store import Store


class Rederived(NamedTuple):
    traces: int
    changed: int
    """How many of them now have another case, and so stale scores."""


def rederive(store: Store, *, everything: bool = False) -> Iterator[Rederived]:
    """Does a page of traces for each item taken. Each page is committed, so an interrupted run resumes."""
    store.drain()
    deriver = Deriver(store.config)
    for page in trace_pages(store, "span_count > 0 AND (? OR derived_by <> ?)", [everything, deriver.identity]):
        with store.write(drain=False) as con:
            stored = extents.find_again(con, page)
            before = set(extents.select(con, "trace_rows", "trace_id, case_digest", stored))
            merge.replace(con, deriver, {trace_id: Trace(trace_id) for trace_id, _ in before}, stored)
            after = set(extents.select(con, "trace_rows", "trace_id, case_digest", extents.find_again(con, page)))
        yield Rederived(len(before), len(after - before))
