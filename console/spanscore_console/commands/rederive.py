"""`spanscore rederive`"""

from pathlib import Path

import click
from rich.console import Console

from spanscore_collector.store import Store, rederive
from spanscore_console.options.common import db_option


@click.command()
@click.option("--all", "everything", is_flag=True, help="Every trace, as after an upgrade of the price library.")
@db_option
def command(everything: bool, db: Path | None) -> None:
    """Rebuild the cases that an older spanscore, or another [mapping] or [prices], gave. Ingest goes on meanwhile."""
    traces = changed = 0
    with Console(stderr=True).status("Reading the stored spans") as status:
        for page in rederive(Store(db), everything=everything):
            traces += page.traces
            changed += page.changed
            status.update(f"Read {traces:,} traces")
    if not traces:
        click.echo("Every trace is up to date.")
    else:
        advice = " Their scores are stale; `spanscore score` renews them." if changed else ""
        click.echo(f"Read {traces:,} traces again; {changed:,} cases changed.{advice}")
