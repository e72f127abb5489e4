"""How a rate and the start of a failure read, in the terminal, in a gate's report and on the pages alike."""

from spanscore_scorer.results.rates import Rate
from spanscore_scorer.wording import percent

_ORIGINS = {"none": "no one stage", "application": "crash or time-out"}


def rate_cells(rate: Rate) -> tuple[str, str, str]:
    """The rate, its interval, and what was not checked."""
    unchecked = f"{rate.unchecked:,} ({percent(rate.unchecked_share or 0)})" if rate.unchecked else "0"
    if rate.rate is None or rate.low is None or rate.high is None:
        return "-", "-", unchecked
    return percent(rate.rate), f"{percent(rate.low)} to {percent(rate.high)}", unchecked


def stage_name(origin: str | None) -> str:
    return _ORIGINS.get(origin := origin or "none", origin.replace("_", " "))
