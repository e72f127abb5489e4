"""`spanscore cases`."""

from collections.abc import Callable
from itertools import chain
from operator import attrgetter
from pathlib import Path

import click

from spanscore_collector.case import Case, ToolCall
from spanscore_collector.store import Selection, Store, timestamp
from spanscore_console.escaping import one_line
from spanscore_console.options.common import db_option, format_option, since_option, where_option
from spanscore_console.rows import write_rows

Fields = dict[str, Callable[[Case], object]]

PREVIEW_CHARS = 60


def _tool(call: ToolCall) -> dict[str, object]:
    fields = ("name", "arguments", "result", "error", "error_message", "span_id")
    return {field: getattr(call, field) for field in fields}


def _messages(case: Case) -> list[dict[str, str]]:
    said = [(("user", turn.input), ("assistant", turn.output)) for turn in case.turns]
    return [{"role": role, "content": text} for role, text in chain(*said) if text is not None]


FIELDS: Fields = {
    **{name: attrgetter(name) for name in ("id", "trace_id", "input", "output", "retrieval_context")},
    "tools_called": lambda case: None if case.tools_called is None else [_tool(call) for call in case.tools_called],
    "llm_calls": lambda case: len(case.model_calls),
    **{name: attrgetter(name) for name in ("input_tokens", "output_tokens", "cost", "duration_ms", "session_id")},
    "start_time": lambda case: None if case.start_ns is None else timestamp(case.start_ns),
    **{name: attrgetter(name) for name in ("finished", "error", "metadata")},
}
TABLE_FIELDS: Fields = {
    "id": lambda case: case.id if case.finished else f"{case.id} (unfinished)",
    "input": lambda case: one_line(case.input or "", PREVIEW_CHARS),
    "output": lambda case: one_line(case.output or "", PREVIEW_CHARS),
    "tools": lambda case: one_line(", ".join(call.name for call in case.tools_called or ()), PREVIEW_CHARS),
    "chunks": lambda case: len(case.chunks),
    "llm_calls": FIELDS["llm_calls"],
}


@click.command("cases")
@click.option("--conversations", is_flag=True, help="One row for each session, with its turns in order.")
@where_option
@since_option
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the first N.")
@format_option
@db_option
def command(
    conversations: bool, where: str | None, since: str | None, limit: int | None, row_format: str, db: Path | None
) -> None:
    """List the test cases rebuilt from the traces, oldest first. In jsonl, null means "not recorded"."""
    store, selection = Store(db), Selection(where, since)
    fields = TABLE_FIELDS if row_format == "table" else FIELDS
    if conversations:
        fields = {**fields, "turn_count": lambda case: len(case.turns)}
        fields |= {} if row_format == "table" else {"messages": _messages}
    stored = chain.from_iterable((store.conversations if conversations else store.cases)(selection, limit=limit))
    rows = ([value(case) for value in fields.values()] for case, _ in stored)
    write_rows(list(fields), rows, row_format)
