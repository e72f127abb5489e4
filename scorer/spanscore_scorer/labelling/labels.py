"""Keeps people's verdicts in the store, and reads them back."""

import getpass
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from duckdb import DuckDBPyConnection
from msgspec import Struct, structs

from spanscore.errors import SpanscoreError
from spanscore_collector.store import tables
from spanscore_collector.store.access import extents
from spanscore_collector.store.tables import IN_JSON_LIST, json_list

MAX_NAME_CHARACTERS = 200
MAX_NOTE_CHARACTERS = 10_000

Chosen = Literal["queue", "random", "picked"]

# People's joint verdict on each case and metric is that of their majority: NULL after a tie, a skip or a change.
VERDICTS = """
    SELECT
        case_id,
        metric,
        nullif(sign(sum(2 * passed::INT - 1) FILTER (NOT stale)), 0) > 0 AS person,
        bool_or(chosen = 'queue') AS queued,
        bool_or(chosen = 'random') AS declared,
        bool_and(stale) AS changed,
        min(labelled_at) FILTER (NOT stale AND passed IS NOT NULL) AS labelled_at
    FROM labels GROUP BY case_id, metric
"""
_TRACE_ID = re.compile("[0-9a-fA-F]{32}")
_SESSIONS = (
    f"SELECT session_id, NULL, session_id, case_digest FROM sessions WHERE turns > 0 AND session_id {IN_JSON_LIST}"
)


class Label(Struct, frozen=True, kw_only=True):
    case_id: str
    """A trace id, or a session id for a whole conversation."""
    metric: str
    passed: bool | None
    """None records that the labeller skipped the case."""
    labeller: str
    note: str | None = None
    """None keeps the note of the label that this one replaces, and "" erases it."""
    chosen: Chosen = "picked"
    """It is "queue" if `next_cases` gave the case, and "random" if it is from someone's own random sample of the scored
    cases. Only these correct a rate."""
    case_digest: str | None = None
    """Of the case as the labeller saw it. By default, of the case as it is when the label is saved."""

    def __post_init__(self) -> None:
        check_name("metric", self.metric)
        check_name("labeller", self.labeller)
        if len(self.note or "") > MAX_NOTE_CHARACTERS:
            raise SpanscoreError(f"a label's note has at most {MAX_NOTE_CHARACTERS:,} characters")


class StoredLabel(Label, frozen=True, kw_only=True):
    labelled_at: datetime
    stale: bool
    """The case has changed since."""


class UnknownCase(SpanscoreError):
    def __init__(self, case_id: str) -> None:
        super().__init__(f"the store has no trace or session {case_id!r} with LLM work; `spanscore cases` lists them")
        self.case_id = case_id


class _StoredCase(NamedTuple):
    case_id: str
    trace_id: str | None
    session_id: str | None
    digest: str


def check_name(field: str, name: str) -> None:
    if not name.strip() or len(name) > MAX_NAME_CHARACTERS:
        raise SpanscoreError(f"a label's {field} is a name of 1 to {MAX_NAME_CHARACTERS} characters")


def default_labeller() -> str:
    """The name of the account that runs this process."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user often has no name
        return "unknown"


def save_labels(con: DuckDBPyConnection, labels: Sequence[Label]) -> None:
    """Each replaces the same labeller's earlier verdict. Raises UnknownCase before anything is saved."""
    cases = _find_cases(con, [label.case_id for label in labels])
    now = datetime.now(UTC)
    rows = {}
    for label in labels:
        case = cases.get(label.case_id) or cases.get(label.case_id.lower())
        if case is None:
            raise UnknownCase(label.case_id)
        metric, labeller = _storable(label.metric), _storable(label.labeller)
        seen = label.case_digest or case.digest
        verdict = (label.passed, labeller, label.note and _storable(label.note), label.chosen, now)
        rows[case.case_id, metric, labeller] = (case.case_id, metric, *verdict, case.trace_id, case.session_id, seen)
    con.execute("CREATE OR REPLACE TEMP TABLE new_labels AS FROM label_rows LIMIT 0")
    tables.insert_rows(con, "new_labels", rows.values())
    # A verdict that is only repeated keeps its time, so a file that has grown brings only its new rows as new.
    # A second thought leaves a case in its random sample, and a skip takes back no verdict that still holds.
    con.execute("""
        MERGE INTO label_rows old USING new_labels new USING (case_id, metric, labeller)
        WHEN MATCHED AND new.passed IS NULL AND old.case_digest = new.case_digest THEN UPDATE SET
            chosen = if(old.chosen = 'picked', new.chosen, old.chosen)
        WHEN MATCHED THEN UPDATE SET
            passed = new.passed, note = coalesce(new.note, old.note), case_digest = new.case_digest,
            labelled_at = if(
                old.passed = new.passed AND old.case_digest = new.case_digest, old.labelled_at, new.labelled_at
            ),
            chosen = if(new.chosen = 'picked', old.chosen, new.chosen)
        WHEN NOT MATCHED THEN INSERT
    """)
    con.execute("UPDATE label_rows SET note = NULL WHERE note = ''")


def remove_label(con: DuckDBPyConnection, case_id: str, metric: str, labeller: str) -> None:
    """If nobody else has answered the case, it is in the queue again."""
    con.execute("DELETE FROM label_rows WHERE case_id = ? AND metric = ? AND labeller = ?", [case_id, metric, labeller])


def rename_labeller(con: DuckDBPyConnection, old: str, new: str) -> None:
    """Where both names have labelled a case, the later label stays."""
    check_name("labeller", new)
    superseded = """
        SELECT rowid FROM label_rows WHERE labeller IN (?, ?)
        QUALIFY row_number() OVER (PARTITION BY case_id, metric ORDER BY labelled_at DESC) > 1"""
    con.execute(f"DELETE FROM label_rows WHERE rowid IN ({superseded})", [old, new])
    con.execute("UPDATE label_rows SET labeller = ? WHERE labeller = ?", [new, old])


def labels_of(con: DuckDBPyConnection, case_ids: Sequence[str]) -> list[StoredLabel]:
    """Oldest first, skipped and stale ones too."""
    names = [field.name for field in structs.fields(StoredLabel)]
    query = f"SELECT {', '.join(names)} FROM labels WHERE case_id {IN_JSON_LIST} ORDER BY labelled_at"
    rows = con.execute(query, [json_list(case_ids)]).fetchall()
    return [StoredLabel(**dict(zip(names, row, strict=True))) for row in rows]


def _find_cases(con: DuckDBPyConnection, case_ids: Sequence[str]) -> dict[str, _StoredCase]:
    """By id. A trace id may be in either case, and goes before a session of the same id."""
    trace_ids = {case_id.lower() for case_id in case_ids if _TRACE_ID.fullmatch(case_id)}
    rows = extents.select(
        con, "trace_rows", "trace_id, trace_id, session_id, case_digest", extents.find(con, trace_ids)
    )
    found = {row[0]: _StoredCase(*row) for row in rows if row[-1] is not None}
    if others := [_storable(case_id) for case_id in case_ids if case_id.lower() not in found]:
        found |= {row[0]: _StoredCase(*row) for row in con.execute(_SESSIONS, [json_list(others)]).fetchall()}
    return found


def _storable(text: str) -> str:
    """A terminal in another encoding gives halves of surrogate pairs, which DuckDB refuses."""
    return text.encode(errors="replace").decode()
