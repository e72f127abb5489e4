"""Divides the metrics among the draws that they need."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from spanscore_scorer.engine import Plan
from spanscore_scorer.sampling.design import EVERY_CASE, Sample
from spanscore_scorer.sampling.population import Population, Query


class Task(NamedTuple):
    """One draw, and the metrics to run on it."""

    population: Population
    plans: list[Plan]
    sample: Sample
    counts: bool = True
    """If not, as in a trial, its scores are kept but give their cases no chance."""
    retry: timedelta | None = None
    """If set, only cases that lack a fresh score are drawn, and a judge's error or a provisional score
    stands for this long."""
    oldest: int | None = None
    """Leave all but this many cases for later."""

    @property
    def judged(self) -> bool:
        return any(plan.judged for plan in self.plans)

    @property
    def slow(self) -> bool:
        return any(plan.slow for plan in self.plans)

    def query(self) -> Query:
        if self.retry is None:
            return self.population.draw(self.sample)
        query, params = self.population.draw(self.sample, lacking=self.plans, retry=self.retry)
        return f"{query} LIMIT ?", [*params, self.oldest]


def tasks_for(population: Population, plans: Sequence[Plan], sample: Sample) -> list[Task]:
    """Conversation metrics score whole sessions and the others single traces, unless the population is of sessions."""
    tasks = []
    for whole in (False, True):
        if own := [plan for plan in plans if (population.conversations or plan.metric.conversational) == whole]:
            tasks.append(Task(replace(population, conversations=whole), own, sample))
    return tasks


def due_tasks(
    population: Population, plans: Sequence[Plan], sample: Sample, retry: timedelta, oldest: int | None
) -> list[Task]:
    """The quick metrics on every case, and then the slow and the judged ones on the sample."""
    quick = tasks_for(population, [plan for plan in plans if not (plan.judged or plan.slow)], EVERY_CASE)
    slow = tasks_for(population, [plan for plan in plans if plan.slow], sample)
    judged = tasks_for(population, [plan for plan in plans if plan.judged], sample)
    return [task._replace(retry=retry, oldest=oldest) for task in (*quick, *slow, *judged)]
