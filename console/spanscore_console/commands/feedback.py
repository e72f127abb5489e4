"""`spanscore feedback`."""

from pathlib import Path

import click

from spanscore_collector.store import Selection, Store
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import db_option, format_option, since_option, where_option
from spanscore_console.rows import write_rows
from spanscore_scorer.feedback import Predictor, feedback_trends, predictors
from spanscore_scorer.results import rate_cells
from spanscore_scorer.wording import percent

FIGURES = ("auroc", "caught", "down_if_failed", "down_if_passed")
COLUMNS = [
    *("metric", "method", "conversations", "thumbs_up", "thumbs_down"),
    *(name + end for name in FIGURES for end in ("", "_low", "_high")),
]
TABLE_COLUMNS = ["metric", "method", "up", "down", "AUROC", "95% interval", "caught", "down if failed", "if passed"]


@click.command("feedback")
@where_option
@since_option
@format_option
@db_option
def command(where: str | None, since: str | None, row_format: str, db: Path | None) -> None:
    """Show how well each metric predicts a thumbs-down.

    AUROC is the chance that a disliked case scores lower than a liked one: 0.5 is no better than chance. "caught" is
    the share of thumbs-down that the metric failed. `spanscore trends` shows the rate of feedback over time.
    """
    selection = Selection(where, since)
    with Store(db).read() as con:
        rates, found = feedback_trends(con, selection).series, predictors(con, selection)
    for series in rates:
        share, interval, _ = rate_cells(rate := series.rate())
        line = f"{rate.name}: {rate.passed:,} up and {rate.failed:,} down, {share} positive ({interval})"
        click.echo(for_terminal(line), err=row_format != "table")
    if not rates:
        click.echo("No matching trace has a thumbs-up or -down. Record them with spanscore.feedback().", err=True)
    elif not found:
        click.echo("No case with feedback has a fresh score. Run `spanscore score` first.", err=True)
    elif row_format == "table":
        click.echo()
        write_rows(TABLE_COLUMNS, map(_table_row, found), row_format)
    else:
        rows = ([*one[:5], *(end for name in FIGURES for end in getattr(one, name) or [None] * 3)] for one in found)
        write_rows(COLUMNS, rows, row_format)


def _table_row(one: Predictor) -> list[object]:
    auroc = (f"{one.auroc.value:.2f}", f"{one.auroc.low:.2f}-{one.auroc.high:.2f}") if one.auroc else ("", "")
    shares = (percent(share.value) if share else "" for share in (one.caught, one.down_if_failed, one.down_if_passed))
    return [
        one.metric + ", conversations" * one.conversations,
        one.method,
        one.thumbs_up,
        one.thumbs_down,
        *auroc,
        *shares,
    ]
