"""The causes of the failures in live traffic."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection
from msgspec import structs

from spanscore.errors import NotFound, SpanscoreError
from spanscore_collector.store import Selection
from spanscore_collector.store.store import EVERYTHING
from spanscore_collector.store.tables import insert_rows, utf8
from spanscore_scorer.datasets.stored import Database, open_store
from spanscore_scorer.failures.figures import read_causes
from spanscore_scorer.failures.filing import file_failures
from spanscore_scorer.failures.records import COLUMNS, Cause, Causes


def find_causes(
    db: Database = None,
    selection: Selection = EVERYTHING,
    *,
    until: datetime | None = None,
    every: timedelta | None = None,
) -> Causes:
    """Groups what failed a metric, crashed or got a thumbs-down. With `every`, each cause has its `over_time`.

    Failures that are new to the store are filed first, so the caller must not hold a connection.
    """
    if every is not None and every < timedelta(seconds=1):
        raise SpanscoreError("a trend's period is a second or longer")
    store = open_store(db)
    file_failures(store)
    with store.read(drain=False) as con:
        causes = told_apart(list(read_causes(con, selection, until, every)))
        if selection != EVERYTHING or until:
            return causes
        rows = causes.table().rows
        kept = con.execute("FROM failures ORDER BY count DESC, id").fetchall()
    if list(map(_rounded, kept)) != list(map(_rounded, rows)):
        with store.write(drain=False) as con:
            con.execute("DELETE FROM failures")
            insert_rows(con, "failures", rows, columns=COLUMNS)
    return causes


def find_cause(
    db: Database,
    failure_id: str,
    selection: Selection = EVERYTHING,
    *,
    until: datetime | None = None,
    every: timedelta | None = None,
) -> Cause:
    """The id of a cause that was joined to another gives that one."""
    store = open_store(db)
    causes = find_causes(store, selection, until=until, every=every)
    with store.read(drain=False) as con:
        current = current_id(con, failure_id)
    if found := [cause for cause in causes if cause.id == current]:
        return found[0]
    raise NotFound(f"the cause {failure_id!r} has no case in the chosen traffic")


def refresh_for(db: Database, sql: str) -> None:
    """Brings the tables `failures` and `failure_cases` up to date, if a query seems to read them."""
    if re.search(r"(\bfrom|\bjoin|,)\s*\"?failure(s|_cases)\b", sql, re.IGNORECASE):
        find_causes(db)


def current_id(con: DuckDBPyConnection, failure_id: str) -> str:
    query = """
        SELECT failure_id FROM cause_titles
        WHERE failure_id IN ($id, (SELECT any_value(merged_into) FROM merged_causes WHERE failure_id = $id))
        ORDER BY failure_id <> $id
    """
    if found := con.execute(query, {"id": utf8(failure_id).strip().lower()}).fetchall():
        return str(found[0][0])
    raise NotFound(f"no cause has the id {failure_id!r}; `spanscore failures` lists them")


def told_apart(causes: list[Cause]) -> Causes:
    """Causes that differ only in their agent, or in being of conversations, say so."""
    times = Counter(cause.title for cause in causes)

    def named(cause: Cause) -> Cause:
        marks = filter(None, [cause.agent and f"agent {cause.agent}", cause.conversations and "conversations"])
        mark = ", ".join(map(str, marks))
        return structs.replace(cause, title=f"{cause.title} ({mark})") if mark and times[cause.title] > 1 else cause

    return Causes(map(named, causes))


def _rounded(row: Sequence[object]) -> list[object]:
    """Sums differ in their last digits from one query to the next."""
    return [round(cell, 9) if isinstance(cell, float) else cell for cell in row]
