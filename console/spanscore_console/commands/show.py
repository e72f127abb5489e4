"""`spanscore show`."""

from pathlib import Path

import click

from spanscore_collector.store import Store
from spanscore_console.options.common import db_option
from spanscore_console.terminal.tree import print_trace
from spanscore_scorer.browse import load_trace, resolve_trace_id


@click.command("show")
@click.argument("trace_id")
@db_option
def command(trace_id: str, db: Path | None) -> None:
    """Show one trace as a tree, with its scores. The first few digits of TRACE_ID will do."""
    store = Store(db)
    print_trace(load_trace(store, resolve_trace_id(store, trace_id)))
