"""`spanscore backup`"""

from pathlib import Path

import click

from spanscore_collector.store import Store, backup
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import db_option


@click.command()
@click.argument("target", type=click.Path(dir_okay=False, path_type=Path))
@db_option
def command(target: Path, db: Path | None) -> None:
    """Copy the database to TARGET, a new file. Collectors and applications can keep running.

    The copy is a whole store: use it with --db, or move it back to restore.
    """
    backup(Store(db), target)
    click.echo(for_terminal(f"Wrote {target} ({target.stat().st_size / 1e6:,.1f} MB)."))
