"""What a run shows, as plain data: its rates, and the goldens that did not pass."""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct

from spanscore_scorer.result import Stage
from spanscore_scorer.results.outcomes import first_fault
from spanscore_scorer.results.rates import Rate
from spanscore_scorer.results.run_record import Attempt, RunRecord
from spanscore_scorer.statistics import repeats

LARGEST_K = 5


class GoldenResult(Struct, frozen=True, kw_only=True):
    """How a golden fared. The fields from `reason` on describe its most telling repeat."""

    golden_id: str
    input: str | None
    """The scenario, for a conversation."""
    passed: int
    attempts: int
    unchecked: int = 0
    unscored: bool = False
    """No repeat failed outright: those that did not pass lack a verdict."""
    reason: str | None = None
    stage: Stage | None = None
    turn: int | None = None
    trace_id: str | None = None


class Tries(Struct, frozen=True):
    k: int
    any_passes: float
    all_pass: float


class RunView(Struct, frozen=True, kw_only=True):
    """What the terminal, the pages, the API and the gate show of a run."""

    rates: list[Rate]
    """The overall one first."""
    first_stages: dict[str, int]
    """Failed attempts by where the failure starts, the commonest first."""
    goldens: list[GoldenResult]
    spread: list[tuple[int, int, int]]
    """Repeats passed, repeats tried, and how many goldens fared so; the best first. Empty without repeats."""
    tries: list[Tries]
    """pass@k and pass^k."""


def view_of(run: RunRecord) -> RunView:
    goldens = [golden_result(attempts) for attempts in run.by_golden().values()]
    origins = Counter[str](fault.origin for attempt in run.attempts if (fault := attempt.origin))
    tallies = Counter((golden.passed, golden.attempts) for golden in goldens if len(run.attempts) > len(goldens))
    return RunView(
        rates=[run.rate(metric) for metric in (None, *run.metrics)],
        first_stages=dict(origins.most_common()),
        goldens=goldens,
        spread=[(*tally, tallies[tally]) for tally in sorted(tallies, key=lambda tally: -tally[0] / tally[1])],
        tries=_tries(run.outcomes()),
    )


def _tries(outcomes: repeats.Outcomes[str]) -> list[Tries]:
    most = max(map(len, outcomes.values()), default=0)
    ks = sorted({*range(1, min(most, LARGEST_K) + 1), most}) if most > 1 else []
    return [Tries(k, repeats.pass_at_k(outcomes, k) or 0.0, repeats.pass_hat_k(outcomes, k) or 0.0) for k in ks]


def failing(goldens: Sequence[GoldenResult]) -> list[GoldenResult]:
    """Those that did not pass every repeat, the worst first."""
    found = (golden for golden in goldens if golden.passed < golden.attempts)
    return sorted(found, key=lambda golden: golden.passed / golden.attempts)


def golden_result(attempts: Sequence[Attempt], metrics: Collection[str] = ()) -> GoldenResult:
    """From its repeats. A failure on one of `metrics` is shown in preference to any other."""
    missed = [attempt for attempt in attempts if not attempt.passed]
    failed = [attempt for attempt in missed if attempt.outcome == "failed"]
    shown = (failed or missed or attempts)[0]
    fault, reason = shown.origin, shown.reason
    for attempt in failed:
        preferred = first_fault(score for score in attempt.scores if score.metric in metrics)
        if preferred and preferred.score and not attempt.app_error:
            shown, fault, reason = attempt, preferred, f"{preferred.score.metric}: {preferred.score.reason}"
            break
    turn = fault.turn if fault else None
    return GoldenResult(
        golden_id=shown.golden_id,
        input=shown.case.expected.scenario or shown.case.input,
        passed=len(attempts) - len(missed),
        attempts=len(attempts),
        unchecked=len(missed) - len(failed),
        unscored=bool(missed) and not failed,
        reason=reason,
        stage=fault.score.stage if fault and fault.score else None,
        turn=turn,
        trace_id=shown.trace_ids[:turn][-1] if shown.trace_ids else None,
    )
