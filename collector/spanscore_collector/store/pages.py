"""Walks through many traces a few thousand spans at a time, with the database free between pages."""

from collections.abc import Iterator, Sequence

from spanscore_collector.store.database import RECORDS_PER_TURN
from spanscore_collector.store.spool import Spool
from spanscore_collector.store.store import Store
from spanscore_collector.store.tables import stream


def trace_pages(store: Store, condition: str, params: Sequence[object]) -> Iterator[list[str]]:
    """The ids of the rows of `trace_rows` that meet the condition now, oldest first."""
    query = f"SELECT trace_id, span_count + log_count FROM trace_rows WHERE {condition} ORDER BY start_time, trace_id"
    with Spool() as chosen:
        with store.read(drain=False) as con:
            chosen.extend(stream(con.execute(query, params)))
        page, records = [], 0
        for trace_id, count in chosen:
            page.append(trace_id)
            records += count
            if records >= RECORDS_PER_TURN:
                yield page
                page, records = [], 0
        if page:
            yield page
