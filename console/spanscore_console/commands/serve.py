"""`spanscore serve`"""

from datetime import UTC, datetime
from pathlib import Path

import click

from spanscore.errors import SpanscoreError
from spanscore_collector.otlp.limits import MIB
from spanscore_collector.receivers.access import Access
from spanscore_collector.receivers.backlog import DEFAULT_MAX_BYTES
from spanscore_collector.store.selection import parse_time
from spanscore_console.commands.import_ import redact_option
from spanscore_console.escaping import for_terminal
from spanscore_console.options import EXISTING_FILE, db_option
from spanscore_console.server.collector import Settings, run_collector
from spanscore_console.server.listening import Tls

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
@click.option("--retention", metavar="AGE", help="Keep erasing the traces that are older than this, such as 30d.")
@click.option(
    "--max-backlog",
    type=click.IntRange(min=1),
    default=DEFAULT_MAX_BYTES // MIB,
    metavar="MIB",
    help="Senders get 503 while this much waits to be stored.",
)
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
    max_backlog: int,
) -> None:
    """Receive OTLP traces and logs over HTTP and gRPC.

    A request is acknowledged once it is safely on disk. Other commands can use the database meanwhile.
    """
    if bool(tls_cert) != bool(tls_key):
        raise SpanscoreError("--tls-cert and --tls-key go together")
    settings = Settings(
        db=db,
        host=host,
        port=port,
        grpc_port=None if no_grpc else grpc_port,
        access=Access(send_token=token, read_token=read_token),
        tls=Tls(tls_cert, tls_key) if tls_cert and tls_key else None,
        redact=redact,
        max_backlog_bytes=max_backlog * MIB,
        retention_seconds=None if retention is None else _seconds(retention),
    )
    run_collector(settings, lambda line: click.echo(for_terminal(line), err=True))


def _seconds(age: str) -> float:
    seconds = 0.0
    if age.endswith(tuple("smhdw")):
        cutoff = parse_time(age)
        seconds = (datetime.now(UTC) - cutoff).total_seconds()
    if seconds < 1:
        raise SpanscoreError(f"--retention takes an age of a second or more, such as 12h or 30d, not {age!r}")
    return seconds
