"""Pass rates with their intervals, and where the failures start."""

import sys
from collections.abc import Iterator, Sequence
from typing import TextIO

import click

from spanscore_console.escaping import for_terminal
from spanscore_console.rows import write_rows
from spanscore_scorer.grounding import IDENTITY, KNOWN_MISSES
from spanscore_scorer.results import ModelUse, Rate, Summary, Verdict, rate_table, stage_name

VERDICT_STYLES: dict[Verdict, tuple[str, str | None]] = {
    "passed": ("pass", "green"),
    "failed": ("FAIL", "red"),
    "error": ("ERROR", "yellow"),
    "not_applicable": ("n/a", None),
}


def unknown_upstream_remark(cases: int) -> str:
    return (
        f"The upstream sampling rate is unknown for {cases:,} cases: their traces do not state it, or they are "
        "conversations sampled turn by turn. "
        "The rates describe what was stored, which may not be all traffic."
    )


def print_rates(rates: Sequence[Rate], out: TextIO | None = None, models: ModelUse | None = None) -> None:
    write_rows(*rate_table(rates), "table", out)
    for remark in (*unchecked_remarks(rates, models), *_model_remarks(rates, models or ModelUse())):
        click.echo(f"\n{for_terminal(remark)}", out)


def _model_remarks(rates: Sequence[Rate], models: ModelUse) -> Iterator[str]:
    if lacking := [f"{metric} in {count:,}" for metric, count in models.provisional.items()]:
        yield f"The model was missing for {', '.join(lacking)}. Run `spanscore download`, then score again."
    elif IDENTITY in models.used:
        yield KNOWN_MISSES


def unchecked_remarks(rates: Sequence[Rate], models: ModelUse | None = None) -> Iterator[str]:
    counts = [
        (rate, rate.no_evidence - (models.unchecked[rate.metric] if models else 0)) for rate in rates if rate.metric
    ]
    if lacking := [f"{rate.name} in {count:,}" for rate, count in counts if count > 0]:
        yield f"Evidence was missing for {', '.join(lacking)}. For traces, `spanscore doctor` says how to record it."
    if errors := [f"{rate.name} in {rate.errors:,}" for rate in rates if rate.metric and rate.errors]:
        yield f"An error left no verdict for {', '.join(errors)}."


def print_summary(summary: Summary, out: TextIO | None = None) -> None:
    out = out or sys.stdout
    print_rates(summary.rates, out, summary.models)
    if summary.cases < round(summary.represented):
        weighted = f"{summary.cases:,} scored cases stand for about {summary.represented:,.0f}"
        click.echo(f"\nRates are weighted: {weighted}.", out)
    if summary.unknown_upstream:
        click.echo(f"\n{unknown_upstream_remark(summary.unknown_upstream)}", out)
    for whole in (False, True):
        stages = [count for count in summary.first_stages if count.conversations == whole]
        if failures := sum(count.traffic for count in stages):
            click.echo(f"\nWhere the failures {'of conversations ' * whole}start:", out)
            for count in stages:
                click.echo(f"  {count.traffic / failures:>4.0%}  {stage_name(count.stage)} ({count.cases:,})", out)
