"""A gate's result in plain words, for a terminal or a failed assertion."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import floor, log10
from typing import TypeVar

from spanscore_scorer.gating.verdict import Check, Decision, Flip, Measure, UsageChange
from spanscore_scorer.results.phrases import stage_name
from spanscore_scorer.results.run_view import GoldenResult, failing
from spanscore_scorer.wording import counted

T = TypeVar("T")

MOST_SHOWN = 20
HEADLINES = {"pass": "Gate passed", "fail": "Gate failed", "inconclusive": "Gate inconclusive"}
USAGE_COLUMNS = ("per attempt", "baseline", "this run", "change", "95% interval", "goldens")

_JOINERS = "\u200c\u200d"  # invisible, but part of Persian words and of emoji


def printable(text: str, width: int = 400) -> str:
    """One line that neither a terminal nor an XML parser can take for anything but text."""
    line = " ".join(text[: width * 4].split())
    if len(line) > width or len(text) > width * 4:
        line = line[: width - 1] + "…"
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() or c in _JOINERS else c.encode("unicode_escape").decode() for c in line)


def metric_name(metric: str | None) -> str:
    return "overall" if metric is None else printable(metric, 80)


def stages_text(stages: Mapping[str, int]) -> str:
    return ", ".join(f"{stage_name(stage)} ({n:,})" for stage, n in stages.items())


def place_of(golden: GoldenResult) -> str:
    """Where it went wrong, as a prefix for the reason."""
    parts = [golden.stage and f"stage {golden.stage.replace('_', ' ')}", golden.turn and f"turn {golden.turn}"]
    return f"[{', '.join(part for part in parts if part)}] " if any(parts) else ""


def tally_of(item: GoldenResult | Flip) -> str:
    if isinstance(item, Flip):
        return f"{tally_of(item.golden)}, was {item.baseline_passed} of {item.baseline_attempts}"
    return f"passed {item.passed} of {item.attempts}" + f", {item.unchecked} unchecked" * bool(item.unchecked)


def golden_lines(item: GoldenResult | Flip) -> Iterator[str]:
    golden = item.golden if isinstance(item, Flip) else item
    asked = f'"{printable(golden.input, 100)}" ' if golden.input else ""
    yield f"{asked}(golden {printable(golden.golden_id, 120)}): {tally_of(item)}"
    if golden.reason:
        yield f"  {place_of(golden)}{printable(golden.reason)}"
        if isinstance(item, Flip) and item.metrics:
            yield f"  moved on {', '.join(map(metric_name, item.metrics))}"
        if golden.trace_id:
            yield f"  trace {printable(golden.trace_id)}"


def section(title: str, items: Sequence[T], lines_of: Callable[[T], Iterator[str]]) -> Iterator[str]:
    if items:
        yield from ("", f"{title} ({len(items):,}):")
        yield from (f"  {line}" for item in items[:MOST_SHOWN] for line in lines_of(item))
        if len(items) > MOST_SHOWN:
            yield f"  and {len(items) - MOST_SHOWN:,} more"


def listings(result: Decision) -> dict[str, Sequence[GoldenResult | Flip]]:
    """The goldens worth a look, by heading. Each is listed once."""
    if (comparison := result.comparison) is None:
        return {"Goldens that did not pass": failing(result.goldens)}
    flipped = {flip.golden.golden_id for flip in (*comparison.regressed, *comparison.improved)}
    return {
        "Worse than the baseline": comparison.regressed,
        "Better than the baseline": comparison.improved,
        "Other goldens that did not pass": [one for one in failing(result.goldens) if one.golden_id not in flipped],
    }


def advice(result: Decision) -> str | None:
    if (comparison := result.comparison) is None or result.verdict != "inconclusive":
        return None
    ways = [
        comparison.more_repeats and f"{counted(comparison.more_repeats, 'more repeat')} in both runs",
        comparison.more_goldens and counted(comparison.more_goldens, "more golden"),
    ]
    return f"About {', or '.join(way for way in ways if way)} would settle it." if any(ways) else None


def usage_cells(usage: UsageChange) -> tuple[str, str, str, str, str, str]:
    """Under USAGE_COLUMNS."""
    before, after = (_amount(usage.measure, mean) for mean in (usage.baseline_mean, usage.mean))
    change = "from nothing" if usage.change is None else _change(usage.change)
    interval = "-" if usage.low is None or usage.high is None else f"{_change(usage.low)} to {_change(usage.high)}"
    return usage.measure, before, after, change, interval, f"{usage.goldens:,}"


def usage_line(usage: UsageChange) -> str:
    measure, before, after, change, interval, _ = usage_cells(usage)
    within = "" if usage.low is None else f"; 95% interval {interval}"
    return f"{measure} {before} to {after} an attempt on {counted(usage.goldens, 'golden')} ({change}{within})"


def _amount(measure: Measure, amount: float) -> str:
    if measure == "tokens":
        return f"{amount:,.0f}"
    if measure == "latency":
        return f"{amount:.3g} ms" if amount < 999 else f"{amount / 1000:,.2f} s"
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.{2 - floor(log10(amount))}f}"


def _change(share: float) -> str:
    return f"{share + 1:,.1f} times" if share >= 1 else f"{share:+z.1%}"


def check_line(check: Check) -> str:
    detail = f" {printable(check.detail)}" if check.detail else ""
    return f"{metric_name(check.metric)}: {check.message}{detail}"


def as_text(result: Decision) -> str:
    name = f" ({printable(result.run_name, 80)})" if result.run_name else ""
    against = f" against {printable(result.comparison.run_id)}" if result.comparison else ""
    lines = [f"{HEADLINES[result.verdict]}: run {result.run_id}{name}{against}"]
    width = max(len(check.verdict) for check in result.checks)
    lines += [f"  {check.verdict.upper():{width}}  {check_line(check)}" for check in result.checks]
    if settling := advice(result):
        lines.append(settling)
    checked = {check.name for check in result.checks}
    if usage := [one for one in (result.comparison.usage if result.comparison else ()) if one.measure not in checked]:
        lines += ["", "Cost and speed, which no check limits:", *(f"  {usage_line(one)}" for one in usage)]
    if result.first_stages:
        lines += ["", f"Where the failures start: {stages_text(result.first_stages)}"]
    for title, items in listings(result).items():
        lines += section(title, items, golden_lines)
    return "\n".join(lines)
