"""How a rate and the start of a failure read, in the terminal, in a gate's report and on the pages alike."""

from collections.abc import Sequence

from spanscore_scorer.results.rates import Rate
from spanscore_scorer.tabular import Table
from spanscore_scorer.wording import percent

_COLUMNS = ["metric", "method", "pass rate", "95% interval", "passed", "failed", "unchecked", "not applicable"]
_ORIGINS = {"none": "no one stage", "application": "crash or time-out"}


def rate_cells(rate: Rate) -> tuple[str, str, str]:
    """The rate, its interval, and what was not checked."""
    unchecked = f"{rate.unchecked:,} ({percent(rate.unchecked_share or 0)})" if rate.unchecked else "0"
    if rate.rate is None or rate.low is None or rate.high is None:
        return "-", "-", unchecked
    return percent(rate.rate), f"{percent(rate.low)} to {percent(rate.high)}", unchecked


def rate_table(rates: Sequence[Rate]) -> Table:
    """Those of whole cases come last."""
    rows = []
    for rate in sorted(rates, key=lambda rate: rate.metric is None):
        share, interval, unchecked = rate_cells(rate)
        counts = [rate.passed, rate.failed, unchecked, rate.not_applicable if rate.metric else None]
        rows.append([rate.name, rate.method, share, interval, *counts])
    return Table(_COLUMNS, rows)


def stage_name(origin: str | None) -> str:
    return _ORIGINS.get(origin := origin or "none", origin.replace("_", " "))
