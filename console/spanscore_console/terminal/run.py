"""A run in the terminal: its pass rates, how its repeats agree, and what went wrong."""

import sys
from typing import TextIO

import click

from spanscore_console.rows import write_rows
from spanscore_console.terminal.summary import print_rates
from spanscore_scorer.gating import golden_lines, printable, section, stages_text
from spanscore_scorer.results import GoldenResult, ModelUse, RunView, failing, view_of
from spanscore_scorer.runs import Run
from spanscore_scorer.wording import counted, percent


def print_run(run: Run, out: TextIO | None = None) -> None:
    out = out or sys.stdout
    view = view_of(run)
    name = f" ({printable(run.name, 80)})" if run.name else ""
    sizes = f"{counted(len(view.goldens), 'golden')}, {counted(len(run.attempts), 'attempt')}"
    click.echo(f"Run {run.id}{name}: {sizes}\n", out)
    print_rates(view.rates, out, ModelUse().add(run.scores))
    if len(run.attempts) < run.planned:
        click.echo(f"\nThe run is incomplete: it should have {counted(run.planned, 'attempt')}.", out)
    _print_repeats(view, out)
    if view.first_stages:
        click.echo(f"\nWhere the failures start: {stages_text(view.first_stages)}", out)
    missed = failing(view.goldens)
    for title, flaky in (("Goldens that did not pass", False), ("Flaky goldens", True)):
        for line in section(title, [golden for golden in missed if _is_flaky(golden) == flaky], golden_lines):
            click.echo(line, out)


def _is_flaky(golden: GoldenResult) -> bool:
    return golden.passed > 0 and not golden.unscored


def _print_repeats(view: RunView, out: TextIO) -> None:
    if view.spread:
        spread = ", ".join(f"{goldens:,} passed {passed} of {tried}" for passed, tried, goldens in view.spread)
        click.echo(f"\nGoldens by their repeats: {spread}\n", out)
    if view.tries:
        rows = [
            ["pass@k (one of k tries passes)", *(percent(tries.any_passes) for tries in view.tries)],
            ["pass^k (all k pass)", *(percent(tries.all_pass) for tries in view.tries)],
        ]
        write_rows(["", *(f"k={tries.k}" for tries in view.tries)], rows, "table", out)
