"""Joins what has just arrived with what is stored, and derives each changed trace again."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore_collector.rebuild.sequels import Leg
from spanscore_collector.records import Log, Span
from spanscore_collector.store.access import extents, raw
from spanscore_collector.store.access.extents import Extent
from spanscore_collector.store.ingest import derived, tool_loops
from spanscore_collector.store.ingest.bulk import Rows
from spanscore_collector.store.ingest.derived import Deriver, Trace
from spanscore_collector.store.ingest.postponed import LONG_BYTES
from spanscore_collector.store.tables import IN_JSON_LIST, Row, json_list, timestamp, transaction

COLUMNS = {"spans": raw.SPAN_COLUMNS, "logs": raw.LOG_COLUMNS, **derived.COLUMNS}
# Most batches continue a few traces of a few records each, and measuring those would slow ingest.
_REOPENED_UNMEASURED = 256
_RECORDS_UNMEASURED = 12

_POSTPONE = """
    UPDATE trace_rows SET span_count = span_count + $spans, log_count = log_count + $logs,
        first_ns = least(first_ns, $first_ns), last_ns = greatest(last_ns, $last_ns), imported = imported OR $imported,
        received_at = greatest(received_at, $received_at), name = coalesce($root_name, name),
        user_id = coalesce(user_id, $user), session_id = coalesce(session_id, $session),
        root_arrived = root_arrived IS TRUE OR root_span_id IS NOT NULL OR $root IS NOT NULL,
        root_span_id = CASE WHEN set_aside IS NULL THEN root_span_id ELSE coalesce(root_span_id, $root) END,
        rebuilds = coalesce(rebuilds, 0), behind = set_aside IS NULL
    WHERE trace_id = $trace_id
