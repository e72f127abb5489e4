"""Production traffic over a stretch of time: who sent it, how much, how fast and at what cost."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore.errors import SpanscoreError
from spanscore_collector.store.tables import scalar
from spanscore_scorer.browse.conditions import OF_PRODUCTION, all_of, given, records
from spanscore_scorer.browse.filters import CaseFilters

LATEST = timedelta(days=7)
MANY_TRACES = 10_000
CLOCK_SKEW = timedelta(hours=1)


class Stretch(NamedTuple):
    start: datetime
    end: datetime
    services: list[str]
    versions: list[str]
    """What it could be narrowed to; the newest version first."""
    is_large: bool


def is_large(con: DuckDBPyConnection) -> bool:
    """Whether a page should leave for later what reads the whole store."""
    return bool(scalar(con, "SELECT count(*) FROM trace_rows") > MANY_TRACES)


def find_stretch(con: DuckDBPyConnection, asked: CaseFilters) -> Stretch | None:
    """With no time asked for, the last days that have traffic. None if there has never been any."""
    if not con.execute(f"SELECT 1 FROM traces WHERE {OF_PRODUCTION} LIMIT 1").fetchall():
        return None
    end = asked.end or (datetime.now(UTC) if asked.start else _last_start(con, asked) + timedelta(microseconds=1))
    earliest = asked.start or (None if asked.since == "all" else end - LATEST)
    during = given(("start_time >= ?", earliest), ("start_time < ?", asked.end))
    query = f"""
        SELECT service, version, min(start_time) AS first FROM traces WHERE {OF_PRODUCTION} AND {during.sql}
        GROUP BY ALL ORDER BY first DESC"""
    senders = records(con, query, during.params)
    of_service = [one for one in senders if asked.service in (None, one.service)]
    firsts = [one.first for one in of_service if asked.version in (None, one.version) and one.first < end]
    start = asked.start or min(firsts, default=end - LATEST)
    if start >= end:
        raise SpanscoreError("the time window must start before it ends")
    services = sorted({one.service for one in senders if one.service})
    versions = list(dict.fromkeys(one.version for one in of_service if one.version))
    return Stretch(start, end, services, versions, is_large(con))


def traffic_by_period(
    con: DuckDBPyConnection, filters: CaseFilters, start: datetime, width: timedelta
) -> tuple[SimpleNamespace, dict[int, SimpleNamespace]]:
    """The total, and each period that has traffic by its number from 0."""
    where = all_of(filters.during(), filters.on_traces())
    query = f"""
        SELECT (epoch_us(start_time) - epoch_us(?)) // ? AS bucket,
            count(*) AS traces, count(*) FILTER (is_case) AS cases, count(*) FILTER (error) AS errors,
            quantile_cont(duration_ms, [0.5, 0.95]) AS latency, sum(cost) AS cost,
            count(*) FILTER (cost IS NULL AND llm_calls > 0) AS unpriced,
            count(*) FILTER (sample_probability < 1) AS sampled
        FROM traces WHERE {where.sql} GROUP BY ROLLUP (bucket)"""
    rows = records(con, query, [start, width // timedelta(microseconds=1), *where.params])
    for row in rows:
        row.median, row.slow = row.latency or (None, None)
    periods = {row.bucket: row for row in rows}
    return periods.pop(None), periods


def _last_start(con: DuckDBPyConnection, asked: CaseFilters) -> datetime:
    """Of the sender asked for, if it has sent anything. A clock set to the future must not hide the rest."""
    of_sender = given(("service = ?", asked.service), ("version = ?", asked.version))
    believable = given(("start_time <= ?", None if asked.since == "all" else datetime.now(UTC) + CLOCK_SKEW))
    query = f"SELECT max(start_time) FROM traces WHERE {OF_PRODUCTION} AND "
    preferred = [all_of(of_sender, believable), of_sender, believable, all_of()]
    last: datetime = next(filter(None, (scalar(con, query + where.sql, where.params) for where in preferred)))
    return last
