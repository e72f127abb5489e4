"""The steps of `spanscore score`: screen, size the sample, score it and sum it up."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager

import click

from spanscore_console.escaping import for_terminal
from spanscore_console.terminal.progress import progress_bar
from spanscore_scorer.result import Score
from spanscore_scorer.results.summary import Summary
from spanscore_scorer.sampling.affordable import affordable
from spanscore_scorer.sampling.design import Sample
from spanscore_scorer.scoring.of_file import FileScoring
from spanscore_scorer.scoring.of_store import Batch, StoreScoring

Source = FileScoring | StoreScoring


async def score_sample(source: Source, sample: Sample, budget: float | None, sink: Callable[[Batch], None]) -> Summary:
    if sample.favours_failures or (budget and sample.failures > 1):
        with _progress(source, "Finding failures"):
            await source.screen()
    if budget:
        sample = await _size(source, sample, budget)
    summary = Summary()
    with _progress(source, "Scoring"):
        async for batch in source.batches(sample):
            summary.add(*batch)
            sink(batch)
    return summary


async def _size(source: Source, sample: Sample, budget: float) -> Sample:
    async def trial(tried: Sample) -> AsyncIterator[list[Score]]:
        with _progress(source, f"Sampling {tried.limit:,}"):
            async for batch in source.batches(tried, trial=True):
                yield batch.scores

    engine = source.engine
    if engine.client is None:
        raise click.UsageError("--budget is spent on a judge, and none of these metrics uses one.")
    sample = await affordable(engine, sample, budget, trial)
    if engine.stopped:  # if even the smallest sample is unfinished, scoring it stops the engine again
        click.echo(for_terminal(f"The sample grows no further: {engine.stopped}"), err=True)
        engine.stopped = None
    return sample


@contextmanager
def _progress(source: Source, label: str) -> Iterator[None]:
    """The bar appears once the draw has said how long it is."""
    with ExitStack() as stack:

        def show(total: int) -> None:
            source.engine.on_progress = stack.enter_context(progress_bar(label, total))

        source.on_drawn = show
        yield
