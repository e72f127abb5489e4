"""The labelling queue: the scored cases of a metric, in the order of a hash of their ids.

The order has nothing to do with a case or its score, so the head of the queue is a simple random sample of the cases,
and of any part of them, however much traffic has come since labelling began. Drawing writes nothing: a case leaves the
queue when it is labelled or skipped, and asking again cannot bring an easier one.
"""

from dataclasses import dataclass
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore_collector.store import Selection
from spanscore_collector.store.store import EVERYTHING

# The prefix keeps the order apart from every other sample that is drawn by id. DuckDB's own hash may change.
PLACE = "md5_number('label ' || case_id)"


@dataclass(frozen=True, kw_only=True)
class Pool:
    """The scores of stored traffic that count in a metric's pass rate."""

    metric: str
    method: str
    conversations: bool | None = None
    """None for both single traces and conversations."""
    selection: Selection = EVERYTHING

    def rows(self) -> tuple[str, list[object]]:
        """The FROM and WHERE clauses that give them, as rows of `rated_scores`, and their parameters."""
        selected, params = self.selection.sql()
        kind = "" if self.conversations is None else f"AND conversation = {self.conversations}"
        return (
            f"FROM rated_scores AS traces WHERE metric = ? AND method = ? AND standing IN (1, 4) {kind} AND {selected}",
            [self.metric, self.method, *params],
        )


class Draw(NamedTuple):
    """Says nothing of the metric's verdict."""

    case_id: str
    metric: str
    method: str
    conversation: bool
    case_digest: str


def pools(con: DuckDBPyConnection) -> dict[Pool, int]:
    """Each metric and method that has scores to label, with how many. Judges come first, as they need it most."""
    rows = con.execute("""
        SELECT method, metric, count(*) FROM score_rows ANTI JOIN run_traces ON run_traces.trace_id = case_id
        WHERE score_rows.run_id IS NULL AND sample_rate IS NOT NULL AND status = 'scored'
        GROUP BY method, metric ORDER BY method <> 'judge', metric
    """).fetchall()
    return {Pool(metric=metric, method=method): count for method, metric, count in rows}


def next_cases(con: DuckDBPyConnection, pool: Pool, count: int = 1, *, skipped: bool = False) -> list[Draw]:
    """The first cases in the queue that nobody has answered there, or that have changed since.

    With `skipped`, the cases that were only skipped come again.
    """
    rows, params = pool.rows()
    answered = "AND passed IS NOT NULL" if skipped else ""
    query = f"""
        SELECT case_id, metric, method, conversation, scored_digest {rows} AND NOT crashed
            AND scored_digest NOT IN (
                SELECT case_digest FROM label_rows WHERE metric = ? AND chosen <> 'picked' {answered}
            )
        ORDER BY {PLACE} LIMIT ?
    """
    return [Draw(*row) for row in con.execute(query, [*params, pool.metric, count]).fetchall()]
