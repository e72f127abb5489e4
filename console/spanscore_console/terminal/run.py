"""A run in the terminal: its pass rates, how its repeats agree, and what went wrong."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import TextIO

import click

from spanscore_console.rows import write_rows
from spanscore_scorer.gating.text import golden_lines, metric_name, printable, rate_cells, section, stages_text
from spanscore_scorer.results.findings import GoldenResult, Rate, failing, first_stages, golden_results, rates_of
from spanscore_scorer.runs.run import Run
from spanscore_scorer.wording import counted

COLUMNS = ["metric", "pass rate", "95% interval", "passed", "failed", "errors", "no evidence", "not applicable"]
LARGEST_K = 5


def print_run(run: Run, out: TextIO | None = None) -> None:
    out = out or sys.stdout
    goldens = golden_results(run)
    name = f" ({printable(run.name, 80)})" if run.name else ""
    click.echo(f"Run {run.id}{name}: {counted(len(goldens), 'golden')}, {counted(len(run.attempts), 'attempt')}\n", out)
    print_rates(rates_of(run), out)
    if len(run.attempts) < run.planned:
        click.echo(f"\nThe run is incomplete: it should have {counted(run.planned, 'attempt')}.", out)
    if len(run.attempts) > len(goldens):
        _print_repeats(run, goldens, out)
    if stages := first_stages(run):
        click.echo(f"\nWhere the failures start: {stages_text(stages)}", out)
    missed = failing(goldens)
    for title, flaky in (("Goldens that did not pass", False), ("Flaky goldens", True)):
        for line in section(title, [golden for golden in missed if bool(golden.passed) == flaky], golden_lines):
            click.echo(line, out)


def print_rates(rates: Sequence[Rate], out: TextIO | None = None) -> None:
    rows = [
        [
            metric_name(one.metric),
            *rate_cells(one),
            one.passed,
            one.failed,
            one.errors,
            one.no_evidence,
            one.not_applicable,
        ]
        for one in (*rates[1:], rates[0])
    ]
    write_rows(COLUMNS, rows, "table", out)


def _print_repeats(run: Run, goldens: Sequence[GoldenResult], out: TextIO) -> None:
    tallies = Counter((golden.passed, golden.attempts) for golden in goldens)
    shares = sorted(tallies, key=lambda tally: -tally[0] / tally[1])
    spread = ", ".join(f"{tallies[passed, tried]:,} passed {passed} of {tried}" for passed, tried in shares)
    click.echo(f"\nGoldens by their repeats: {spread}\n", out)
    most = max(golden.attempts for golden in goldens)
    ks = sorted({*range(1, min(most, LARGEST_K) + 1), most})
    rows = [
        ["pass@k (one of k tries passes)", *(f"{run.pass_at_k(k):.1%}" for k in ks)],
        ["pass^k (all k pass)", *(f"{run.pass_hat_k(k):.1%}" for k in ks)],
    ]
    write_rows(["", *(f"k={k}" for k in ks)], rows, "table", out)
