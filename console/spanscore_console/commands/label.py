"""`spanscore label`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Literal

import click

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Selection, Store
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import EXISTING_FILE, db_option, since_option, where_option
from spanscore_console.terminal.label_queue import LabelQueue
from spanscore_scorer.browse import scored_metrics
from spanscore_scorer.labelling import (
    PlacedLabel,
    Pool,
    UnknownCase,
    check_name,
    default_labeller,
    pools,
    read_labels,
    save_labels,
)
from spanscore_scorer.registry import BUILT_IN


@click.command("label")
@click.argument("file", type=EXISTING_FILE, required=False)
@click.option("--metric", metavar="NAME", help="What to label. Needed unless the store, or each row, settles it.")
@click.option("--labeller", metavar="NAME", help="Who gives the verdicts. Default: your account's name.")
@click.option("--method", type=click.Choice(["judge", "local"]), help="Draw from its cases. Default: the judge's.")
@where_option
@since_option
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Stop after this many cases.")
@click.option("--skipped", is_flag=True, help="Also ask about the cases that were skipped before.")
@click.option("--label-field", metavar="NAME", help="The field of FILE that holds the verdict. Default: label.")
@click.option("--random", "is_random", is_flag=True, help="FILE's cases are a random sample of all the scored ones.")
@db_option
def command(
    file: Path | None,
    metric: str | None,
    labeller: str | None,
    method: str | None,
    where: str | None,
    since: str | None,
    limit: int | None,
    skipped: bool,
    label_field: str | None,
    is_random: bool,
    db: Path | None,
) -> None:
    """Record people's verdicts: ask about scored cases drawn at random, or read them from FILE.

    The queue carries on where it was left. A row of FILE (JSONL, JSON, CSV or YAML) has case_id and label, and may
    have metric, labeller and note.
    """
    if file and (method or where or since or limit or skipped):
        raise click.UsageError("--method, --where, --since, --limit and --skipped are for the queue, not for FILE.")
    if not file and (label_field or is_random):
        raise click.UsageError("--label-field and --random describe FILE; the queue is always random.")
    store = Store(db)
    labeller = default_labeller() if labeller is None else labeller
    check_name("labeller", labeller)
    if file:
        scored = _scored_metrics(store)
        chosen: Literal["random", "picked"] = "random" if is_random else "picked"
        known = {*BUILT_IN, *scored}
        placed = read_labels(
            file, metric=metric, labeller=labeller, chosen=chosen, field=label_field, known_metrics=known
        )
        _save(store, placed)
        if unscored := ", ".join(sorted({label.metric for _, label in placed} - scored)):
            click.echo(for_terminal(f"Nothing is scored yet by {unscored}; is that the metric's name?"), err=True)
        click.echo(f"Saved {_counts(Counter(label.passed for _, label in placed))}.")
        if not is_random:
            click.echo("They measure agreement. They correct a pass rate only if they are a random sample: --random.")
        return
    queue = LabelQueue(store, replace(_choose_pool(store, metric, method), selection=Selection(where, since)), labeller)
    queue.run(limit, skipped=skipped)
    click.echo(f"Saved {_counts(queue.verdicts)}. `spanscore calibrate` compares labels with scores.")


def _save(store: Store, placed: list[PlacedLabel]) -> None:
    with store.write() as con:
        try:
            save_labels(con, [label for _, label in placed])
        except UnknownCase as error:
            place = next(place for place, label in placed if label.case_id == error.case_id)
            raise SpanscoreError(f"{place}: field case_id: {error}. Nothing was saved.") from error


def _scored_metrics(store: Store) -> set[str]:
    with store.read() as con:
        return scored_metrics(con)


def _choose_pool(store: Store, metric: str | None, method: str | None) -> Pool:
    with store.read() as con:
        available = list(pools(con))
    if not available:
        raise SpanscoreError("there are no scores to draw from; run `spanscore score` first")
    matching = [pool for pool in available if metric in (None, pool.metric) and method in (None, pool.method)]
    if len({pool.metric for pool in matching}) != 1:
        choices = ", ".join(f"{pool.metric} ({pool.method})" for pool in available)
        raise SpanscoreError(f"choose with --metric among those that have scores: {choices}")
    return matching[0]


def _counts(verdicts: Counter[bool | None]) -> str:
    return f"{verdicts[True]:,} passed, {verdicts[False]:,} failed, {verdicts[None]:,} skipped"
