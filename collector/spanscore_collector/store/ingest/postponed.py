"""When a long trace is rebuilt. Doing that for each batch would take the square of its length, and hold up the rest.

It waits for its root. If more comes after that, each rebuild waits for twice as long a silence as the one before.
"""

from contextlib import suppress
from pathlib import Path

from duckdb import DuckDBPyConnection

LONG_BYTES = 4 * 2**20
"""A trace is long once this much of it is stored."""

_DUE = """
    SELECT trace_id, epoch(received_at) - epoch(now()) + CASE
        WHEN imported OR root_arrived AND rebuilds = 0 THEN -1e9
        WHEN root_arrived THEN least(600, 2 ** least(rebuilds, 10))
        ELSE 600
    END AS wait
    FROM trace_rows WHERE behind ORDER BY wait, span_count
"""


def waits(con: DuckDBPyConnection) -> list[tuple[str, float]]:
    """Each trace whose case is behind its spans, with the seconds until it is due. The soonest comes first."""
    return con.execute(_DUE).fetchall()


def due(con: DuckDBPyConnection) -> list[str]:
    return [trace_id for trace_id, seconds in waits(con) if seconds <= 0]


def hurry(con: DuckDBPyConnection) -> None:
    """Makes every finished trace due, for someone who needs its case now."""
    con.execute("UPDATE trace_rows SET rebuilds = 0 WHERE behind AND root_arrived AND rebuilds > 0")


def make_due(con: DuckDBPyConnection, trace_id: str) -> None:
    """For a trace that is to be read again although nothing has arrived."""
    con.execute(
        "UPDATE trace_rows SET behind = true, set_aside = NULL, rebuilds = 0, "
        "root_arrived = root_arrived IS TRUE OR root_span_id IS NOT NULL WHERE trace_id = ?",
        [trace_id],
    )


def ring(inbox: Path) -> None:
    with suppress(OSError):
        inbox.mkdir(mode=0o700, exist_ok=True)
        bell(inbox).touch(mode=0o600)


def bell(inbox: Path) -> Path:
    """Touched when a long trace grows, so that the server need not keep opening the database to find out."""
    return inbox / "long-traces"
