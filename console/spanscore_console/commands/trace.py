"""`spanscore trace`: runs a Python program with tracing on."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import click

from spanscore import bootstrap, settings
from spanscore.errors import SpanscoreError
from spanscore.redaction.redactor import Redactor
from spanscore_console.options.common import db_option


@click.command(context_settings={"allow_interspersed_args": False})
@db_option
@click.option("--endpoint", metavar="URL", help="Send to this OTLP collector instead of a database.")
@click.option("--service-name", metavar="NAME")
@click.option("--sample-rate", type=float, metavar="RATE", help="The share of traces to keep, from 0 to 1.")
@click.option("--redact", multiple=True, metavar="RULE", help="Also mask email, phone, card or a regular expression.")
@click.option("--no-content", is_flag=True, help="Record no prompts, arguments or results.")
@click.argument("program", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    db: Path | None,
    endpoint: str | None,
    service_name: str | None,
    sample_rate: float | None,
    redact: tuple[str, ...],
    no_content: bool,
    program: tuple[str, ...],
) -> None:
    """Run a Python program with tracing on, and no change to its code.

    \b
    spanscore trace -- python app.py
    spanscore trace --redact email -- uvicorn app:api
    """
    # Checked here, since Python only warns about an error at start-up and would run the program untraced.
    destination = settings.destination(db, endpoint, None)
    Redactor(redact)
    settings.sample_rate(sample_rate)
    arguments = {
        "db": str(destination) if db else None,
        "endpoint": endpoint,
        "service_name": service_name,
        "sample_rate": sample_rate,
        "redact": redact,
        "capture_content": False if no_content else None,
    }
    executable = shutil.which(program[0])
    if executable is None:
        raise SpanscoreError(f"{program[0]} is not a command. A script is run as: spanscore trace -- python app.py")
    search_path = [str(Path(bootstrap.__file__).parent), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        settings.SETTINGS_VARIABLE: json.dumps(arguments),
    }
    if isinstance(destination, Path):  # the same for a process that starts in another folder
        environment["SPANSCORE_DB"] = str(destination)
    if os.name == "nt":  # there, exec returns to the shell while the program still runs
        sys.exit(subprocess.call([executable, *program[1:]], env=environment))
    os.execve(executable, program, environment)  # signals, the terminal and the exit code are then the program's own
