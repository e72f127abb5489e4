"""The cases of one cause: all of them, or a varied few."""

from datetime import datetime

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Selection
from spanscore_collector.store.store import EVERYTHING
from spanscore_collector.store.tables import Row
from spanscore_scorer.datasets.stored import Database, open_store
from spanscore_scorer.failures.causes import current_id
from spanscore_scorer.failures.filing import SYMPTOM, file_failures
from spanscore_scorer.failures.grouping import varied
from spanscore_scorer.failures.records import FailedCase
from spanscore_scorer.failures.symptoms import Symptom

_CANDIDATES = 500
_FIELDS = """
    case_id, trace_id, session_id, start_time, turn, metric, reason, span_id, nullif(question, ''), thumbs_down, comment
"""


def cases_of(
    db: Database,
    failure_id: str,
    selection: Selection = EVERYTHING,
    *,
    until: datetime | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[FailedCase]:
    """The newest first."""
    order = f"start_time DESC, case_id LIMIT {'ALL' if limit is None else int(limit)} OFFSET {int(offset)}"
    return [FailedCase(*row) for row in _select(db, failure_id, selection, until, _FIELDS, order)]


def varied_cases(
    db: Database, failure_id: str, count: int = 5, selection: Selection = EVERYTHING, *, until: datetime | None = None
) -> list[FailedCase]:
    """The most typical first, and then each time the one whose question and fault are least like those before."""
    if count < 1:
        raise SpanscoreError(f"the number of cases must be 1 or more, got {count}")
    # One of each question comes first, so that a common one cannot crowd out the rest.
    order = f"row_number() OVER (PARTITION BY question ORDER BY mark), mark LIMIT {max(int(count), _CANDIDATES)}"
    rows = _select(db, failure_id, selection, until, f"{_FIELDS}, {SYMPTOM}", order)
    width = len(FailedCase.__struct_fields__)
    places = varied([Symptom(*row[width:]) for row in rows], count) if 0 < count < _CANDIDATES and rows else None
    return [FailedCase(*rows[place][:width]) for place in places or range(len(rows))]


def _select(
    db: Database, failure_id: str, selection: Selection, until: datetime | None, columns: str, order: str
) -> list[Row]:
    store = open_store(db)
    condition, params = selection.sql()
    file_failures(store)
    with store.read(drain=False) as con:
        return con.execute(
            f"SELECT {columns} FROM failure_rows WHERE failure_id = ? AND coalesce(start_time < ?, true) "
            f"AND first_trace_id IN (SELECT trace_id FROM traces WHERE {condition}) ORDER BY {order}",
            [current_id(con, failure_id), until, *params],
        ).fetchall()
