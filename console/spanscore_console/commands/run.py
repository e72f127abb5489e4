"""`spanscore run`."""

import asyncio
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from spanscore.paths import database_path
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import EXISTING_FILE, db_option, format_option
from spanscore_console.options.scoring import ScoringOptions, judge_report, scoring_options
from spanscore_console.rows import write_rows
from spanscore_console.terminal.progress import progress_bar
from spanscore_console.terminal.run import print_run
from spanscore_console.terminal.score_rows import COLUMNS, score_values
from spanscore_scorer.calling import load_object
from spanscore_scorer.runs import Evaluation

_COUNT = click.IntRange(1)


@click.command("run")
@click.argument("app", required=False)
@click.option("--goldens", "goldens_file", type=EXISTING_FILE, help="A JSONL, JSON, CSV or YAML file.")
@click.option("--dataset", metavar="NAME[@VERSION]", help="Goldens from the store, or the server, instead.")
@click.option("--cases", type=EXISTING_FILE, help="Ready-made cases, in place of APP and goldens.")
@scoring_options
@click.option("--repeats", type=_COUNT, default=Evaluation.repeats, show_default=True, metavar="N")
@click.option("--concurrency", type=_COUNT, default=Evaluation.concurrency, show_default=True, metavar="N")
@click.option("--timeout", type=float, default=Evaluation.timeout, show_default=True, help="Seconds for one call.")
@click.option("--wait", type=float, default=Evaluation.wait, show_default=True, help="Seconds for an HTTP app's spans.")
@click.option("--header", "headers", metavar="'NAME: VALUE'", multiple=True, help="For an HTTP app.")
@click.option("--simulator", metavar="MODEL", help="Plays the user, at the judge's endpoint. Default: the judge.")
@click.option("--max-user-simulations", type=_COUNT, default=Evaluation.max_user_simulations, show_default=True)
@click.option("--replay", is_flag=True, help="Answer tools and retrievers from each golden's recorded calls.")
@click.option("--safe-tool", "safe_tools", metavar="NAME", multiple=True, help="Runs for real where it has no record.")
@click.option("--live-tool", "live_tools", metavar="NAME", multiple=True, help="Always runs for real in a replay.")
@click.option("--name", help="A name to find the run by, such as the branch.")
@click.option("--server", metavar="URL", help="Score there, with its --collection. Token: $SPANSCORE_READ_TOKEN.")
@format_option
@db_option
def command(
    app: str | None,
    goldens_file: Path | None,
    scoring: ScoringOptions,
    headers: tuple[str, ...],
    simulator: str | None,
    row_format: str,
    db: Path | None,
    **options: Any,
) -> None:
    """Call APP on each golden, score its traces and store the run; `spanscore gate` then passes or fails it.

    APP is module:function, or the http(s) address of a service that exports to `spanscore serve`.
    """
    if sum(map(bool, (goldens_file, options["dataset"], options["cases"]))) != 1 or bool(app) == bool(options["cases"]):
        raise click.UsageError("Give APP with --goldens or --dataset, or else --cases.")
    database = database_path(db)
    with redirect_stdout(sys.stderr):  # what the application prints is not data
        options |= _here(scoring, simulator, database) if options["server"] is None else _there(scoring, simulator)
        evaluation = Evaluation(_application(app, headers) if app else None, goldens_file, db=database, **options)
        if evaluation.replayed:
            evaluation.replayed.claims_threads = True
        run = asyncio.run(evaluation.run(progress_bar))
    if row_format != "table":
        about = [(run.id, attempt.golden_id, attempt.repeat) for attempt in run.attempts]
        rows = ((*ids, *score_values(s)) for ids, one in zip(about, run.attempts, strict=True) for s in one.scores)
        write_rows(["run_id", "golden_id", "repeat", *COLUMNS], rows, row_format)
    print_run(run, sys.stdout if row_format == "table" else sys.stderr)
    if evaluation.replayed:
        click.echo(f"\n{evaluation.replayed.summary()}", err=True)
    if evaluation.engine and (report := judge_report(evaluation.engine)):
        click.echo(report, err=True)
    if evaluation.server_address:
        click.echo(for_terminal(f"On the server: {evaluation.server_address}/runs/{run.id}"), err=True)


def _here(scoring: ScoringOptions, simulator: str | None, database: Path) -> dict[str, Any]:
    metrics = scoring.metrics(database)
    return {
        "metrics": metrics if scoring.metric_names or scoring.collection else None,
        "judge": scoring.judge(database) if scoring.judge_model or not simulator else None,
        "simulator": replace(scoring, judge_model=simulator).judge(database) if simulator else None,
        "config": scoring.config_file(database),
    }


def _there(scoring: ScoringOptions, simulator: str | None) -> dict[str, Any]:
    chosen = (scoring.metric_names, scoring.config, scoring.judge_model, scoring.judge_url, simulator)
    if any(chosen) or scoring.max_cost is not None:
        raise click.UsageError(
            "With --server the metrics, the judge and its budget are the server's: give --collection."
        )
    return {"collection": scoring.collection}


def _application(app: str, headers: tuple[str, ...]) -> Any:
    if not app.startswith(("http://", "https://")):
        if headers:
            raise click.UsageError("--header is for an APP that is an http(s) address.")
        return load_object(app)
    from spanscore_scorer.runs import HttpApp

    if not all(":" in header for header in headers):
        raise click.UsageError("A header is written 'Name: value'.")
    pairs = (header.split(":", 1) for header in headers)
    return HttpApp(app, headers={name.strip(): value.strip() for name, value in pairs})
