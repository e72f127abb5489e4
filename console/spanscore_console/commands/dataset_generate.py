"""`spanscore dataset generate`."""

from pathlib import Path

import click

from spanscore.errors import SpanscoreError
from spanscore.paths import database_path
from spanscore_collector.store import Selection, Store
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import db_option, since_option, where_option
from spanscore_console.options.scoring import JudgeOptions, judge_options, spend_report
from spanscore_console.terminal.progress import progress_bar
from spanscore_scorer import datasets, generating
from spanscore_scorer.wording import counted


@click.command()
@click.argument("name")
@click.argument("documents", metavar="[FOLDER]", type=click.Path(exists=True, path_type=Path), required=False)
@where_option
@since_option
@click.option("--count", type=click.IntRange(1), default=20, metavar="N", show_default=True, help="Goldens to add.")
@click.option("--conversations", is_flag=True, help="Write situations for a simulated user, not single questions.")
@judge_options
@click.option("--dry-run", is_flag=True, help="Estimate the calls and the cost, and send nothing.")
@db_option
def generate(
    name: str,
    documents: Path | None,
    where: str | None,
    since: str | None,
    count: int,
    conversations: bool,
    judging: JudgeOptions,
    dry_run: bool,
    db: Path | None,
) -> None:
    """Have a model write goldens from the documents in FOLDER, or from what stored traces looked up."""
    if bool(documents) == bool(where or since):
        raise click.UsageError("Give either a FOLDER of documents, or traces with --where or --since.")
    if documents:
        sources = generating.sources_in_documents(documents)
    else:
        sources = generating.sources_in_traces(Store(db), Selection(where, since))
    if not judging.judge_model or not (judge := judging.judge(database_path(db), dry_run=dry_run)):
        raise click.UsageError("A model writes the goldens: name one with --judge MODEL.")
    known = datasets.goldens_so_far(name, db=db)
    with progress_bar("Writing", count) as advance:
        made = generating.generate_goldens(
            sources, count, judge=judge, conversations=conversations, besides=known, on_progress=advance
        )
    click.echo(for_terminal(spend_report(judge, made.spend)), err=True)
    if dry_run:
        return
    dropped = "".join(f", {number:,} {cause}" for cause, number in made.dropped.most_common())
    read = f"Read {made.sources_read:,} of {counted(len(sources), 'passage')}"
    account = f"{read} and dropped {counted(made.dropped.total(), 'draft')}{dropped.replace(',', ':', 1)}."
    if made.errors:
        account += f" The model failed on {counted(len(made.errors), 'passage')}: {made.errors[0]}"
    if not made.goldens:
        raise made.stopped or SpanscoreError(f"no golden was written. {account}")
    dataset, added = datasets.add_to_dataset(name, made.goldens, db=db)
    share = f"{added:,}" if added == count else f"{added:,} of {count:,}"
    click.echo(for_terminal(account))
    click.echo(
        f"Added {share}, marked as model-written. {name}@{dataset.version} has {counted(len(dataset), 'golden')}."
    )
    if made.stopped:
        raise made.stopped
