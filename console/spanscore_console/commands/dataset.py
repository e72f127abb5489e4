"""`spanscore dataset`."""

from itertools import islice
from pathlib import Path

import click
from msgspec import json

from spanscore_collector.store import Selection, Store
from spanscore_console.commands.dataset_generate import generate
from spanscore_console.escaping import for_json_line
from spanscore_console.options.common import EXISTING_FILE, db_option, format_option, since_option, where_option
from spanscore_console.rows import write_rows
from spanscore_scorer.browse import DatasetVersion, dataset_versions
from spanscore_scorer.datasets import (
    Dataset,
    add_to_dataset,
    goldens_from_failures,
    goldens_from_traffic,
    pull_dataset,
    save_dataset,
)
from spanscore_scorer.goldens import golden_fields, read_goldens
from spanscore_scorer.wording import counted

CASES_OF_A_CAUSE = 5


@click.group("dataset", commands=[generate])
def command() -> None:
    """Keep goldens in the store, under a name and in versions."""


@command.command()
@click.argument("name")
@click.argument("file", type=EXISTING_FILE)
@db_option
def save(name: str, file: Path, db: Path | None) -> None:
    """Make the goldens in FILE (JSONL, JSON, CSV or YAML) the next version of NAME."""
    click.echo(_described(save_dataset(name, read_goldens(file), db=db)))


@command.command()
@click.argument("name")
@click.argument("file", type=EXISTING_FILE, required=False)
@where_option
@since_option
@click.option("--trace", "trace_ids", metavar="TRACE_ID", multiple=True, help="This trace; may be repeated.")
@click.option("--failure", metavar="ID", help="A varied few of the cases of this cause; see `spanscore failures`.")
@click.option("--conversations", is_flag=True, help="Take whole sessions, as scripts of what the user said.")
@click.option("--as-expected", is_flag=True, help="The recorded answers and tool calls are right: expect them.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"Only the oldest N; of a cause, N in place of {CASES_OF_A_CAUSE}.",
)
@db_option
def add(
    name: str,
    file: Path | None,
    where: str | None,
    since: str | None,
    trace_ids: tuple[str, ...],
    failure: str | None,
    conversations: bool,
    as_expected: bool,
    limit: int | None,
    db: Path | None,
) -> None:
    """Add the goldens in FILE, or goldens made from stored traces. Those that NAME has already are left out."""
    if bool(file) == bool(where or since or trace_ids or failure):
        raise click.UsageError("Give either a FILE of goldens, or traces with --failure, --where, --since or --trace.")
    if failure and as_expected:
        raise click.UsageError("--as-expected would expect the very answers that failed; leave it out with --failure.")
    if file and (conversations or as_expected):
        raise click.UsageError("--conversations and --as-expected are for goldens made from traces, not from a FILE.")
    if file:
        goldens = read_goldens(file)[:limit]
    else:
        from spanscore_scorer.browse import resolve_trace_id

        store = Store(db)
        selection = Selection(where, since, [resolve_trace_id(store, prefix) for prefix in trace_ids] or None)
        if failure:
            from spanscore_scorer.failures import varied_cases

            cases = varied_cases(store, failure, limit or CASES_OF_A_CAUSE, selection)
            goldens = goldens_from_failures(store, cases, conversations=conversations)
        else:
            found = goldens_from_traffic(store, selection, conversations=conversations, as_expected=as_expected)
            goldens = list(islice(found, limit))
        if not goldens:
            click.echo("No trace with a recorded question matches, so nothing was added.")
            return
    dataset, added = add_to_dataset(name, goldens, db=db)
    click.echo(f"Added {added:,}, left out {counted(len(goldens) - added, 'duplicate')}. {_described(dataset)}")


@command.command()
@click.argument("name", metavar="NAME[@VERSION]")
@click.option(
    "--format", "row_format", type=click.Choice(["table", "jsonl", "csv"]), default="jsonl", show_default=True
)
@db_option
def pull(name: str, row_format: str, db: Path | None) -> None:
    """Print a dataset. `save` reads the jsonl back unchanged."""
    rows = [golden_fields(golden) for golden in pull_dataset(name, db=db)]
    if row_format == "jsonl":
        click.echo(for_json_line(json.Encoder().encode_lines(rows).decode()), nl=False)
    else:
        columns = list(dict.fromkeys(key for row in rows for key in row))
        write_rows(columns, ([row.get(column) for column in columns] for row in rows), row_format)


@command.command("list")
@format_option
@db_option
def list_(row_format: str, db: Path | None) -> None:
    """List every version of every dataset."""
    with Store(db).read() as con:
        rows = dataset_versions(con)
    write_rows(DatasetVersion._fields, rows, row_format)


def _described(dataset: Dataset) -> str:
    return f"{dataset.name}@{dataset.version} has {counted(len(dataset), 'golden')}."
