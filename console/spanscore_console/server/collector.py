"""Puts the parts of `spanscore serve` together, and starts and stops them in the right order."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError
from spanscore.inbox import waiting
from spanscore.paths import config_path, inbox_path
from spanscore.redaction.config import read_redactor
from spanscore_collector.receivers import Access, Backlog, Drainer, HttpReceiver, Intake, Retention, is_loopback
from spanscore_console.api.gateway import PREFIX, Gateway
from spanscore_console.server.app import create_app
from spanscore_console.server.heap import share_one_heap
from spanscore_console.server.listening import GRACE_SECONDS, Tls, WebServer, address, listen, on_stop_signal
from spanscore_console.server.pages import Pages
from spanscore_scorer.service import ScoringProcess, ServiceSettings


@dataclass(frozen=True, kw_only=True)
class Settings:
    db: Path
    host: str
    port: int
    grpc_port: int | None
    access: Access
    tls: Tls | None
    redact: tuple[str, ...]
    max_backlog_bytes: int
    retention: Retention
    service: ServiceSettings


def run_collector(settings: Settings, say: Callable[[str], None]) -> None:
    """Serves until SIGTERM or Ctrl-C, then stores what was acknowledged."""
    _check_exposure(settings, say)
    share_one_heap()
    redactor = read_redactor(config_path(settings.db), Path(settings.service.config), rules=settings.redact)
    with ExitStack() as running:
        listener = running.enter_context(listen(settings.host, settings.port, option="--port"))
        host = listener.getsockname()[0]
        if settings.grpc_port:
            listen(host, settings.grpc_port, option="--grpc-port").close()  # gRPC's own error does not give the cause
        scoring = _start_scoring(running, settings.service, say)
        intake = Intake(Backlog(inbox_path(settings.db), max_bytes=settings.max_backlog_bytes, say=say), redactor)
        routes = HttpReceiver(intake, settings.access).routes()
        api = Gateway(settings.service)
        running.callback(api.close)

        def health() -> dict[str, Any]:
            return {
                **intake.health(),
                "scoring": scoring.health() if scoring and settings.service.is_continuous else None,
            }

        pages = Pages(settings.db)
        app = create_app(settings.access, health=health, sender_routes=routes, reader_routes=[api.route(), pages])
        web = WebServer(app, listener, tls=settings.tls)
        if scoring:
            scoring.wait_until_ready()
        on_stop_signal(web.stop)

        # The stack unwinds in reverse: the receivers stop first, so that the last drain sees all that they accepted.
        drainer = Drainer(settings.db, say, settings.retention)
        running.callback(_store_the_rest, drainer, inbox_path(settings.db), say)
        grpc_address = _start_grpc(running, settings, intake, host)

        say(f"Storing in {settings.db}")
        if scoring:
            say(_describe_scoring(settings.service))
        if settings.access.read_token or not settings.access.send_token:
            pages.start_loading()
            say(f"Pages on {web.url}, API on {web.url}{PREFIX}")
        if grpc_address:
            say(f"OTLP/gRPC on {grpc_address}")
        say(f"OTLP/HTTP on {web.url}")
        web.run()
        if scoring:
            scoring.ask_to_stop()  # it winds down during the last drain


def _check_exposure(settings: Settings, say: Callable[[str], None]) -> None:
    if is_loopback(settings.host):
        return
    if not settings.access.send_token:
        raise SpanscoreError(
            f"other machines can reach {settings.host or 'that address'}, so senders must have a token: "
            "set SPANSCORE_TOKEN or --token, and SPANSCORE_READ_TOKEN or --read-token for readers"
        )
    if not settings.tls:
        say("Warning: without --tls-cert and --tls-key, or a proxy that adds TLS, tokens and spans travel in clear.")


def _start_scoring(running: ExitStack, service: ServiceSettings, say: Callable[[str], None]) -> ScoringProcess | None:
    if not service.is_continuous and service.judge_model is None:
        return None
    scoring = ScoringProcess(service, say)
    running.callback(scoring.stop)
    return scoring


def _describe_scoring(service: ServiceSettings) -> str:
    said = "Scoring only submitted runs" if service.collection is None else f"Scoring with {service.collection}"
    if service.judge_model is None:
        return said
    share = "" if service.collection is None else f" {service.sample * 100:g}% of the traffic,"
    cap = "with no spend cap" if service.daily_budget is None else f"for up to ${service.daily_budget:g} a day"
    return f"{said}; {service.judge_model} judges{share} {cap}"


def _start_grpc(running: ExitStack, settings: Settings, intake: Intake, host: str) -> str | None:
    if settings.grpc_port is None:
        return None
    from spanscore_collector.receivers import start_grpc

    tls = settings.tls
    pem = (tls.key.read_bytes(), tls.certificate.read_bytes()) if tls else None
    server, port = start_grpc(intake, settings.access, address(host, settings.grpc_port), key_and_certificate=pem)
    running.callback(lambda: server.stop(GRACE_SECONDS).wait())
    return address(host, port)


def _store_the_rest(drainer: Drainer, inbox: Path, say: Callable[[str], None]) -> None:
    on_stop_signal(drainer.abandon)
    drainer.finish()
    if left := len(waiting(inbox)):
        say(f"{left:,} request(s) wait in {inbox}. The next command that opens the database stores them.")
