"""A gate's result as Markdown for a pull request.

Every word from a trace, a golden or a name is put in a code span: that is the one place where GitHub makes no link,
image, @mention or #reference of it.
"""

import re
from collections.abc import Iterator, Sequence

from spanscore_scorer.gating.text import (
    HEADLINES,
    MOST_SHOWN,
    USAGE_COLUMNS,
    advice,
    listings,
    place_of,
    printable,
    stages_text,
    tally_of,
    usage_cells,
)
from spanscore_scorer.gating.verdict import Decision, Flip
from spanscore_scorer.results.phrases import rate_cells
from spanscore_scorer.results.run_view import GoldenResult

MOST_CHARS = 60_000
"""GitHub refuses a comment of more than 65,536."""

_ICONS = {"pass": "✅", "fail": "❌", "inconclusive": "❔"}


def as_markdown(result: Decision) -> str:
    text = "\n".join(_lines(result)) + "\n"
    return text if len(text) <= MOST_CHARS else text[: text.rindex("\n", 0, MOST_CHARS)] + "\n\n(cut for length)\n"


def _lines(result: Decision) -> Iterator[str]:
    name = f" ({_code(result.run_name)})" if result.run_name else ""
    against = f" against {_code(result.comparison.run_id)}" if result.comparison else ""
    yield from (f"## {_ICONS[result.verdict]} {HEADLINES[result.verdict]}", "")
    yield from (f"Run {_code(result.run_id)}{name}{against}", "")
    for check in result.checks:
        detail = f" {_code(check.detail)}" if check.detail else ""
        yield f"- {_ICONS[check.verdict]} {_metric(check.metric)}: {check.message}{detail}"
    if settling := advice(result):
        yield from ("", settling)
    yield from ("", *_rate_table(result))
    if result.comparison and result.comparison.usage:
        yield from ("", *_table(USAGE_COLUMNS, list(map(usage_cells, result.comparison.usage))))
    if result.first_stages:
        yield from ("", f"Where the failures start: {stages_text(result.first_stages)}")
    for title, items in listings(result).items():
        if items:
            yield from ("", f"### {title} ({len(items):,})", "")
            yield from (line for item in items[:MOST_SHOWN] for line in _golden(item))
        if len(items) > MOST_SHOWN:
            yield f"- and {len(items) - MOST_SHOWN:,} more"


def _rate_table(result: Decision) -> Iterator[str]:
    changes = {change.metric: change for change in result.comparison.changes} if result.comparison else {}
    header = ["metric", "pass rate", "95% interval", "unchecked", "not applicable"]
    rows = []
    for rate in result.rates:
        # A bar ends a cell even inside a code span.
        row = [_metric(rate.metric).replace("|", "¦"), *rate_cells(rate)]
        row += [str(rate.not_applicable)]
        if change := changes.get(rate.metric):
            row.append(f"{change.difference * 100:+.1f}")
        rows.append(row)
    return _table(header + ["change, points"] * bool(changes), rows)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return (f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _golden(item: GoldenResult | Flip) -> Iterator[str]:
    golden = item.golden if isinstance(item, Flip) else item
    yield f"- {_code(golden.input or golden.golden_id, 120)}: {tally_of(item)}"
    if golden.reason:
        trace = f" (trace {_code(golden.trace_id)})" if golden.trace_id else ""
        yield f"  - {place_of(golden)}{_code(golden.reason)}{trace}"


def _metric(metric: str | None) -> str:
    return "**overall**" if metric is None else _code(metric, 80)


def _code(text: str, width: int = 400) -> str:
    line = printable(text, width)
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"
