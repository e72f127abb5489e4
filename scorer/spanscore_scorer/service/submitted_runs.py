"""The store's note that a run was submitted, by which one that was cut short is told from one that never was."""

from datetime import datetime
from typing import NamedTuple

from spanscore_collector.store import Store
from spanscore_collector.store.tables import scalar

_KNOWN = "SELECT count(*) FROM (SELECT run_id FROM runs UNION ALL SELECT run_id FROM submitted_runs) WHERE run_id = ?"


class Submitted(NamedTuple):
    planned: int | None
    """None if the run did not come through the API."""
    error: str | None
    is_stored: bool


def note_submission(store: Store, run_id: str, collection: str, at: datetime, planned: int) -> bool:
    """False, and nothing is noted, if the id is taken."""
    with store.write(drain=False) as con:
        if scalar(con, _KNOWN, [run_id]):
            return False
        con.execute("INSERT INTO submitted_runs VALUES (?, ?, ?, ?, NULL)", [run_id, collection, at, planned])
    return True


def note_failure(store: Store, run_id: str, error: str) -> None:
    with store.write(drain=False) as con:
        con.execute("UPDATE submitted_runs SET error = ? WHERE run_id = ?", [error, run_id])


def read_submission(store: Store, run_id: str) -> Submitted:
    with store.read(drain=False) as con:
        noted = con.execute("SELECT planned, error FROM submitted_runs WHERE run_id = ?", [run_id]).fetchone()
        is_stored = bool(scalar(con, "SELECT count(*) FROM runs WHERE run_id = ?", [run_id]))
    planned, error = noted or (None, None)
    return Submitted(planned, error, is_stored)
