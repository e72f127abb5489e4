"""`spanscore calibrate`."""

import asyncio
from pathlib import Path

import click

from spanscore.errors import SpanscoreError
from spanscore.paths import database_path
from spanscore_collector.store import Selection, Store
from spanscore_console.options.common import EXISTING_FILE, db_option, format_option, since_option, where_option
from spanscore_console.options.scoring import ScoringOptions, judge_report, scoring_options
from spanscore_console.rows import write_rows
from spanscore_console.terminal.calibration import check_text
from spanscore_console.terminal.calibration_rows import COLUMNS, row_of
from spanscore_console.terminal.progress import progress_bar
from spanscore_scorer.engine import start_engine
from spanscore_scorer.labelling import Check, SinceLast, Unused, check_scores, check_store, count_unused, record_checks
from spanscore_scorer.trends import check_scored


@click.command("calibrate")
@click.option("--cases", "cases_file", type=EXISTING_FILE, help="Score this file's labelled cases; needs no store.")
@click.option("--label-field", metavar="NAME", help="The field of --cases that holds the verdict. Default: label.")
@scoring_options
@where_option
@since_option
@format_option
@db_option
def command(
    scoring: ScoringOptions,
    cases_file: Path | None,
    label_field: str | None,
    where: str | None,
    since: str | None,
    row_format: str,
    db: Path | None,
) -> None:
    """Compare scores with people's verdicts: the stored ones, or those in a file of cases.

    Stored scores are compared as they are, for every labelled metric unless --metric names some. With --cases, the
    check is kept, to measure drift, only if --db is given.
    """
    if cases_file:
        if where or since:
            raise click.UsageError("--where and --since choose stored traces, not --cases.")
        if not (scoring.metric_names or scoring.collection):
            raise click.UsageError("--cases needs --metric NAME, to say what its labels are about.")
        checks = asyncio.run(_check_file(cases_file, label_field or "label", scoring, database_path(db)))
        store, scope = db and Store(db, create=True), f"file {cases_file.name} {label_field}"
    else:
        if label_field or scoring.judge(database_path(db)):
            raise click.UsageError("--label-field and --judge need --cases. To judge stored traces, run `score` first.")
        store, scope = Store(db), f"where {where} since {since}" if where or since else ""
        checks = _check_store(store, scoring, Selection(where, since))
    drifts: list[SinceLast | None] = [None] * len(checks)
    if store:
        with store.write() as con:
            drifts = record_checks(con, checks, scope)
    if row_format == "table":
        click.echo("\n\n".join(map(check_text, checks, drifts)))
    else:
        write_rows(COLUMNS, map(row_of, checks, drifts), row_format)


async def _check_file(path: Path, field: str, scoring: ScoringOptions, database: Path) -> list[Check]:
    from spanscore_scorer.labelling import read_labelled_cases

    cases, verdicts, unlabelled = read_labelled_cases(path, field)
    if unlabelled:
        click.echo(f"Left out: {unlabelled:,} cases with no verdict.", err=True)
    async with start_engine(scoring.metrics(database), scoring.judge(database)) as engine:
        with progress_bar("Scoring", len(cases) * len(engine.plans)) as engine.on_progress:
            scores = await engine.score(cases)
        if report := judge_report(engine):
            click.echo(report, err=True)
    return check_scores(cases, scores, verdicts)


def _check_store(store: Store, scoring: ScoringOptions, selection: Selection) -> list[Check]:
    names = list(scoring.metric_names)
    if scoring.collection or scoring.config:
        names = [metric.name for metric in scoring.metrics(store.path)]
    with store.read() as con:
        checks, unused = check_store(con, names, selection), _unused_text(count_unused(con, names))
        if not checks:
            check_scored(con, names)
    if not checks:
        about = f" of {', '.join(names)}" if names else ""
        raise SpanscoreError(
            f"no labelled case matches a score{about}; run `spanscore label`, or give --cases. {unused}".strip()
        )
    if unused:
        click.echo(unused, err=True)
    return checks


def _unused_text(unused: Unused) -> str:
    reasons = ("changed since they were labelled", "skipped or disputed", "not scored (run `spanscore score`)")
    parts = [f"{count:,} {reason}" for count, reason in zip(unused, reasons, strict=True) if count]
    return f"Labelled cases left out: {', '.join(parts)}." if parts else ""