"""


class Request(NamedTuple):
    spans: list[Span]
    logs: list[Log]
    imported: bool
    received_ns: int


class Merge:
    """The records of some requests, each once. Of two spans with the same ids, the first stays.

    Most traces are new, and whole once their root has come. So each is made into rows right then, which needs no
    database and keeps few decoded spans in memory. One that turns out to have more, here or stored, is reopened.
    Of a long one the new records are only added: see postponed.py.
    """

    def __init__(self, deriver: Deriver, requests: Iterable[Request]) -> None:
        self._deriver = deriver
        self._rows = Rows(COLUMNS)
        self._closed: set[str] = set()
        self._open: defaultdict[str, dict[str, Span]] = defaultdict(dict)
        self._logs: defaultdict[str | None, dict[str, Log]] = defaultdict(dict)
        self._received_ns: dict[str, int] = {}
        self._imported: set[str] = set()
        self._legs: dict[str, Leg | None] = {}
        self.has_postponed = False
        for request in requests:
            self._add(request)
            self._close([span.trace_id for span in request.spans if not span.parent_span_id])
        if continued := self._closed.intersection(self._open):
            self._reopen(row for row in self._rows["spans"] if row[0] in continued)
            self._rows.discard(continued)
            self._closed -= continued
        self._close([trace_id for trace_id, spans in self._open.items() if not _may_be_long(spans.values())])
        self._new = self._rows.pack()  # here, so that the thread which stores it need not vie for the interpreter

    def write(self, con: DuckDBPyConnection) -> tuple[int, int]:
        """Commits, and returns how many spans and log records were new. Can be called once.

        A few late records may reopen many large traces. Those are then committed a page at a time, each trace whole.
        """
        known = self._join_loops(con, extents.find(con, self._received_ns))
        self._reopen(self._new.take_spans(con, raw.SPAN_FIELDS, [trace.trace_id for trace in known]))
        self._drop_stored(con, known)
        changed = self._changed(con, known)
        long, sizes = _measure(con, changed)
        *earlier, last = extents.by_size([trace for trace in changed if trace.trace_id not in long], sizes) or [[]]
        counts: Counter[str] = Counter()
        for page in earlier:
            with transaction(con):
                counts += self._write_reopened(con, page, [trace.trace_id for trace in page])
            con.execute("CHECKPOINT")  # which frees the page's memory
        with transaction(con):
            counts += self._write_long(con, long)
            unknown = self._received_ns.keys() - self._closed - {trace.trace_id for trace in changed}
            counts += self._write_reopened(con, last, list(self._logs), sorted(filter(self._open.get, unknown)))
            counts += self._new.move_into(con)
        return counts["spans"], counts["logs"]

    def _join_loops(self, con: DuckDBPyConnection, known: list[Extent]) -> list[Extent]:
        """Moves each lone call of a tool loop into the loop's first trace. Returns `known` with the stored of those."""
        fixed = {trace.trace_id for trace in known} | self._logs.keys()
        legs = [leg for leg in self._legs.values() if leg and leg.trace_id in self._closed]
        hosts = tool_loops.find_hosts(con, [leg for leg in legs if leg.trace_id not in fixed])
        if not hosts:
            return known
        stored = extents.find(con, set(hosts.values()) - self._received_ns.keys())
        taken = self._closed & {*hosts, *hosts.values()}
        self._reopen(self._new.take_spans(con, raw.SPAN_FIELDS, taken))
        self._closed -= taken
        for trace_id, host in hosts.items():
            for span in self._open.pop(trace_id).values():
                self._open[host].setdefault(span.span_id, tool_loops.moved(span, host))
            self._received_ns[host] = max(self._received_ns.pop(trace_id), self._received_ns.get(host, 0))
        return known + stored

    def _changed(self, con: DuckDBPyConnection, known: Collection[Extent]) -> list[Extent]:
        """Those with a new record. Importing a trace settles it, even when all of its spans were already here."""
        changed = {trace for trace in known if self._open.get(trace.trace_id) or self._logs.get(trace.trace_id)}
        imported = [trace for trace in known if trace.trace_id in self._imported and trace not in changed]
        unsettled = {row[0] for row in extents.select(con, "trace_rows", "trace_id, imported", imported) if not row[1]}
        changed.update(trace for trace in imported if trace.trace_id in unsettled)
        return sorted(changed, key=lambda trace: (trace.first_ns, trace.trace_id))

    def _write_reopened(
        self, con: DuckDBPyConnection, reopened: list[Extent], logs_of: Sequence[str | None], new: Sequence[str] = ()
    ) -> Counter[str]:
        traces = {trace_id: self._take(trace_id) for trace_id in [*(trace.trace_id for trace in reopened), *new]}
        rows = _derive_again(con, self._deriver, traces, reopened)
        rows["logs"] += raw.log_rows(log for trace_id in logs_of for log in self._logs.pop(trace_id, {}).items())
        return rows.pack().move_into(con)

    def _write_long(self, con: DuckDBPyConnection, trace_ids: Iterable[str]) -> Counter[str]:
        rows = Rows(COLUMNS)
        for trace in map(self._take, trace_ids):
            labelled, ids = self._deriver.glance(trace.spans)
            rows["spans"] += raw.span_rows(labelled)
            times = [*(span.start_ns for span in trace.spans), *map(raw.log_time_ns, trace.logs)]
            root = next((span for span in trace.spans if not span.parent_span_id), None)
            news = {
                "trace_id": trace.trace_id,
                "spans": len(trace.spans),
                "logs": len(trace.logs),
                "first_ns": min(times, default=None),
                "last_ns": max(times, default=None),
                "imported": trace.imported,
                "received_at": timestamp(trace.received_ns),
                "root": root and root.span_id,
                "root_name": root and root.name,
                "user": ids.get("user"),
                "session": ids.get("mapped_session") or ids.get("session"),
            }
            con.execute(_POSTPONE, news)
            self.has_postponed = True
        return rows.pack().move_into(con)

    def _add(self, request: Request) -> None:
        for span in request.spans:
            self._open[span.trace_id].setdefault(span.span_id, span)
        trace_ids = {span.trace_id for span in request.spans}
        if request.imported:
            self._imported |= trace_ids
        for log in request.logs:
            self._logs[log.trace_id][raw.log_digest(log)] = log
            if log.trace_id:
                self._open.setdefault(log.trace_id, {})
                trace_ids.add(log.trace_id)
        self._received_ns.update(dict.fromkeys(trace_ids, request.received_ns))

    def _take(self, trace_id: str) -> Trace:
        spans = list(self._open.pop(trace_id, {}).values())
        logs = list(self._logs[trace_id].values()) if trace_id in self._logs else []
        return Trace(trace_id, spans, logs, trace_id in self._imported, self._received_ns[trace_id])

    def _close(self, trace_ids: Iterable[str]) -> None:
        spans: list[tuple[Span, str, str]] = []
        for trace_id in trace_ids:
            if trace_id not in self._closed:
                self._closed.add(trace_id)
                spans += self._deriver.add(self._take(trace_id), self._rows, self._legs)
        self._rows["spans"] += raw.span_rows(spans)

    def _reopen(self, span_rows: Iterable[Row]) -> None:
        for span in raw.read_spans(span_rows):
            self._open[span.trace_id][span.span_id] = span

    def _drop_stored(self, con: DuckDBPyConnection, known: Collection[Extent]) -> None:
        for trace_id, span_id in extents.select(con, "spans", "trace_id, span_id", known):
            self._open[trace_id].pop(span_id, None)
        if times := {digest: raw.log_time_ns(log) for logs in self._logs.values() for digest, log in logs.items()}:
            resent = con.execute(
                f"SELECT trace_id, digest FROM logs WHERE time BETWEEN ? AND ? AND digest {IN_JSON_LIST}",
                [timestamp(min(times.values())), timestamp(max(times.values())), json_list(list(times))],
            )
            for trace_id, digest in resent.fetchall():
                self._logs[trace_id].pop(digest, None)


