"""`spanscore score`."""

import asyncio
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from spanscore.errors import SpanscoreError
from spanscore.paths import database_path
from spanscore_collector.case import Case
from spanscore_collector.store import Selection, Store
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import EXISTING_FILE, db_option, format_option, since_option, where_option
from spanscore_console.options.sampling import exports_option, sampling_options
from spanscore_console.options.scoring import ScoringOptions, judge_report, scoring_options
from spanscore_console.terminal.corrections import correction_remarks
from spanscore_console.terminal.progress import progress_bar, time_in_words
from spanscore_console.terminal.score_rows import ScorePrinter
from spanscore_console.terminal.summary import print_summary
from spanscore_scorer.distributed import ClusterScorer
from spanscore_scorer.engine import start_engine
from spanscore_scorer.goldens import read_goldens
from spanscore_scorer.results import Batch, Summary
from spanscore_scorer.sampling import Population, Sample
from spanscore_scorer.scoring import CaseScoring, Driver, GoldenIndex, Listing, Source, StoreScoring

QUICK_SECONDS = 60
"""How long the sample that is suggested for a long run would take."""


@click.command("score")
@scoring_options
@click.option("--cases", "cases_file", type=EXISTING_FILE, help="Score this file's cases instead; needs no store.")
@click.option("--goldens", "goldens_file", type=EXISTING_FILE, help="Expectations, joined by trace id or by input.")
@click.option("--conversations", is_flag=True, help="Score each session as one conversation.")
@where_option
@since_option
@click.option("--include-runs", is_flag=True, help="Also score the traces that evaluation runs made.")
@exports_option
@sampling_options
@click.option("--engine", "engine_name", type=click.Choice(["local", "ray"]), default="local", show_default=True)
@click.option("--ray-address", metavar="ADDRESS", help="A running Ray cluster. Default: start one on this machine.")
@click.option("--ray-workers", type=click.IntRange(1), metavar="N", help="For that one. Default: one for each core.")
@click.option("--dry-run", is_flag=True, help="Estimate the judge's cost; send and save nothing.")
@click.option("--send-to", metavar="URL", help="Also send the scores to this OTLP/HTTP address, as evaluation events.")
@click.option(
    "--show",
    type=click.Choice(["all", "failed", "none"]),
    help="Which rows to print. Default: all, but a table leaves out the reused ones if they are over 10,000.",
)
@format_option
@db_option
def command(
    scoring: ScoringOptions,
    cases_file: Path | None,
    goldens_file: Path | None,
    conversations: bool,
    where: str | None,
    since: str | None,
    include_runs: bool,
    exports: tuple[Path, ...],
    sample: Sample,
    budget: float | None,
    engine_name: str,
    ray_address: str | None,
    ray_workers: int | None,
    dry_run: bool,
    send_to: str | None,
    show: str | None,
    row_format: str,
    db: Path | None,
) -> None:
    """Score stored traces, or cases from a file. A stored score that is still fresh is reused."""
    if cases_file and (where or since or conversations or include_runs or exports):
        raise click.UsageError("--where, --since, --conversations, --include-runs and --export are not for --cases.")
    if (ray_address or ray_workers) and (engine_name != "ray" or (ray_address and ray_workers)):
        raise click.UsageError("Give either --ray-address or --ray-workers, together with --engine ray.")
    if budget:
        if dry_run or not scoring.judge_model:
            raise click.UsageError("--budget needs --judge MODEL, and cannot be a --dry-run.")
        scoring = replace(scoring, max_cost=budget if scoring.max_cost is None else min(budget, scoring.max_cost))
    database = database_path(db)
    judge = scoring.judge(database, dry_run=dry_run)
    starting = start_engine(
        scoring.metrics(database), judge, requested=bool(scoring.metric_names or scoring.collection)
    )
    goldens = GoldenIndex(read_goldens(goldens_file), scoring.config_file(database)) if goldens_file else None
    population = Population(Selection(where, since, settled_only=True), conversations, runs=include_runs)
    cases = _read_cases(cases_file, goldens) if cases_file else []
    store = None if cases_file else Store(database, create=bool(exports))
    sink = _sink(row_format, "none" if dry_run else show or "all", None if dry_run else send_to)
    listing: Listing = "all" if send_to else _listing(show, row_format)
    is_saved = store is not None and not dry_run
    progress = partial(progress_bar, advise=partial(_advice, sample, is_saved))

    async def work() -> None:
        async with starting as engine, AsyncExitStack() as stack:
            cluster = traffic = None
            if engine_name == "ray":
                from spanscore_scorer.distributed import ray_cluster

                cluster = stack.enter_context(ray_cluster(ray_address, workers=ray_workers))
            if store and exports:
                from spanscore_scorer.distributed import open_exports

                traffic = stack.enter_context(open_exports(exports, store, cluster))
            scorer = ClusterScorer(engine, cluster) if cluster else None
            source: Source = CaseScoring(engine, cases, scorer)
            if store:
                source = StoreScoring(engine, store, population, goldens, traffic, scorer, listing)
            summary = Summary()
            async for batch in Driver(source, progress, _say).batches(sample, budget):
                summary.add(batch)
                sink(batch)
            _report(source, summary, row_format)
            if summary.unlisted and show is None:
                _say(f"The stored scores of {summary.unlisted:,} cases were fresh; --show all lists them too.")
            if goldens and (unmatched := goldens.report()):
                click.echo(unmatched, err=True)
        if outage := engine.outage:
            raise SpanscoreError(f"the judge answered no question: {outage}")

    with _collecting_seldom(), _resumable() if is_saved else nullcontext():
        asyncio.run(work())


