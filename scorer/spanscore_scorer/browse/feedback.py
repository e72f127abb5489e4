"""What users said of some traces."""

from types import SimpleNamespace

from duckdb import DuckDBPyConnection

from spanscore_scorer.browse.conditions import Condition, all_of, grouped, records

_HAS_SOME = """contains(metadata::VARCHAR, '"feedback"')"""


def has_feedback(con: DuckDBPyConnection, these: Condition | None = None) -> bool:
    """A quick look. The view `feedback` reads all of it whatever is asked, to learn each name's scale."""
    sql, params = these or all_of()
    return bool(con.execute(f"SELECT 1 FROM traces WHERE {sql} AND {_HAS_SOME} LIMIT 1", params).fetchall())


def feedback_on(con: DuckDBPyConnection, these: Condition) -> dict[str, list[SimpleNamespace]]:
    """By trace id."""
    query = f"SELECT trace_id, name, value->>'$' AS value, positive, comment FROM feedback WHERE {these.sql}"
    rows = records(con, f"{query} ORDER BY name", these.params) if has_feedback(con, these) else []
    return grouped(rows, "trace_id")
