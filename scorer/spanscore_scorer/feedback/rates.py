"""The share of thumbs-up, as a trend like that of a metric."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection

from spanscore_collector.store import Selection
from spanscore_collector.store.store import EVERYTHING
from spanscore_scorer.trends.rates import Trends, read_trends

FEEDBACK_METHOD = "user"


def feedback_trends(
    con: DuckDBPyConnection,
    selection: Selection = EVERYTHING,
    *,
    until: datetime | None = None,
    every: timedelta | None = None,
    by: str | None = None,
    metrics: Sequence[str] = (),
) -> Trends:
    """A series "feedback:NAME" for each name. A thumbs-up passes, a thumbs-down fails and the rest is left out."""
    return read_trends(
        con, selection, until=until, every=every, by=by, metrics=metrics, whole_cases=False, source="rated_feedback"
    )
