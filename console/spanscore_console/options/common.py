"""Options that several commands share."""

from pathlib import Path

import click

db_option = click.option(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The database. Default: $SPANSCORE_DB, else spanscore.duckdb here.",
)
format_option = click.option(
    "--format", "row_format", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True
)
where_option = click.option("--where", metavar="SQL", help="A condition on the columns of `traces`.")
since_option = click.option("--since", metavar="TIME", help="An age such as 90m, 24h or 7d, or an ISO date or time.")

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
