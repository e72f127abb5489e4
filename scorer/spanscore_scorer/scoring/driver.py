"""The one way in which cases are scored, whether they come from a store, a file or a run."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field

from spanscore.errors import SpanscoreError
from spanscore_scorer.engine import Engine
from spanscore_scorer.result import Score
from spanscore_scorer.results.summary import Batch
from spanscore_scorer.sampling.affordable import affordable
from spanscore_scorer.sampling.design import EVERY_CASE, Sample

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
"""Given a label and a total, opens a display and gives the function that advances it."""


def no_progress(label: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda done: None)


@dataclass
class Source(ABC):
    engine: Engine
    on_drawn: Callable[[int], None] = field(default=lambda scores: None, kw_only=True)
    """Told how many scores are coming."""

    @abstractmethod
    async def screen(self) -> None:
        """Runs the free metrics on every case, so that a sample can favour those that fail them."""

    @abstractmethod
    def batches(self, sample: Sample = EVERY_CASE, *, trial: bool = False) -> AsyncIterator[Batch]:
        """Every metric on the sample. The scores of a `trial` are kept for reuse, but count towards no rate."""


@dataclass(frozen=True)
class Driver:
    source: Source
    progress: Progress = no_progress
    notify: Callable[[str], None] = lambda remark: None

    async def batches(self, sample: Sample = EVERY_CASE, budget: float | None = None) -> AsyncIterator[Batch]:
        """With a `budget` in dollars, the sample is the largest that it buys."""
        if sample.favours_failures or (budget and sample.failures > 1):
            with self._shown("Finding failures"):
                await self.source.screen()
        if budget:
            sample = await self._affordable(sample, budget)
        with self._shown("Scoring"):
            async for batch in self.source.batches(sample):
                yield batch

    async def _affordable(self, sample: Sample, budget: float) -> Sample:
        async def trial(tried: Sample) -> AsyncIterator[list[Score]]:
            with self._shown(f"Sampling {tried.limit:,}"):
                async for batch in self.source.batches(tried, trial=True):
                    yield batch.scores

        engine = self.source.engine
        if engine.client is None:
            raise SpanscoreError("a budget is spent on a judge, and none of these metrics uses one")
        sample = await affordable(engine, sample, budget, trial)
        if engine.stopped:  # if even the smallest sample is unfinished, scoring it stops the engine again
            self.notify(f"The sample grows no further: {engine.stopped}")
            engine.stopped = None
        return sample

    @contextmanager
    def _shown(self, label: str) -> Iterator[None]:
        """The display opens once the draw has said how long it is."""
        with ExitStack() as stack:

            def show(total: int) -> None:
                self.source.engine.on_progress = stack.enter_context(self.progress(label, total))

            self.source.on_drawn = show
            yield
