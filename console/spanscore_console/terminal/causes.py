"""The causes of failures, in a terminal."""

import shutil
import sys
import textwrap

import click

from spanscore_console.escaping import for_terminal
from spanscore_console.rows import write_rows
from spanscore_scorer.failures import Cause, Causes
from spanscore_scorer.wording import counted, percent


def print_causes(causes: Causes, limit: int | None = None, row_format: str = "table") -> None:
    if row_format != "table":
        write_rows(*Causes(causes[:limit]).table(), row_format)
    elif causes:
        shown = causes[:limit]
        click.echo("\n".join(map(described, shown)))
        total = f"{counted(sum(cause.count for cause in causes), 'failure')}, {counted(len(causes), 'cause')}"
        more = f" ({len(causes) - len(shown):,} are past --limit)" if len(shown) < len(causes) else ""
        click.echo(f"{total}{more}. Add an id to list its cases.")


def described(cause: Cause) -> str:
    """Two lines and not a row, since the title is what people read and must not be cut."""
    facts = [counted(cause.count, "conversation" if cause.conversations else "case")]
    if cause.share is not None and cause.low is not None and cause.high is not None:
        facts.append(f"{percent(cause.share)} of all ({percent(cause.low)} to {percent(cause.high)})")
    facts += [f"{cause.thumbs_down:,} thumbs-down"] * bool(cause.thumbs_down)
    facts += [f"concentrated in {cause.concentrated_in}"] * bool(cause.concentration)
    facts.append(f"seen {cause.first_seen:%Y-%m-%d %H:%M} to {cause.last_seen:%Y-%m-%d %H:%M}")
    width = max(60, shutil.get_terminal_size().columns) if sys.stdout.isatty() else sys.maxsize
    margin, status = " " * (len(cause.id) + 2), "" if cause.status == "steady" else f"[{cause.status}] "
    title, details = (
        textwrap.fill(for_terminal(text), width, initial_indent=margin, subsequent_indent=margin)
        for text in (status + cause.title, ", ".join(facts))
    )
    return f"{click.style(cause.id, bold=True)}{title[len(cause.id) :]}\n{click.style(details, dim=True)}\n"
