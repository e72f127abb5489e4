"""Walks through many traces a few thousand spans at a time, with the database free between pages."""

from collections.abc import Iterator, Sequence

from spanscore_collector.store.database import RECORDS_PER_TURN
from spanscore_collector.store.spool import Spool
from spanscore_collector.store.store import Store
from spanscore_collector.store.tables import stream

PAGE_CASE_BYTES = 16 * 2**20  # the size of spans is not stored, but follows that of their cases


def trace_pages(store: Store, condition: str, params: Sequence[object]) -> Iterator[list[str]]:
    """The ids of the rows of `trace_rows` that meet the condition now, oldest first."""
    query = (
        "SELECT trace_id, span_count + log_count, coalesce(case_bytes, 0) FROM trace_rows "
        f"WHERE {condition} ORDER BY start_time, trace_id"
    )
    with Spool() as chosen:
        with store.read(drain=False) as con:
            chosen.extend(stream(con.execute(query, params)))
        page, records, size = [], 0, 0
        for trace_id, count, case_bytes in chosen:
            page.append(trace_id)
            records += count
            size += case_bytes
            if records >= RECORDS_PER_TURN or size >= PAGE_CASE_BYTES:
                yield page
                page, records, size = [], 0, 0
        if page:
            yield page
