"""The cases of causes, as they were last filed: see `spanscore_scorer.failures`."""

from collections.abc import Sequence
from datetime import timedelta
from types import SimpleNamespace

from duckdb import DuckDBPyConnection

from spanscore_collector.store.tables import IN_JSON_LIST, json_list, timestamp
from spanscore_scorer.browse.conditions import Condition, all_of, given, grouped, records
from spanscore_scorer.browse.filters import CaseFilters
from spanscore_scorer.browse.paging import Listing, read_page
from spanscore_scorer.failures.causes import told_apart
from spanscore_scorer.failures.records import Cause, Period
from spanscore_scorer.trends.sums import MONDAY_US

_COLUMNS = "failure_id, case_id, trace_id, start_time, turn, span_id, metric, question, reason, thumbs_down, comment"
_LATEST = 20
_MONDAY = timestamp(MONDAY_US * 1000)


def filed_causes(con: DuckDBPyConnection, filters: CaseFilters, every: timedelta) -> list[Cause]:
    """The largest first, without the figures that need the rest of the traffic."""
    sent, during = _of_sender(filters), given(("start_time >= ?", filters.start))
    where = all_of(sent, given(("start_time < ?", filters.end)))
    query = f"""
        SELECT * FROM (
            SELECT failure_id AS id, count(*) FILTER (shown) AS count,
                count(*) FILTER (shown AND thumbs_down) AS thumbs_down,
                min(start_time) AS first_seen, max(start_time) AS last_seen, any_value(conversation) AS conversations,
                any_value(COLUMNS(['stage', 'agent', 'tool'])),
                histogram((epoch_us(start_time) - {MONDAY_US}) // ?) FILTER (shown) AS over_time
            FROM (SELECT *, {during.sql} AS shown FROM failure_rows WHERE {where.sql})
            GROUP BY failure_id HAVING count > 0
        ) JOIN (SELECT failure_id AS id, title FROM cause_titles) USING (id)
        ORDER BY count DESC, id"""
    rows = records(con, query, [every // timedelta(microseconds=1), *during.params, *where.params])
    for row in rows:
        row.over_time = tuple(Period(_MONDAY + every * at, cases, None) for at, cases in sorted(row.over_time.items()))
    return told_apart([Cause(**vars(row)) for row in rows])


def find_cases_of(con: DuckDBPyConnection, failure_id: str, filters: CaseFilters) -> Listing[SimpleNamespace]:
    where = _chosen([failure_id], filters)
    query = f"SELECT {_COLUMNS} FROM failure_rows WHERE {where.sql}"
    return read_page(con, query, where.params, "start_time DESC, case_id", filters.page)


def examples_of(
    con: DuckDBPyConnection, failure_ids: Sequence[str], filters: CaseFilters, count: int
) -> dict[str, list[SimpleNamespace]]:
    """By cause, its latest cases that ask different questions."""
    where = _chosen(failure_ids, filters)
    query = f"""
        SELECT {_COLUMNS} FROM failure_rows WHERE mark IN (
            SELECT unnest(arg_max(mark, start_time, {_LATEST})) FROM failure_rows WHERE {where.sql} GROUP BY failure_id
        )
        QUALIFY row_number() OVER (PARTITION BY failure_id, question ORDER BY start_time DESC, case_id) = 1
        ORDER BY start_time DESC, case_id"""
    found = grouped(records(con, query, where.params), "failure_id")
    return {cause: found[cause][:count] for cause in failure_ids}


def cause_of(con: DuckDBPyConnection, case_id: str) -> SimpleNamespace | None:
    query = "SELECT failure_id AS id, title FROM failure_rows JOIN cause_titles USING (failure_id) WHERE case_id = ?"
    return next(iter(records(con, query, [case_id])), None)


def _chosen(failure_ids: Sequence[str], filters: CaseFilters) -> Condition:
    causes = Condition(f"failure_id {IN_JSON_LIST}", [json_list(failure_ids)])
    return all_of(causes, filters.during(), _of_sender(filters))


def _of_sender(filters: CaseFilters) -> Condition:
    sql, params = given(("service = ?", filters.service), ("version = ?", filters.version))
    return Condition(f"first_trace_id IN (SELECT trace_id FROM traces WHERE {sql})" if params else "true", params)
