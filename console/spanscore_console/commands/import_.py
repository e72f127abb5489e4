"""`spanscore import`"""

from pathlib import Path

import click

from spanscore.errors import SpanscoreError
from spanscore.redaction.sensitive import PERSONAL
from spanscore_collector import import_paths
from spanscore_collector.store import tuned_for_draining
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import db_option

redact_option = click.option(
    "--redact",
    multiple=True,
    type=click.Choice(list(PERSONAL)),
    help="Also mask this kind of data, besides secrets and what [redact] in spanscore.toml names. Repeatable.",
)


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@db_option
@redact_option
def command(paths: tuple[Path, ...], db: Path | None, redact: tuple[str, ...]) -> None:
    """Store files of traces, or folders of them.

    Reads OTLP as protobuf (*.pb; *.logs.pb are logs), JSON and JSON lines, gzipped or not, and the exports of Jaeger,
    Tempo, Langfuse and Phoenix. Importing a file twice stores nothing twice. What can be read is stored even when some
    file is broken; the exit code is then 2.
    """
    with tuned_for_draining():
        report = import_paths(paths, db=db, redact=redact)
    notes = [f"skipped {path}: not traces" for path in report.skipped]
    notes += [f"{path}: {warning}" for path, warning in report.warnings.items()]
    if report.files:
        notes.append(f"Imported {report.spans:,} span(s) and {report.logs:,} log(s) from {report.files:,} file(s).")
    for note in notes:
        click.echo(for_terminal(note), err=True)
    if report.problems:
        raise SpanscoreError("\n".join(f"{path}: {problem}" for path, problem in report.problems.items()))
    if not report.files:
        raise SpanscoreError("found no spans or logs to import; looked in *.pb, *.json, *.jsonl, *.csv and *.parquet")
