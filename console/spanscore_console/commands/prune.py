"""`spanscore prune`"""

from collections.abc import Iterator
from pathlib import Path

import click

from spanscore_collector.store import Pruned, Store, parse_time, prune
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import db_option
from spanscore_console.options.erasing import check_age, include_kept_option, max_size_option


@click.command()
@click.option(
    "--older-than", "--before", metavar="TIME", callback=check_age, help="An age such as 30d, or an ISO date or time."
)
@max_size_option
@include_kept_option
@click.option("--user", "users", metavar="ID", multiple=True, help="This user's traces and conversations.")
@click.option("--session", "sessions", metavar="ID", multiple=True, help="This conversation.")
@click.option("--dry-run", is_flag=True, help="Count what would be erased.")
@db_option
def command(
    older_than: str | None,
    max_bytes: int | None,
    include_kept: bool,
    users: tuple[str, ...],
    sessions: tuple[str, ...],
    dry_run: bool,
    db: Path | None,
) -> None:
    """Erase traces, with their scores and labels, and rewrite the file without them. This cannot be undone.

    By age or size, labelled traces and named runs are kept. It works on a full disk too.
    """
    # Together they could be read as "and" or as "or", and the wrong reading erases too much.
    if [older_than is not None, max_bytes is not None, bool(users or sessions)].count(True) != 1:
        raise click.UsageError("give one of --older-than, --max-size, or any number of --user and --session")
    if "" in (*users, *sessions):
        raise click.UsageError("an id is empty")
    pruned = prune(
        Store(db),
        before=None if older_than is None else parse_time(older_than),
        max_bytes=max_bytes,
        users=users,
        sessions=sessions,
        include_kept=include_kept,
        dry_run=dry_run,
    )
    verb = "Erased" if not dry_run else "Would erase" if max_bytes is None else "Would erase roughly"
    click.echo(f"{verb} {pruned.summary()}")
    for note in _notes(pruned) if users or sessions else ():
        click.echo(for_terminal(note), err=True)


def _notes(pruned: Pruned) -> Iterator[str]:
    for column, name in pruned.unknown:
        yield f"No stored trace has the {column} {name!r}. Ids must match exactly."
    for name, tag in pruned.shared:
        yield f"An older spanscore stored {name!r} as {tag}. If another id has that tag, its traces go too."
    if pruned.copies:
        yield "These were made from this store and may quote the same people. Delete them, or prune a backup with --db:"
        yield from (f"  {copy.kind} {copy.path}" for copy in pruned.copies)
