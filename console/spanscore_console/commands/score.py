"""`spanscore score`."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

import click

from spanscore.paths import database_path
from spanscore_collector.case import Case
from spanscore_collector.store import Selection, Store
from spanscore_console.options import EXISTING_FILE, db_option, format_option, since_option, where_option
from spanscore_console.score_rows import ScorePrinter
from spanscore_console.scoring_options import ScoringOptions, judge_report, scoring_options
from spanscore_console.terminal.progress import progress_bar
from spanscore_console.terminal.summary import print_summary
from spanscore_scorer.engine import Engine, start_engine
from spanscore_scorer.golden_index import GoldenIndex
from spanscore_scorer.goldens import read_goldens
from spanscore_scorer.result import Score
from spanscore_scorer.store_scoring import JUDGED_BATCH, count_work, score_store
from spanscore_scorer.summary import Summary


@click.command("score")
@scoring_options
@click.option("--cases", "cases_file", type=EXISTING_FILE, help="Score this file's cases instead; needs no store.")
@click.option("--goldens", "goldens_file", type=EXISTING_FILE, help="Expectations, joined by trace id or by input.")
@click.option("--conversations", is_flag=True, help="Score each session as one conversation.")
@where_option
@since_option
@click.option("--dry-run", is_flag=True, help="Estimate the judge's cost; send and save nothing.")
@click.option("--send-to", metavar="URL", help="Also send the scores to this OTLP/HTTP address, as evaluation events.")
@click.option("--show", type=click.Choice(["all", "failed", "none"]), default="all", help="Which rows to print.")
@format_option
@db_option
def command(
    scoring: ScoringOptions,
    cases_file: Path | None,
    goldens_file: Path | None,
    conversations: bool,
    where: str | None,
    since: str | None,
    dry_run: bool,
    send_to: str | None,
    show: str,
    row_format: str,
    db: Path | None,
) -> None:
    """Score stored traces, or cases from a file. A stored score that is still fresh is reused."""
    database = database_path(db)
    engine = start_engine(scoring.metrics(database), scoring.judge(database, dry_run=dry_run))
    goldens = GoldenIndex(read_goldens(goldens_file), scoring.config_file(database)) if goldens_file else None
    source: FileSource | StoreSource
    if cases_file:
        if where or since or conversations:
            raise click.UsageError("--where, --since and --conversations choose stored traces, not --cases.")
        source = FileSource.read(cases_file, goldens)
    else:
        source = StoreSource(Store(database), Selection(where, since, settled_only=True), goldens, conversations)
    sinks: list[Callable[[list[Score]], None]] = [ScorePrinter(row_format, show).print]
    if send_to:
        from spanscore_scorer.evaluation_events import EventSender

        sinks.append(EventSender(send_to).send)

    async def work() -> None:
        async with engine as started:
            summary = await _score(started, source, [] if dry_run else sinks)
            out = sys.stdout if row_format == "table" else sys.stderr
            if summary.metrics and not started.dry_run:
                click.echo(file=out)
                print_summary(summary, out)
            notes = [judge_report(started), goldens and goldens.report()]
            for note in filter(None, notes):
                click.echo(note, out if dry_run else sys.stderr)

    asyncio.run(work())


@dataclass
class FileSource:
    cases: list[Case]

    @classmethod
    def read(cls, path: Path, goldens: GoldenIndex | None) -> "FileSource":
        from spanscore_scorer.case_files import read_cases

        return cls([goldens.apply(case) if goldens else case for case in read_cases(path)])

    def size(self, engine: Engine) -> int:
        return len(self.cases) * len(engine.plans)

    async def scores(self, engine: Engine) -> AsyncIterator[list[Score]]:
        for start in range(0, len(self.cases), JUDGED_BATCH):
            if not engine.stopped:
                yield await engine.score(self.cases[start : start + JUDGED_BATCH])


@dataclass
class StoreSource:
    store: Store
    selection: Selection
    goldens: GoldenIndex | None
    conversations: bool

    def size(self, engine: Engine) -> int:
        work = count_work(engine, self.store, self.selection, conversations=self.conversations)
        if work.unsettled:
            click.echo(f"{work.unsettled:,} unfinished traces are left until they settle.", err=True)
        if not work.scores:
            click.echo("Nothing to score: no settled trace or session with LLM work matches.", err=True)
        return work.scores

    def scores(self, engine: Engine) -> AsyncIterator[list[Score]]:
        return score_store(engine, self.store, self.selection, goldens=self.goldens, conversations=self.conversations)


async def _score(
    engine: Engine, source: FileSource | StoreSource, sinks: list[Callable[[list[Score]], None]]
) -> Summary:
    summary = Summary()
    with progress_bar("Scoring", source.size(engine)) as engine.on_progress:
        async for scores in source.scores(engine):
            summary.add(scores)
            for sink in sinks:
                sink(scores)
    return summary
