"""`spanscore serve`"""

import math
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
from msgspec import structs

from spanscore.errors import SpanscoreError
from spanscore.paths import CONFIG_NAME, database_path, find_config
from spanscore_collector.otlp import MIB
from spanscore_collector.receivers import DEFAULT_MAX_BYTES, Access, Retention, is_loopback
from spanscore_collector.store import parse_time
from spanscore_console.commands.import_ import redact_option
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import EXISTING_FILE, db_option
from spanscore_console.options.erasing import check_age, include_kept_option, max_size_option
from spanscore_console.server.collector import Settings, run_collector
from spanscore_console.server.listening import read_tls
from spanscore_scorer.service import DEFAULT_DAILY_BUDGET, ServiceSettings

PORT = click.IntRange(0, 65535)


@click.command("serve", context_settings={"show_default": True})
@db_option
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs --token.")
@click.option("--port", type=PORT, default=4318, help="For HTTP. 0 takes a free port.")
@click.option("--grpc-port", type=PORT, default=4317, help="For gRPC. 0 takes a free port.")
@click.option("--no-grpc", is_flag=True, help="Receive by HTTP only.")
@click.option("--token", envvar="SPANSCORE_TOKEN", show_envvar=True, help="What senders must show. It cannot read.")
@click.option("--read-token", envvar="SPANSCORE_READ_TOKEN", show_envvar=True, help="What readers must show.")
@click.option("--tls-cert", type=EXISTING_FILE, help="A PEM certificate chain, for both ports.")
@click.option("--tls-key", type=EXISTING_FILE, help="Its PEM key.")
@redact_option
@click.option("--retention", metavar="AGE", callback=check_age, help="Keep erasing older traces, such as 30d or 6mo.")
@max_size_option
@include_kept_option
@click.option(
    "--max-backlog",
    type=click.IntRange(min=1),
    default=DEFAULT_MAX_BYTES // MIB,
    metavar="MIB",
    help="Senders get 503 while this much waits to be stored.",
)
@click.option("--collection", metavar="NAME", help="Score traffic with this set of metrics as it arrives.")
@click.option(
    "--config", type=EXISTING_FILE, help=f"Collections. Default: {CONFIG_NAME} here, else beside the database."
)
@click.option("--judge", "judge_model", metavar="MODEL", help="For judged metrics and the API's simulated user.")
@click.option("--judge-url", metavar="URL", help="An OpenAI-compatible endpoint. Default: $OPENAI_BASE_URL.")
@click.option("--judge-concurrency", type=click.IntRange(1), default=16, metavar="N")
@click.option("--sample", type=float, default=1.0, metavar="RATE", help="The share of the traffic that is judged.")
@click.option(
    "--daily-budget",
    type=click.FloatRange(0),
    metavar="USD",
    help=f"For the judge, API calls included. Default: {DEFAULT_DAILY_BUDGET:g}. inf lifts it.",
)
@click.option("--idle", default="10m", metavar="AGE", help="A conversation is scored once it is quiet for this long.")
@click.option("--catch-up", default="24h", metavar="AGE", help="Traffic that arrived longer ago is left unscored.")
@click.option("--webhook", metavar="URL", envvar="SPANSCORE_WEBHOOK", show_envvar=True, help="Gets drops and causes.")
def command(
    db: Path | None,
    host: str,
    port: int,
    grpc_port: int,
    no_grpc: bool,
    token: str | None,
    read_token: str | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    redact: tuple[str, ...],
    retention: str | None,
    max_bytes: int | None,
    include_kept: bool,
    max_backlog: int,
    **scoring: Any,
) -> None:
    """Receive OTLP traces and logs over HTTP and gRPC, serve the pages and the API, and score traffic.

    A request is acknowledged once it is safely on disk. Other commands can use the database meanwhile.
    """
    settings = Settings(
        db=database_path(db),
        host=host,
        port=port,
        grpc_port=None if no_grpc else grpc_port,
        access=Access(send_token=token, read_token=read_token),
        tls=read_tls(tls_cert, tls_key),
        redact=redact,
        max_backlog_bytes=max_backlog * MIB,
        retention=Retention(None if retention is None else _seconds("--retention", retention), max_bytes, include_kept),
        service=_service(database_path(db), redact=redact, **scoring),
    )
    run_collector(settings, _say)


def _say(line: str) -> None:
    with suppress(OSError):  # a log that has closed or filled its disk must not stop the thread that writes to it
        click.echo(for_terminal(line), err=True)


def _service(database: Path, *, config: Path | None, idle: str, catch_up: str, **options: Any) -> ServiceSettings:
    service = ServiceSettings(
        db=str(database),
        config=str((config or find_config(database)).resolve()),
        idle_seconds=_seconds("--idle", idle),
        catch_up_seconds=_seconds("--catch-up", catch_up),
        **options,
    )
    if service.judge_model is None and (service.judge_url or service.daily_budget is not None or service.sample != 1):
        raise click.UsageError("--judge-url, --daily-budget and --sample need --judge MODEL: free metrics score all.")
    if service.collection is None and service.sample != 1:
        raise click.UsageError("--sample needs --collection NAME.")
    return structs.replace(service, daily_budget=_daily_budget(service))


def _daily_budget(service: ServiceSettings) -> float | None:
    if service.daily_budget is not None or service.judge_model is None:
        return None if service.daily_budget == math.inf else service.daily_budget
    from spanscore_scorer.judging import Judge

    judge = Judge(service.judge_model, base_url=service.judge_url, config=Path(service.config))
    if judge.tariff().is_known:
        return DEFAULT_DAILY_BUDGET
    if is_loopback(urlsplit(judge.url).hostname or ""):
        return None
    raise SpanscoreError(
        f"{service.judge_model} has no known price, so its spending cannot be capped: give it one under [prices] in "
        "spanscore.toml, or pass --daily-budget inf"
    )


def _seconds(option: str, age: str) -> float:
    seconds = 0.0
    if age[:1].isdigit() and age[-1:].islower():
        cutoff = parse_time(age)
        seconds = (datetime.now(UTC) - cutoff).total_seconds()
    if seconds < 1:
        raise SpanscoreError(f"{option} takes an age of a second or more, such as 12h or 30d, not {age!r}")
    return seconds
