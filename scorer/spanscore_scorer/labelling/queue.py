"""The labelling queue: the scored cases of a metric, in the order of a hash of their ids.

The order has nothing to do with a case or its score, so the head of the queue is a simple random sample of the cases,
and of any part of them, however much traffic has come since labelling began. Drawing writes nothing: a case leaves the
queue when it is labelled or skipped, and asking again cannot bring an easier one.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore_collector.store import Selection

# The prefix keeps the order apart from every other sample that is drawn by id. DuckDB's own hash may change.
PLACE = "md5_number_lower('label ' || case_id)"
_RATED = """
    run_id IS NULL AND status <> 'not_applicable' AND sample_rate IS NOT NULL
    AND case_id NOT IN (SELECT trace_id FROM run_traces WHERE trace_id IS NOT NULL)
"""


@dataclass(frozen=True, kw_only=True)
class Pool:
    """The scores of stored traffic that count in a metric's pass rate. What is None is not asked about."""

    metric: str
    method: str | None = None
    conversations: bool | None = None
    metric_key: str | None = None
    selection: Selection = field(default_factory=Selection)

    def sql(self) -> tuple[str, list[object]]:
        """A condition on `scores`, and its parameters."""
        asked = {
            "metric": self.metric,
            "method": self.method,
            "(trace_id IS NULL)": self.conversations,
            "metric_key": self.metric_key,
        }
        given: dict[str, object] = {f"{column} = ?": value for column, value in asked.items() if value is not None}
        if self.conversations is False and self.selection.since is not None:  # lets DuckDB skip older scores
            [given["start_time >= ?"]] = Selection(since=self.selection.since).sql()[1]
        selected, params = scores_in(self.selection)
        return " AND ".join([*given, _RATED, selected]), [*given.values(), *params]


class Draw(NamedTuple):
    """Says nothing of the metric's verdict."""

    case_id: str
    metric: str
    method: str
    conversation: bool
    case_digest: str


def scores_in(selection: Selection) -> tuple[str, list[object]]:
    """A condition on `scores` for the fresh ones of the selected traces, and of the sessions that have one."""
    fresh = "run_id IS NULL AND NOT stale"
    if selection == Selection():
        return fresh, []
    condition, params = selection.sql()
    return f"{fresh} AND case_id IN (SELECT unnest([trace_id, session_id]) FROM traces WHERE {condition})", params


def pools(con: DuckDBPyConnection) -> dict[Pool, int]:
    """Each metric and method that has scores to label, with how many. Judges come first, as they need it most."""
    rows = con.execute(
        f"SELECT method, metric, count(*) FROM score_rows WHERE {_RATED} "
        "GROUP BY method, metric ORDER BY method <> 'judge', metric"
    ).fetchall()
    return {Pool(metric=metric, method=method): count for method, metric, count in rows}


def next_cases(con: DuckDBPyConnection, pool: Pool, count: int = 1, *, skipped: bool = False) -> list[Draw]:
    """The first cases in the queue that nobody has answered there, or that have changed since.

    With `skipped`, the cases that were only skipped come again.
    """
    condition, params = pool.sql()
    answered = "AND passed IS NOT NULL" if skipped else ""
    query = f"""
        SELECT case_id, metric, method, trace_id IS NULL, case_digest FROM scores
        ANTI JOIN (
            SELECT case_id, case_digest FROM label_rows WHERE metric = ? AND chosen <> 'picked' {answered}
        ) USING (case_id, case_digest)
        WHERE {condition} ORDER BY {PLACE}, method LIMIT ?
    """
    rows = con.execute(query, [pool.metric, *params, 2 * count]).fetchall()  # a case may have a score by each method
    return list({row[0]: Draw(*row) for row in rows}.values())[:count]
