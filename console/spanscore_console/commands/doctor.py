"""`spanscore doctor`."""

from pathlib import Path

import click

from spanscore_collector.doctor import Service, examine, store_notes
from spanscore_collector.store import Selection, Store
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import db_option, format_option, since_option, where_option
from spanscore_console.rows import write_rows

COLUMNS = ("service", "dialects", "traces", "cases", "field", "problem", "lacking", "rules_out", "fix", "example")
NO_CASES = "no span is a model call, tool, retriever or agent"
NO_CASES_FIX = "if it calls a model, instrument its client, or name its spans under [mapping.spans] in spanscore.toml"


def _rows(service: Service) -> list[tuple[object, ...]]:
    head = (service.name, service.dialects, service.traces, service.cases)
    if not service.cases:
        return [(*head, "cases", NO_CASES, None, (), NO_CASES_FIX, None)]
    found: list[tuple[object, ...]] = [
        (*head, f.field, f.problem, f.cases, f.rules_out, f.fix, f.example) for f in service.findings
    ]
    return found or [(*head, None, None, 0, (), None, None)]


def _describe(service: Service) -> str:
    dialects = ", ".join(service.dialects) or "none"
    lines = [
        f"{service.name or '(no service.name)'}",
        f"  dialects: {dialects}; traces examined: {service.traces:,}; cases: {service.cases:,}",
    ]
    if not service.cases:
        lines += [f"  - {NO_CASES}", f"      fix: {NO_CASES_FIX}"]
    elif not service.findings:
        lines.append("  nothing is missing")
    for finding in service.findings:
        lines += [
            f"  - {finding.problem}: {finding.cases:,} of {service.cases:,}, such as {finding.example}",
            f"      rules out: {', '.join(finding.rules_out)}",
            f"      fix: {finding.fix}",
        ]
    return "\n".join(for_terminal(line.replace("\n", " ")) for line in lines)


@click.command("doctor")
@click.option(
    "--latest", type=click.IntRange(1), default=500, show_default=True, metavar="N", help="Traces for each service."
)
@where_option
@since_option
@format_option
@db_option
def command(latest: int, where: str | None, since: str | None, row_format: str, db: Path | None) -> None:
    """Say what each service's traces lack, which metrics that rules out, and the setting that fixes it."""
    store = Store(db)
    services = examine(store, Selection(where, since), latest=latest)
    if row_format == "table":
        click.echo("\n\n".join(map(_describe, services)) or "There are no traces to examine.")
    else:
        write_rows(COLUMNS, [row for service in services for row in _rows(service)], row_format)
    for note in store_notes(store):
        click.echo(for_terminal(note), err=row_format != "table")
