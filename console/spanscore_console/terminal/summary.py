"""Pass rates with their intervals, and where the failures start."""

import sys
from typing import TextIO

import click

from spanscore_console.formats import percent, stage_name
from spanscore_console.rows import write_rows
from spanscore_scorer.results.summary import Outcome, Summary, Tally

OUTCOME_STYLES: dict[Outcome, tuple[str, str | None]] = {
    "passed": ("pass", "green"),
    "failed": ("FAIL", "red"),
    "error": ("ERROR", "yellow"),
    "not_applicable": ("n/a", None),
}
COLUMNS = ["metric", "method", "pass rate", "95% interval", "passed", "failed", "errors", "not applicable"]


def unknown_upstream_remark(cases: int) -> str:
    return (
        f"The upstream sampling rate is unknown for {cases:,} cases: their traces do not state it, or they are "
        "conversations sampled turn by turn. "
        "The rates describe what was stored, which may not be all traffic."
    )


def print_summary(summary: Summary, out: TextIO | None = None) -> None:
    out = out or sys.stdout
    rows = [[metric, method, *_cells(tally)] for (metric, method), tally in summary.metrics.items()]
    write_rows(COLUMNS, [*rows, ["cases (all metrics)", "", *_cells(summary.cases)]], "table", out)
    if (scored := summary.cases.counts.total()) < round(summary.represented):
        click.echo(f"\nRates are weighted: {scored:,} scored cases stand for about {summary.represented:,.0f}.", out)
    if summary.unknown_upstream:
        click.echo(f"\n{unknown_upstream_remark(summary.unknown_upstream)}", out)
    if failures := sum(summary.stage_weights.values()):
        click.echo("\nWhere the failures start:", out)
        for stage, weight in sorted(summary.stage_weights.items(), key=lambda item: -item[1]):
            click.echo(f"  {weight / failures:>4.0%}  {stage_name(stage)} ({summary.first_stages[stage]:,})", out)
    lacking = {name: tally.evidence_missing for (name, _), tally in summary.metrics.items() if tally.evidence_missing}
    if lacking:
        counts = ", ".join(f"{name} in {count:,}" for name, count in lacking.items())
        click.echo(f"\nEvidence was missing for {counts}. For traces, `spanscore doctor` says how to record it.", out)


def _cells(tally: Tally) -> list[object]:
    rate, interval = tally.pass_rate, tally.interval
    return [
        "-" if rate is None else percent(rate),
        "-" if interval is None else " to ".join(map(percent, interval)),
        *(tally.counts[outcome] for outcome in OUTCOME_STYLES),
    ]
