"""Walks through many traces a few thousand spans at a time, with the database free between pages."""

from collections.abc import Iterator, Sequence

from spanscore_collector.store.access import extents
from spanscore_collector.store.access.database import RECORDS_PER_TURN
from spanscore_collector.store.access.extents import Extent
from spanscore_collector.store.access.paging import PAGE_BYTES, pages
from spanscore_collector.store.access.spool import Spool
from spanscore_collector.store.ingest.postponed import LONG_BYTES
from spanscore_collector.store.store import Store
from spanscore_collector.store.tables import stream

_RECORD_BYTES = PAGE_BYTES // RECORDS_PER_TURN  # taken for each until its true size is measured


def trace_pages(store: Store, condition: str, params: Sequence[object]) -> Iterator[tuple[list[Extent], bool]]:
    """The rows of `trace_rows` that meet the condition now, oldest first. Use `find_again` before reading them.

    Each page comes with whether it is one long trace, which must not be read at once.
    """
    query = (
        "SELECT trace_id, first_ns, last_ns, rebuilds IS NOT NULL, span_count + log_count FROM trace_rows "
        f"WHERE {condition} ORDER BY start_time, trace_id"
    )
    with Spool() as chosen:
        with store.read(drain=False) as con:
            chosen.extend(stream(con.execute(query, params)))
        for rows in pages(chosen, lambda row: row[-1] * _RECORD_BYTES, most=RECORDS_PER_TURN):
            traces, long = [Extent(*row[:3]) for row in rows], {row[0] for row in rows if row[3]}
            with store.read(drain=False) as con:
                sizes = extents.sizes(con, [trace for trace in traces if trace.trace_id not in long])
            long.update(trace_id for trace_id, size in sizes.items() if size >= LONG_BYTES)
            for page in extents.by_size([trace for trace in traces if trace.trace_id not in long], sizes):
                yield page, False
            yield from (([trace], True) for trace in traces if trace.trace_id in long)
