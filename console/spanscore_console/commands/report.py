"""`spanscore report`."""

import os
import webbrowser
from functools import partial
from pathlib import Path

import click

from spanscore_collector.store import Store, note_copy
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import db_option, since_option
from spanscore_console.web.filters import Filters
from spanscore_console.web.overview import window_report
from spanscore_console.web.rendering import render_report
from spanscore_console.web.runs import comparison_page, run_page
from spanscore_scorer.browse import has_runs
from spanscore_scorer.gating import check_share, find_baseline
from spanscore_scorer.runs import load_run
from spanscore_scorer.statistics import DEFAULT_TOLERANCE


@click.command("report")
@click.argument("reference", metavar="[RUN]", required=False)
@click.option("--baseline", metavar="RUN|FILE", help="Compare with a stored run, or with a baseline file.")
@click.option("--tolerance", type=float, default=DEFAULT_TOLERANCE, show_default=True, help="The drop accepted.")
@since_option
@click.option("--until", metavar="TIME", help="The end of the time window. Default: now.")
@click.option("--service", help="Only this service's traffic.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="spanscore-report.html",
    show_default=True,
    help="The file to write; - is stdout.",
)
@click.option("--open", "in_browser", is_flag=True, help="Open it in a browser.")
@db_option
def command(
    reference: str | None,
    baseline: str | None,
    tolerance: float,
    since: str | None,
    until: str | None,
    service: str | None,
    output: str,
    in_browser: bool,
    db: Path | None,
) -> None:
    """Write one self-contained HTML file about a run, a comparison, or production traffic in a time window.

    RUN is an id, a name or `latest`. With no arguments the report is about the latest run or, if there is none, the
    traffic. It quotes questions, answers and evidence, so share it as you would the traces.
    """
    is_window = bool(since or until or service)
    if is_window and (reference or baseline):
        raise click.UsageError("Give either a run, or a time window with --since, --until and --service.")
    if in_browser and output == "-":
        raise click.UsageError("--open needs a file, not stdout.")
    check_share("the tolerated drop", tolerance)
    store = Store(db)
    if is_window or not (reference or baseline or _has_runs(store)):
        page = window_report(store, Filters(since=since, until=until, service=service))
    elif baseline:
        run = load_run(reference or "latest", db=store)
        earlier = find_baseline(baseline, run, store)
        against = Path(baseline) if Path(baseline).is_file() else load_run(earlier.run_id, db=store)
        page = comparison_page(against, run, tolerance=tolerance, number=None)
    else:
        page = run_page(load_run(reference or "latest", db=store), None)
    html = render_report(page).encode()
    if output == "-":
        click.echo(html, nl=False)
        return
    path = Path(output)
    if path.exists() and store.path.exists() and path.samefile(store.path):
        raise click.UsageError("--output names the database itself.")
    note_copy(store, "report", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb", opener=partial(os.open, mode=0o600)) as file:  # as private as the database that it quotes
        file.write(html)
    click.echo(f"Wrote {for_terminal(output)}", err=True)
    if in_browser:
        webbrowser.open(path.resolve().as_uri())


def _has_runs(store: Store) -> bool:
    with store.read() as con:
        return has_runs(con)
