"""`spanscore trends`."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import click

from spanscore_collector.store import Connection, Selection, Store
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import db_option, format_option, since_option, where_option
from spanscore_console.options.sampling import exports_option
from spanscore_console.rows import write_rows
from spanscore_console.terminal.corrections import remarks_on
from spanscore_console.terminal.summary import unchecked_remarks, unknown_upstream_remark
from spanscore_scorer.feedback import FEEDBACK_METHOD, feedback_trends
from spanscore_scorer.labelling import corrected_rates
from spanscore_scorer.results import rate_cells
from spanscore_scorer.trends import (
    Point,
    Series,
    Trends,
    announce_drops,
    check_scored,
    check_webhook,
    count_stored,
    drops_in,
    read_trends,
)

PERIODS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
COLUMNS = [
    *("metric", "method", "conversations", "pass_rate", "low", "high", "passed", "failed", "errors"),
    *("not_applicable", "traffic", "upstream_known", "change", "dropped"),
    *("no_evidence", "unchecked", "unchecked_share"),
]
TABLE_COLUMNS = ["metric", "method", "pass rate", "95% interval", "passed", "failed", "unchecked", "change"]


def _period(context: click.Context, parameter: click.Parameter, text: str | None) -> timedelta | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,3})([mhdw])", text)):
        raise click.BadParameter("give a length such as 15m, 6h, 1d or 1w.")
    return timedelta(**{PERIODS[match[2]]: int(match[1])})


@click.command("trends")
@click.option("--every", callback=_period, metavar="PERIOD", help="Such as 15m, 6h or 1w. Default: 1d.")
@click.option("--by", metavar="NAME", help="Instead of time: version, route, model, another column or metadata.KEY.")
@click.option("--metric", "metrics", metavar="NAME", multiple=True, help="Only this metric; may be repeated.")
@where_option
@since_option
@exports_option
@click.option("--webhook", metavar="URL", help="Post each drop here as JSON, once.")
@format_option
@db_option
def command(
    every: timedelta | None,
    by: str | None,
    metrics: tuple[str, ...],
    where: str | None,
    since: str | None,
    exports: tuple[Path, ...],
    webhook: str | None,
    row_format: str,
    db: Path | None,
) -> None:
    """Show the rates of the stored scores and of feedback over time or by version, and flag drops beyond noise."""
    if every and by:
        raise click.UsageError("Give --every or --by, not both.")
    if webhook:
        check_webhook(webhook)
    store, selection = Store(db), Selection(where, since)
    with _traffic(store, exports) as con:
        trends = read_trends(con, selection, every=None if by else every or timedelta(days=1), by=by, metrics=metrics)
        feedback = feedback_trends(con, selection, every=trends.every, by=by, metrics=metrics).series
        if not (trends.series or feedback):
            check_scored(con, metrics)
        stored = count_stored(con, selection)
        corrected = corrected_rates(con, selection, trends=trends)
    trends.series += feedback
    if not trends.series:
        click.echo("No fresh score of live traffic matches. Run `spanscore score` first.", err=True)
        return
    as_table, out = row_format == "table", sys.stdout if row_format == "table" else sys.stderr
    row, columns = (_table_row, TABLE_COLUMNS) if as_table else (_data_row, COLUMNS)
    shown = [series for series in trends.series if series.total.traffic or not as_table]
    points = [(series, point) for series in shown for point in series.over_time or series.groups]
    if by == "version":
        rows = [[*row(series, point), point.service] for series, point in points]
        write_rows([by, *columns, "service"], rows, row_format)
    else:
        write_rows([by or "period", *columns], [row(series, point) for series, point in points], row_format)
    for number, remark in enumerate([*_remarks(trends, stored), *remarks_on(corrected)]):
        click.echo(("" if number else "\n") + for_terminal(remark), out)
    if webhook:
        sent = announce_drops(store, trends, webhook, scope=where)
        click.echo(f"New drops sent to the webhook: {len(sent)}.", err=True)


@contextmanager
def _traffic(store: Store, exports: Sequence[Path]) -> Iterator[Connection]:
    if exports:
        from spanscore_scorer.distributed import open_exports

        with open_exports(exports, store) as traffic, traffic.read() as con:
            yield con
    else:
        with store.read() as con:
            yield con


def _data_row(series: Series, point: Point) -> list[object]:
    return [
        *(point.key, series.metric, series.method, series.conversations),
        *(point.estimate or (None, None, None)),
        *(point.passed, point.failed, point.errors, point.not_applicable, point.traffic, not point.unknown_upstream),
        *(point.shift and point.shift.difference.value, point.dropped),
        *(point.no_evidence, point.unchecked, point.unchecked_share),
    ]


def _table_row(series: Series, point: Point) -> list[object]:
    rate, change = series.rate(point), f"{point.shift.difference.value * 100:+.1f}" if point.shift else ""
    share, interval, unchecked = rate_cells(rate)
    return [
        f"{point.key:%Y-%m-%d %H:%M}" if isinstance(point.key, datetime) else point.key or "(none)",
        *(rate.name, rate.method, share, interval, rate.passed, rate.failed, unchecked),
        f"{change} DROP" if point.dropped else change,
    ]


def _remarks(trends: Trends, stored: int) -> Iterator[str]:
    for drop in drops_in(trends):
        yield drop.describe()
    used = {one.metric for one in trends.series if one.total.traffic}  # on traces or conversations, by either method
    if unused := dict.fromkeys(one.metric for one in trends.series if one.metric and one.metric not in used):
        yield f"Not applicable to any case: {', '.join(unused)}."
    yield from unchecked_remarks([series.rate() for series in trends.series])
    for series in trends.series:
        is_of_traces = series.metric and not series.conversations and series.method != FEEDBACK_METHOD
        if is_of_traces and series.total.falls_short_of(stored):
            yield (
                f"The scores of {series.metric} ({series.method}) stand for about {series.total.stored_cases:,.0f} of "
                f"the {stored:,} stored cases. The rest were in no sample, or have changed since, and its rates say "
                "nothing about them; run `spanscore score`."
            )
    if unknown := sum(series.total.unknown_upstream for series in trends.series if series.metric is None):
        yield unknown_upstream_remark(unknown)
