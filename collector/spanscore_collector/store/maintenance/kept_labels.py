"""Keeps labels through `rederive`. A new price or field changes a case's digest, but not what a person judged."""

from hashlib import md5
from typing import NamedTuple

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore_collector.case import Case, digest
from spanscore_collector.store.access import extents
from spanscore_collector.store.access.extents import Extent
from spanscore_collector.store.read.cases import decode_case
from spanscore_collector.store.tables import IN_JSON_LIST, json_list, scalar


class _Digests(NamedTuple):
    whole: str
    judged: str


Labelled = dict[tuple[str, str], _Digests]
"""By the column that names the case, and its id."""


def labelled_cases(con: DuckDBPyConnection, traces: list[Extent]) -> Labelled:
    """Those of the traces, and of their conversations, that have a label."""
    if not scalar(con, "SELECT count(*) FROM label_rows"):
        return {}
    found: Labelled = {}
    for column in "trace_id", "session_id":
        ids = json_list([case_id for (case_id,) in extents.select(con, "trace_rows", column, traces) if case_id])
        labelled = con.execute(f"SELECT DISTINCT case_id FROM label_rows WHERE case_id {IN_JSON_LIST}", [ids])
        if not (wanted := [case_id for (case_id,) in labelled.fetchall()]):
            continue
        con.execute(
            f"SELECT {column}, string_agg(case_digest, '' ORDER BY start_time, trace_id), "
            f"list(case_json ORDER BY start_time, trace_id) FROM trace_rows "
            f"WHERE {column} {IN_JSON_LIST} AND case_digest IS NOT NULL GROUP BY 1",
            [json_list(wanted)],
        )
        for case_id, joined, turns in con.fetchall():
            whole = joined if column == "trace_id" else md5(joined.encode(), usedforsecurity=False).hexdigest()
            found[column, case_id] = _Digests(whole, digest(json.encode([_judged(decode_case(one)) for one in turns])))
    return found


def carry_labels(con: DuckDBPyConnection, before: Labelled, traces: list[Extent]) -> None:
    """A label that was stale already stays so."""
    for key, now in labelled_cases(con, traces).items() if before else ():
        if (then := before.get(key)) and then.judged == now.judged and then.whole != now.whole:
            update = "UPDATE label_rows SET case_digest = ? WHERE case_id = ? AND case_digest = ?"
            con.execute(update, [now.whole, key[1], then.whole])


def _judged(case: Case) -> tuple[object, ...]:
    calls = [(call.name, call.arguments, call.result) for call in case.tools_called or ()]
    return case.input, case.output, case.retrieval_context or [], calls
