"""Puts records into a store, and looks at what it holds."""

import subprocess
import sys
from contextlib import contextmanager

from spanscore.inbox import write_request
from spanscore_collector.records import Log
from support.otlp import START_NS, as_protobuf, chat_span, span


def send(store, records, *, imported=False):
    signal = "logs" if isinstance(records[0], Log) else "traces"
    return write_request(store.inbox, as_protobuf(records), signal=signal, imported=imported)


def rows(store, query, *params):
    with store.read() as con:
        return con.execute(query, params).fetchall()


def contents(store, tables=("spans", "logs", "traces", "llm_calls", "tool_calls", "retrievals")):
    """Every row, but for the time of arrival."""
    query = "SELECT COLUMNS(lambda name: name <> 'received_at') FROM {} ORDER BY ALL"
    with store.read() as con:
        return {table: con.execute(query.format(table)).fetchall() for table in tables}


def agent_trace(trace=1, *, question="Where is my order?", session=None, user=None, start_ns=START_NS, failing=False):
    """A root, a retrieval, a tool call and a model call, in that order."""
    owner = {"gen_ai.conversation.id": session, "user.id": user}
    root = {"gen_ai.operation.name": "invoke_agent"} | {key: value for key, value in owner.items() if value}
    retrieval = {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.query.text": question,
        "gen_ai.retrieval.documents": "[]" if failing else '[{"id": "d1", "content": "Orders ship in a day."}]',
    }
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "lookup_order",
        "gen_ai.tool.call.arguments": '{"order": 7}',
        "gen_ai.tool.call.result": '{"status": "packed"}',
    }
    status = {"status_code": 2, "status_message": "timed out"} if failing else {}

    def child(number):
        return {"trace": trace, "id": number, "parent": 1, "start_ns": start_ns + number * 20 * 10**6}

    return [
        span("invoke_agent support", root, trace=trace, start_ns=start_ns, ms=100, **status),
        span("retrieval", retrieval, **child(2)),
        span("execute_tool lookup_order", tool, **child(3), **status),
        chat_span(question, **child(4)),
    ]


@contextmanager
def outside_client(path, statement="SELECT 1"):
    """Another process with the file open. It is killed at the end, so what it wrote is only in DuckDB's log."""
    script = "import duckdb, sys; con = duckdb.connect(sys.argv[1]); con.execute(sys.argv[2]); print(); input()"
    command = [sys.executable, "-u", "-c", script, path, statement]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()
