"""`spanscore export`"""

from pathlib import Path

import click

from spanscore_collector.store import Selection, Store, export_otlp, export_parquet
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import db_option, since_option, where_option

WRITERS = {"parquet": export_parquet, "otlp": export_otlp}


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--format", "file_format", type=click.Choice(list(WRITERS)), default="parquet", show_default=True)
@where_option
@since_option
@db_option
def command(folder: Path, file_format: str, where: str | None, since: str | None, db: Path | None) -> None:
    """Write the store into FOLDER, which must be new or empty.

    Parquet holds every table, partitioned by day. OTLP holds the spans and logs, and `spanscore import` reads it back.
    """
    written = WRITERS[file_format](Store(db), folder, Selection(where=where, since=since))
    counts = ", ".join(f"{rows:,} {table}" for table, rows in written.items() if rows)
    click.echo(for_terminal(f"Wrote {counts or 'no rows'} to {folder}."))
