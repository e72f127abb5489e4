"""Joins what has just arrived with what is stored, and derives each changed trace again."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore_collector.records import Log, Span
from spanscore_collector.store import extents, raw
from spanscore_collector.store.derived import COLUMNS, Deriver, Trace
from spanscore_collector.store.extents import Extent
from spanscore_collector.store.tables import insert_rows, timestamp


class Request(NamedTuple):
    spans: list[Span]
    logs: list[Log]
    imported: bool
    received_ns: int


class _Arrivals:
    """The records of some requests, each once. Of two spans with the same ids, the first stays."""

    def __init__(self, requests: Iterable[Request]) -> None:
        self.spans: dict[tuple[str, str], Span] = {}
        self.logs: dict[str, Log] = {}
        self.received_ns: dict[str, int] = {}
        self.imported: set[str] = set()
        for request in requests:
            for span in request.spans:
                self.spans.setdefault((span.trace_id, span.span_id), span)
            self.logs.update((raw.log_digest(log), log) for log in request.logs)
            trace_ids = {span.trace_id for span in request.spans}
            if request.imported:
                self.imported |= trace_ids
            trace_ids.update(log.trace_id for log in request.logs if log.trace_id)
            self.received_ns.update(dict.fromkeys(trace_ids, request.received_ns))

    def drop_stored(self, con: DuckDBPyConnection, known: Collection[Extent]) -> None:
        for ids in extents.select(con, "spans", "trace_id, span_id", known):
            self.spans.pop(ids, None)
        if self.logs:
            times = [raw.log_time_ns(log) for log in self.logs.values()]
            resent = con.execute(
                "SELECT digest FROM logs WHERE time BETWEEN ? AND ? AND digest IN (SELECT unnest(?))",
                [timestamp(min(times)), timestamp(max(times)), list(self.logs)],
            )
            for (digest,) in resent.fetchall():
                self.logs.pop(digest, None)

    def traces(self) -> dict[str, Trace]:
        traces = _Traces()
        for span in self.spans.values():
            traces[span.trace_id].spans.append(span)
        for log in self.logs.values():
            if log.trace_id:
                traces[log.trace_id].logs.append(log)
        for trace_id, trace in traces.items():
            trace.received_ns, trace.imported = self.received_ns[trace_id], trace_id in self.imported
        return traces


class _Traces(dict[str, Trace]):
    def __missing__(self, trace_id: str) -> Trace:
        return self.setdefault(trace_id, Trace(trace_id))


def merge(con: DuckDBPyConnection, deriver: Deriver, requests: Iterable[Request]) -> tuple[int, int]:
    """Returns how many spans and log records were new."""
    arrivals = _Arrivals(requests)
    known = extents.find(con, arrivals.received_ns)
    arrivals.drop_stored(con, known)
    traces = arrivals.traces()
    # Importing a trace settles it, even when all of its spans were already here.
    resent = [trace for trace in known if trace.trace_id in arrivals.imported and trace.trace_id not in traces]
    for trace_id, imported in extents.select(con, "trace_rows", "trace_id, imported", resent):
        if not imported:
            traces[trace_id] = Trace(trace_id, imported=True)
    replace(con, deriver, traces, [trace for trace in known if trace.trace_id in traces])
    if arrivals.logs:
        insert_rows(con, "logs", raw.log_rows(arrivals.logs.items()), columns=raw.LOG_COLUMNS)
    return len(arrivals.spans), len(arrivals.logs)


def replace(con: DuckDBPyConnection, deriver: Deriver, traces: dict[str, Trace], stored: Collection[Extent]) -> None:
    """Stores the spans in `traces`, which are all new, and derives each trace from those and its `stored` rows."""
    labels = _add_stored(con, traces, stored)
    for table in COLUMNS:
        extents.delete(con, table, stored)

    new: list[tuple[Span, str, str]] = []
    relabelled = []
    for trace in traces.values():
        rebuilt = deriver.add(trace)
        for span, kind, dialect in zip(trace.spans, rebuilt.kinds, rebuilt.dialects, strict=True):
            label = labels.get((span.trace_id, span.span_id))
            if label is None:
                new.append((span, kind, dialect))
            elif label[1:] != (kind, dialect or None):
                relabelled.append((label[0], kind, dialect or None))
    if relabelled:
        con.execute(
            "UPDATE spans SET kind = new.kind, dialect = new.dialect "
            "FROM (SELECT unnest(?) AS id, unnest(?) AS kind, unnest(?::VARCHAR[]) AS dialect) AS new "
            "WHERE spans.rowid = new.id",
            [list(column) for column in zip(*relabelled, strict=True)],
        )
    insert_rows(con, "spans", raw.span_rows(new), columns=raw.SPAN_COLUMNS)
    deriver.write(con)


def _add_stored(
    con: DuckDBPyConnection, traces: dict[str, Trace], stored: Collection[Extent]
) -> dict[tuple[str, str], tuple[int, str, str | None]]:
    """Completes `traces` with their stored records. Returns the row id, kind and dialect of each stored span."""
    states = extents.select(con, "trace_rows", "trace_id, imported, epoch_ns(received_at), log_count", stored)
    for trace_id, imported, received_ns, _ in states:
        trace = traces[trace_id]
        trace.imported |= imported
        trace.received_ns = max(trace.received_ns, received_ns)
    if any(log_count for *_, log_count in states):
        for log in raw.read_logs(extents.select(con, "logs", raw.LOG_FIELDS, stored)):
            traces[log.trace_id or ""].logs.append(log)
    rows = extents.select(con, "spans", f"{raw.SPAN_FIELDS}, rowid, kind, dialect", stored)
    for span in raw.read_spans(rows):
        traces[span.trace_id].spans.append(span)
    return {row[:2]: row[-3:] for row in rows}
