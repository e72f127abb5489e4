"""One case by its id, on a connection that is open already."""

from duckdb import DuckDBPyConnection

from spanscore_collector.case import Case, conversation
from spanscore_collector.store.access import extents
from spanscore_collector.store.read.cases import decode_case
from spanscore_console.trace_view import NotFound, locate


def read_case(con: DuckDBPyConnection, case_id: str, *, is_conversation: bool) -> Case:
    if is_conversation:
        query = "SELECT case_json FROM trace_rows WHERE session_id = ? ORDER BY start_time, trace_id"
        rows = con.execute(query, [case_id]).fetchall()
    else:
        rows = extents.select(con, "trace_rows", "case_json", [locate(con, case_id)])
    if not (turns := [decode_case(encoded) for (encoded,) in rows if encoded]):
        raise NotFound(f"no case {case_id!r}; it may have been pruned")
    return conversation(case_id, turns) if is_conversation else turns[0]
