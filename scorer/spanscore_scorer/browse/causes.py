"""The cases of causes, as they were last filed: see `spanscore_scorer.failures`."""

from collections.abc import Sequence
from types import SimpleNamespace

from duckdb import DuckDBPyConnection

from spanscore_collector.store.tables import IN_JSON_LIST, json_list
from spanscore_scorer.browse.conditions import Condition, all_of, given, grouped, records
from spanscore_scorer.browse.filters import CaseFilters
from spanscore_scorer.browse.paging import Listing, read_page

_COLUMNS = "failure_id, case_id, trace_id, start_time, turn, span_id, metric, question, reason, thumbs_down, comment"
_LATEST = 20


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
    sender = given(("service = ?", filters.service), ("version = ?", filters.version))
    sent = f"first_trace_id IN (SELECT trace_id FROM traces WHERE {sender.sql})" if sender.params else "true"
    causes = Condition(f"failure_id {IN_JSON_LIST}", [json_list(failure_ids)])
    return all_of(causes, filters.during(), Condition(sent, sender.params))
