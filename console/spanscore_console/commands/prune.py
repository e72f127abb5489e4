"""`spanscore prune`"""

from pathlib import Path

import click

from spanscore_collector.store import Store, parse_time, prune
from spanscore_console.options.common import db_option


@click.command()
@click.option("--older-than", "--before", metavar="TIME", help="An age such as 30d, or an ISO date or time.")
@click.option("--user", "users", metavar="ID", multiple=True, help="This user's traces and conversations.")
@click.option("--session", "sessions", metavar="ID", multiple=True, help="This conversation.")
@click.option("--dry-run", is_flag=True, help="Count what would be erased.")
@db_option
def command(
    older_than: str | None, users: tuple[str, ...], sessions: tuple[str, ...], dry_run: bool, db: Path | None
) -> None:
    """Erase traces, with their scores and labels, and rewrite the file without them. This cannot be undone."""
    # Together they could be read as "and" or as "or", and the wrong reading erases too much.
    if (older_than is not None) == bool(users or sessions):
        raise click.UsageError("give either --older-than, or any number of --user and --session")
    if "" in (*users, *sessions):
        raise click.UsageError("an id is empty")
    before = None if older_than is None else parse_time(older_than)
    pruned = prune(Store(db), before=before, users=users, sessions=sessions, dry_run=dry_run)
    for column, name in pruned.unknown:
        click.echo(f"No stored trace has the {column} {name!r}. Ids must match exactly.", err=True)
    counts = f"{pruned.traces:,} traces ({pruned.spans:,} spans)"
    if dry_run:
        click.echo(f"Would erase {counts}.")
    else:
        sizes = f"{pruned.bytes_before / 1e6:,.1f} MB to {pruned.bytes_after / 1e6:,.1f} MB"
        click.echo(f"Erased {counts}. The database went from {sizes}.")
