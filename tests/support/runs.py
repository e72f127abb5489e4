"""Runs with chosen results, scored by the real engine."""

import asyncio
from datetime import UTC, datetime

from spanscore_collector.case import Case, Expected
from spanscore_scorer.engine import start_engine
from spanscore_scorer.metric import LocalMetric
from spanscore_scorer.result import Stage, not_applicable, scored
from spanscore_scorer.results.run_record import Attempt
from spanscore_scorer.runs.scoring import new_run_id, score_attempts


class AsTold(LocalMetric):
    """Reads its letter from the case: Pass, Fail, Error, No evidence or - for not applicable."""

    stage: Stage = "generation"

    def measure(self, case):
        letter = case.metadata[self.name]
        if letter == "E":
            raise RuntimeError("the judge is down")
        if letter in "N-":
            return not_applicable("nothing to check", evidence_missing=letter == "N")
        reason = case.metadata["reason"] or f"{self.name} says no"
        return scored(letter == "P", passed=letter == "P", reason=reason, stage=self.stage)


def run_of(goldens, metrics=None, *, expected=None, inputs=None, reason=None, requested=True, **about):
    """Each golden is a letter a repeat, with a word for each metric: "PPF P-P". X is a crash, T a lost trace.

    The first metric is `search`, which blames retrieval, and the second `answer`.
    """
    goldens = goldens if isinstance(goldens, dict) else {f"g{n}": letters for n, letters in enumerate(goldens)}
    width = len(next(iter(goldens.values()), "P").split())
    metrics = metrics or [AsTold(name="search", stage="retrieval"), AsTold(name="answer")][:width]
    attempts = []
    for golden_id, words in goldens.items():
        for repeat, letters in enumerate(zip(*words.split(), strict=True), 1):
            case = Case(
                id=f"case{len(attempts)}",
                trace_id=f"{len(attempts):032x}",
                input=(inputs or {}).get(golden_id, f"question {golden_id}"),
                expected=Expected(output=(expected or {}).get(golden_id)),
                metadata={"reason": reason, **{m.name: letter for m, letter in zip(metrics, letters, strict=True)}},
            )
            trouble = {"X": {"app_error": "it timed out"}, "T": {"fault": "no spans came"}}.get(letters[0], {})
            attempts.append(Attempt(golden_id=golden_id, repeat=repeat, case=case, **trouble))

    async def score():
        now = datetime.now(UTC)
        async with start_engine(metrics, requested=requested) as engine:
            return await score_attempts(engine, attempts, id=new_run_id(now), started_at=now, **{"app": "app", **about})

    return asyncio.run(score())
