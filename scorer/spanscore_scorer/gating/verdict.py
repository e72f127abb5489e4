"""The gate's answer. It is plain data: `msgspec.to_builtins` or `msgspec.json.encode` gives all of it."""

from typing import Literal

from msgspec import Struct

from spanscore_scorer.results.rates import Rate
from spanscore_scorer.results.run_view import GoldenResult
from spanscore_scorer.statistics.comparison import Verdict

Measure = Literal["cost", "tokens", "latency"]
MEASURES: tuple[Measure, ...] = ("cost", "tokens", "latency")


class Check(Struct, frozen=True, kw_only=True):
    name: str
    """What was checked: complete, scored, applies, unread, minimum, baseline, coverage, goldens, judge, cost
    or latency."""
    metric: str | None = None
    """None for the run as a whole."""
    verdict: Verdict
    message: str
    """Holds no text from the traces or the goldens; `detail` may."""
    detail: str | None = None


class MetricChange(Struct, frozen=True, kw_only=True):
    """The rates are means over the goldens that both runs have a verdict on."""

    metric: str | None
    verdict: Verdict
    goldens: int
    baseline_rate: float
    rate: float
    difference: float
    low: float
    high: float
    """The 95% interval of the difference."""
    p_value: float
    """For a drop, corrected for the other metrics."""


class UsageChange(Struct, frozen=True, kw_only=True):
    """Means for one attempt, over the goldens for which both runs know the amount. Crashes are left out."""

    measure: Measure
    """Cost is in US dollars, tokens are input and output together, and latency is in milliseconds."""
    goldens: int
    baseline_mean: float
    mean: float
    change: float | None
    """As a share of the baseline's: 0.2 is 20% more. None for a rise from zero."""
    low: float | None
    high: float | None
    """The 95% interval of the change; None if one attempt is all there is, or the baseline's mean is zero."""


class Flip(Struct, frozen=True, kw_only=True):
    """A golden that does worse, or better, than in the baseline."""

    golden: GoldenResult
    baseline_passed: int
    baseline_attempts: int
    metrics: tuple[str, ...]
    """Those that moved this way."""


class BaselineComparison(Struct, frozen=True, kw_only=True):
    run_id: str
    """The run that the baseline was made from."""
    git_commit: str | None
    tolerance: float
    changes: list[MetricChange]
    usage: list[UsageChange] = []
    regressed: list[Flip]
    improved: list[Flip]
    added: list[str]
    removed: list[str]
    edited: list[str]
    """Ids of goldens that are not compared: new ones, missing ones, and those with another input or expectations."""
    more_repeats: int | None
    more_goldens: int | None
    """About how many more of either would settle an inconclusive difference; None if none would, or none is open."""


class Decision(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    """That of the worst check: fail, else inconclusive, else pass."""
    run_id: str
    run_name: str | None
    checks: list[Check]
    rates: list[Rate]
    first_stages: dict[str, int]
    goldens: list[GoldenResult]
    comparison: BaselineComparison | None

    @property
    def passed(self) -> bool:
        """False also if it is inconclusive."""
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        """So that `assert gate(...)` cannot hold by accident."""
        return self.passed
