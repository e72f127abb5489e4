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
from spanscore_console.escaping import for_terminal
from spanscore_console.terminal.causes import print_causes
from spanscore_console.terminal.summary import print_summary
from spanscore_console.terminal.tree import print_trace
from spanscore_demo import QUERY, SERVICE
from spanscore_scorer import ErrorRecovery, Faithfulness, Golden, LoopDetection, ToolCorrectness
from spanscore_scorer.browse import has_other_services, load_trace
from spanscore_scorer.datasets import goldens_from_failures, save_dataset
from spanscore_scorer.engine import start_engine
from spanscore_scorer.failures import find_causes, varied_cases
from spanscore_scorer.gating import HEADLINES, gate
from spanscore_scorer.grounding import FOLDER_VARIABLE
from spanscore_scorer.results import Summary
from spanscore_scorer.sampling import Population
from spanscore_scorer.scoring import Driver, GoldenIndex, StoreScoring

DEMO_DATABASE = "spanscore-demo.duckdb"
DATASET = "regressions"


@click.command("demo")
@click.option(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    default=DEMO_DATABASE,
    show_default=True,
    help="A new database, or one from an earlier demo. $SPANSCORE_DB is not used.",
)
def command(db: Path) -> None:
    """Trace a small support agent, find why it fails and prove a fix. Needs no key."""
    from spanscore_demo import agent, script, traffic  # they load openai, which --help need not wait for

    store = _emptied(database_path(db))
    traffic.forget_runs(store)
    for name in [name for name in os.environ if name.startswith(("OTEL_", "SPANSCORE_")) and name != FOLDER_VARIABLE]:
        del os.environ[name]  # settings meant for the user's application must not sample or export the demo
    with traffic.traced_client(store.path) as client:
        _step(f"1. Trace a support agent on {len(script.GOLDENS)} questions, with a scripted model, and score it")
        traffic.serve_customers(client)
        print_summary(asyncio.run(_score(store, script.GOLDENS)))
        traffic.label_answers(store)

        _step("\n2. Group the failures by their cause")
        causes = find_causes(store)
        print_causes(causes)

        _step("\n3. Look at a case of the commonest")
        cases = varied_cases(store, causes[0].id)
        print_trace(load_trace(store, cases[0].case_id))

        _step(f'\n4. Replay its cases, before and after adding "{agent.FIX}" to the prompt')
        save_dataset(DATASET, goldens_from_failures(store, cases), db=store)
        before, after = traffic.replay_before_and_after(client, DATASET)
    for run, baseline in (before, None), (after, before):
        verdict = HEADLINES[gate(run, min_pass_rate=1, baseline=baseline).verdict]
        click.echo(f"{run.name}: {len(run.attempts) - len(run.failures)} of {len(run.attempts)} passed. {verdict}")

    _step("\nNext, try:")
    for suggestion in "ui", f"failures {causes[0].id}", "feedback", "gate after --baseline before", f'sql "{QUERY}"':
        click.echo(f"  spanscore {suggestion} --db {for_terminal(shlex.quote(str(db)))}")


def _step(heading: str) -> None:
    click.secho(f"{heading}\n", bold=True)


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


async def _score(store: Store, goldens: list[Golden]) -> Summary:
    metrics = [Faithfulness(), ToolCorrectness(ignore=("lookup_*",)), LoopDetection(), ErrorRecovery()]
    summary = Summary()
    async with start_engine(metrics) as engine:
        async for batch in Driver(StoreScoring(engine, store, Population(), GoldenIndex(goldens))).batches():
            summary.add(batch)
    return summary