def _may_be_long(spans: Iterable[Span]) -> bool:
    """Whether a trace brings so much that reading it ahead would probably be in vain."""
    texts = (value for span in spans for value in span.attributes.values() if type(value) is str)
    return sum(map(len, texts)) > LONG_BYTES // 4


def _measure(con: DuckDBPyConnection, traces: Collection[Extent]) -> tuple[set[str], Counter[str]]:
    """Which of the stored traces are long, and the size of the others where that could matter."""
    states = extents.select(con, "trace_rows", "trace_id, rebuilds IS NOT NULL, span_count + log_count", traces)
    long = {trace_id for trace_id, is_long, _ in states if is_long}
    least = _RECORDS_UNMEASURED if len(traces) <= _REOPENED_UNMEASURED else 0
    unsure = {trace_id for trace_id, is_long, records in states if records > least and not is_long}
    sizes = extents.sizes(con, [trace for trace in traces if trace.trace_id in unsure])
    return long | {trace_id for trace_id, size in sizes.items() if size >= LONG_BYTES}, sizes


def replace(con: DuckDBPyConnection, deriver: Deriver, traces: dict[str, Trace], stored: Collection[Extent]) -> None:
    """Derives each trace again from its `stored` rows."""
    _derive_again(con, deriver, traces, stored).pack().move_into(con)


def _derive_again(
    con: DuckDBPyConnection, deriver: Deriver, traces: dict[str, Trace], stored: Collection[Extent]
) -> Rows:
    """The rows of the spans in `traces`, which are all new, and of what follows from those and the `stored` ones."""
    labels = _add_stored(con, traces, stored)
    for table in derived.COLUMNS:
        extents.delete(con, table, stored)

    rows = Rows(COLUMNS)
    labelled = [one for trace in traces.values() for one in deriver.add(trace, rows)]
    rows["spans"] += raw.span_rows(relabel(con, labels, labelled))
    return rows


def relabel(
    con: DuckDBPyConnection, labels: dict[tuple[str, str], Row], labelled: Iterable[tuple[Span, str, str]]
) -> list[tuple[Span, str, str]]:
    """Corrects the stored spans, whose `labels` are a row id, a kind and a dialect. Returns the others."""
    new, relabelled = [], []
    for span, kind, dialect in labelled:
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
    return new


def _add_stored(
    con: DuckDBPyConnection, traces: dict[str, Trace], stored: Collection[Extent]
) -> dict[tuple[str, str], Row]:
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
