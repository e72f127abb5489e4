"""`spanscore demo`."""

import asyncio
import os
import shlex
from datetime import UTC, datetime
from pathlib import Path

import click

from spanscore.errors import SpanscoreError
from spanscore.inbox import waiting
from spanscore.paths import database_path, inbox_path
from spanscore_collector.store import Store, is_absent, prune
from spanscore_console.escaping import for_terminal, one_line
from spanscore_console.rows import write_rows
from spanscore_console.terminal.summary import print_summary
from spanscore_console.terminal.tree import print_trace
from spanscore_demo.script import GOLDENS, SERVICE, SLOWEST_TOOLS
from spanscore_scorer import ErrorRecovery, Faithfulness, LoopDetection, ToolCorrectness
from spanscore_scorer.browse import has_other_services, load_trace
from spanscore_scorer.engine import start_engine
from spanscore_scorer.grounding import FOLDER_VARIABLE
from spanscore_scorer.results import Batch, Summary, by_case, first_failed_score, stage_name
from spanscore_scorer.sampling import Population
from spanscore_scorer.scoring import Driver, GoldenIndex, StoreScoring

DEMO_DATABASE = "spanscore-demo.duckdb"


@click.command("demo")
@click.option(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    default=DEMO_DATABASE,
    show_default=True,
    help="A new database, or one from an earlier demo. $SPANSCORE_DB is not used.",
)
def command(db: Path) -> None:
    """Trace a small support agent, score it and show what went wrong. Needs no key."""
    from spanscore_demo.traffic import serve_customers  # it loads openai, which --help need not wait for

    store = _emptied(database_path(db))
    for name in [name for name in os.environ if name.startswith(("OTEL_", "SPANSCORE_")) and name != FOLDER_VARIABLE]:
        del os.environ[name]  # settings meant for the user's application must not sample or export the demo
    click.echo(f"Running a support agent on {len(GOLDENS)} questions, with a scripted model...\n", err=True)
    serve_customers(store.path)
    summary, scores = Summary(), []
    for batch in asyncio.run(_score(store)):
        summary.add(batch)
        scores += batch.scores
    print_summary(summary)
    faults = [fault for own in by_case(scores).values() if (fault := first_failed_score(own))]
    rows = [[f.case_id[:8], stage_name(f.stage), f.metric, one_line(f.reason, 200)] for f in faults]
    click.secho("\nThe runs that failed:", bold=True)
    write_rows(["trace", "first fault", "metric", "reason"], rows, "table")
    if faults:
        click.echo()
        print_trace(load_trace(store, faults[0].case_id))

    option = f"--db {for_terminal(shlex.quote(str(db)))}"
    click.secho("\nNext, try:", bold=True)
    click.echo(f"  spanscore ui {option}")
    click.echo(f"  spanscore show {(faults or scores)[-1].case_id[:8]} {option}")
    click.echo(f"  spanscore cases {option}")
    click.echo(f'  spanscore sql "{SLOWEST_TOOLS}" {option}')


def _emptied(path: Path) -> Store:
    """An empty store, made by erasing an earlier demo's traces if need be. One with other traces is left untouched."""
    foreign = any(SERVICE.encode() not in request.read_bytes() for request in waiting(inbox_path(path)))
    if not foreign and not is_absent(path):
        with Store(path).read(drain=False) as con:
            foreign = has_other_services(con, SERVICE)
    if foreign:
        raise SpanscoreError(f"{path} holds traces of your own; give the demo a new file with --db")
    store = Store(path, create=True)
    if not is_absent(path) or waiting(store.inbox):
        prune(store, before=datetime.now(UTC), include_kept=True)
    return store


async def _score(store: Store) -> list[Batch]:
    metrics = [Faithfulness(), ToolCorrectness(ignore=("lookup_*",)), LoopDetection(), ErrorRecovery()]
    async with start_engine(metrics) as engine:
        driver = Driver(StoreScoring(engine, store, Population(), GoldenIndex(GOLDENS)))
        return [batch async for batch in driver.batches()]