def _listing(show: str | None, row_format: str) -> Listing:
    if show == "all" or (show is None and row_format != "table"):
        return "all"
    return "failed" if show == "failed" else "new"


def _advice(sample: Sample, is_saved: bool, seconds: float) -> str:
    advice = f"This will take about {time_in_words(seconds)}."
    if sample.takes_all:
        rate = float(f"{QUICK_SECONDS / seconds:.1g}")
        advice += f" --sample {rate:g} would give the rates, with intervals, in {time_in_words(rate * seconds)}."
    return advice + " Scores are saved as they are made, so you can interrupt and go on later." * is_saved


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        _say("\nThe scores so far are saved. Run the same command again to go on.")
        raise


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A batch is a great many small objects with no cycles, which the collector would look through again and again."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _say(remark: str) -> None:
    click.echo(for_terminal(remark), err=True)


def _read_cases(path: Path, goldens: GoldenIndex | None) -> list[Case]:
    from spanscore_scorer.datasets import read_cases

    return [goldens.apply(case) if goldens else case for case in read_cases(path)]


def _sink(row_format: str, show: str, send_to: str | None) -> Callable[[Batch], None]:
    printer, sender = ScorePrinter(row_format, show), None
    if send_to:
        from spanscore_scorer.scoring import EventSender

        sender = EventSender(send_to)

    def take(batch: Batch) -> None:
        printer.print(batch.scores, batch.chances)
        if sender:
            sender.send(batch.scores)

    return take


def _report(source: Source, summary: Summary, row_format: str) -> None:
    engine, out = source.engine, sys.stdout if row_format == "table" else sys.stderr
    if summary.cases and not engine.dry_run:
        click.echo(file=out)
        print_summary(summary, out)
    if isinstance(source, StoreScoring):
        if summary.cases and not engine.dry_run and source.traffic is None:
            for remark in correction_remarks(source.store, source.population.selection, _series(source)):
                click.echo(remark, out)
        if source.is_second_look and summary.cases:
            _say("These cases were picked by their scores, not by chance, so the new scores count in no trend.")
        if summary.withheld:
            _say(f"Earlier verdicts stay in the store in place of {summary.withheld:,} of the errors.")
        if unsettled := source.count_unsettled():
            click.echo(f"{unsettled:,} unfinished traces are left until they settle.", err=True)
    if not summary.cases:
        click.echo("Nothing to score: no settled trace or session with LLM work matches, or none was drawn.", err=True)
    if spent := judge_report(engine):
        click.echo(spent, out if engine.dry_run else sys.stderr)


def _series(source: StoreScoring) -> list[tuple[str, str, bool]]:
    whole = source.population.conversations
    return [(plan.metric.name, plan.method, whole or plan.metric.conversational) for plan in source.engine.plans]
