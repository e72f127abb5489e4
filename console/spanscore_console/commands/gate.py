"""`spanscore gate`."""

from pathlib import Path

import click
from msgspec import structs

from spanscore_collector.store import Store, note_copy
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import db_option, format_option
from spanscore_console.rows import write_rows
from spanscore_console.terminal.summary import print_rates
from spanscore_scorer.gating import Check, GateResult, gate
from spanscore_scorer.results import UNSCORED
from spanscore_scorer.runs import Run, load_run
from spanscore_scorer.statistics import DEFAULT_TOLERANCE

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}

_NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def _minimums(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    """By metric, with "" for the overall one."""
    minimums = {}
    for text in given:
        metric, _, share = text.rpartition("=")
        if metric in minimums:
            raise click.BadParameter(f"the minimum of {metric or 'the whole run'} is given twice.")
        minimums[metric] = click.FLOAT(share, param, ctx)
    return minimums


@click.command("gate")
@click.argument("reference", metavar="[RUN]", default="latest")
@click.option(
    "--min-pass-rate",
    "minimums",
    metavar="[METRIC=]SHARE",
    multiple=True,
    callback=_minimums,
    help="Such as 0.9, or faithfulness=0.95; may be repeated.",
)
@click.option("--baseline", metavar="RUN|FILE", help="A stored run's id or name, or a file from --save-baseline.")
@click.option(
    "--tolerance",
    type=float,
    metavar="SHARE",
    help=f"The drop from the baseline that is accepted. Default: {DEFAULT_TOLERANCE}.",
)
@click.option(
    "--max-unscored",
    type=float,
    default=0,
    metavar="SHARE",
    help="The share of attempts that may have an error or lack evidence. Default: none.",
)
@click.option("--max-cost-increase", type=float, metavar="SHARE", help="Over the baseline: 0.2 accepts 20% more.")
@click.option("--max-latency-increase", type=float, metavar="SHARE", help="The same for the mean latency.")
@click.option("--save-baseline", type=_NEW_FILE, help="Write the run as a baseline, unless it does not pass.")
@click.option("--junit", type=_NEW_FILE, help="Write JUnit XML.")
@click.option("--markdown", type=_NEW_FILE, help="Write a summary for a pull request.")
@format_option
@db_option
def command(
    reference: str,
    minimums: dict[str, float],
    baseline: str | None,
    tolerance: float | None,
    max_unscored: float,
    max_cost_increase: float | None,
    max_latency_increase: float | None,
    save_baseline: Path | None,
    junit: Path | None,
    markdown: Path | None,
    row_format: str,
    db: Path | None,
) -> None:
    """Pass or fail RUN (an id or a name; by default the latest) on minimum pass rates, a baseline or both.

    Exit codes: 0 pass, 1 fail, 3 inconclusive, 2 bad usage or input.
    """
    limits = {
        "tolerance": tolerance,
        "max-cost-increase": max_cost_increase,
        "max-latency-increase": max_latency_increase,
    }
    for option, limit in limits.items():
        if limit is not None and baseline is None:
            raise click.UsageError(f"--{option} needs --baseline.")
    if not minimums and baseline is None:
        if save_baseline is None or junit or markdown:
            raise click.UsageError("Give --min-pass-rate, --baseline or both: without them there is nothing to check.")
        _save(load_run(reference, db=db), save_baseline)
        return
    run = load_run(reference, db=db)
    result = gate(
        run,
        min_pass_rate=minimums.pop("", None),
        metric_minimums=minimums,
        baseline=baseline,
        tolerance=DEFAULT_TOLERANCE if tolerance is None else tolerance,
        max_unscored=max_unscored,
        max_cost_increase=max_cost_increase,
        max_latency_increase=max_latency_increase,
        db=db,
    )
    for path, render in ((junit, result.to_junit), (markdown, result.to_markdown)):
        if path:
            if path.is_file() or not path.exists():  # not /dev/stdout
                note_copy(Store(db), "report", path)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(), encoding="utf-8")
    _print(result, row_format)
    if save_baseline and result.passed:
        _save(run, save_baseline)
    elif save_baseline:
        click.echo("The baseline was not saved, because the run did not pass.", err=True)
    click.get_current_context().exit(EXIT_CODES[result.verdict])


def _print(result: GateResult, row_format: str) -> None:
    if row_format == "jsonl":
        write_rows(GateResult.__struct_fields__, [structs.astuple(result)], row_format)
    elif row_format == "csv":
        write_rows(Check.__struct_fields__, map(structs.astuple, result.checks), row_format)
    else:
        print_rates(result.rates)
        click.echo(f"\n{result}")


def _save(run: Run, path: Path) -> None:
    run.save_baseline(path)
    unscored = sum(attempt.standing() in UNSCORED for attempt in run.attempts)
    note = f" {unscored:,} of its attempts are unscored, and will not be compared." if unscored else ""
    passed = len(run.attempts) - len(run.failures)
    saved = f"Saved run {run.id} ({passed:,} of {len(run.attempts):,} passed) as the baseline {path}.{note}"
    click.echo(for_terminal(saved), err=True)
