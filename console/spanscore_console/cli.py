"""The `spanscore` command. A subcommand's module is loaded only when it runs, which keeps start-up short."""

import io
import sys
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from spanscore.errors import SpanscoreError
from spanscore_console.escaping import for_terminal

SUMMARIES = {
    "demo": "Trace a small agent, find why it fails and prove a fix.",
    "trace": "Run a Python program with tracing on.",
    "serve": "Receive OTLP and serve the web pages.",
    "ui": "Open the web pages, without the receivers.",
    "import": "Store OTLP files, or other tools' exports.",
    "sql": "Query the store.",
    "cases": "List the test cases rebuilt from the traces.",
    "show": "Show one trace as a tree, with its scores.",
    "doctor": "Say what the traces lack, and how to record it.",
    "score": "Score stored traces, or cases from a file.",
    "download": "Fetch the model that checks faithfulness.",
    "dataset": "Keep goldens in the store.",
    "run": "Call an application on goldens and score its traces.",
    "gate": "Pass or fail a run, alone or against a baseline.",
    "report": "Write one self-contained HTML report.",
    "trends": "Show pass rates over time or by version.",
    "failures": "Group failures by their cause.",
    "feedback": "Show how well each metric predicts a thumbs-down.",
    "mcp": "Let a coding agent read the store.",
    "label": "Record people's verdicts.",
    "calibrate": "Compare scores with people's verdicts.",
    "export": "Write the store as Parquet or OTLP.",
    "backup": "Copy the database while it is in use.",
    "prune": "Erase traces by age, size, user or session.",
    "rederive": "Read the stored spans again, after a change of mapping or prices.",
}


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = import_module(f"spanscore_console.commands.{module}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # click looks for a near name among the commands loaded, which are none.
        if (
            args[0] not in SUMMARIES
            and not ctx.resilient_parsing
            and (near := get_close_matches(args[0], SUMMARIES, 1))
        ):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # data is UTF-8 whatever the locale; a screen shows what it can
            sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe leaves
        except (SpanscoreError, OSError) as error:
            raise BadInput(for_terminal(str(error))) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="spanscore")
def main() -> None:
    """Trace LLM applications, keep the spans in DuckDB and score each stage.

    Exit codes: 0 done, 1 gate failed, 2 bad usage or input, 3 gate inconclusive.
    """
