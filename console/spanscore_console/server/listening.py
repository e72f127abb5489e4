"""Opens the server's port and runs an application on it until a signal comes."""

import asyncio
import os
import signal
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from spanscore.errors import SpanscoreError
from spanscore_console.server.peer import IS_OWNER, is_own_account

GRACE_SECONDS = 10
"""How long the requests in progress get to finish at shutdown."""


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path

    def __post_init__(self) -> None:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise SpanscoreError(
                f"{self.certificate} and {self.key} must be a PEM certificate and its unencrypted key ({error})"
            ) from error


def read_tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if bool(certificate) != bool(key):
        raise SpanscoreError("--tls-cert and --tls-key go together")
    return Tls(certificate, key) if certificate and key else None


def listen(host: str, port: int, *, option: str) -> socket.socket:
    """Port 0 takes a free one. `option` is the command-line option to suggest if the port cannot be had."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise SpanscoreError(
            f"cannot listen on {address(host, port)}: {cause}; choose another {option} (0 takes a free one) or --host"
        ) from error


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _Connection(H11Protocol):
    """httptools is faster than h11, but drops the body of a request that offers an upgrade, as Java's do."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # From the socket, since a request's own idea of its client follows X-Forwarded-For.
        ends = [transport.get_extra_info(name) for name in ("peername", "sockname")]
        is_owner = partial(is_own_account, *(end[:2] for end in ends)) if all(ends) else lambda: False
        self.app_state = {IS_OWNER: cache(is_owner)}


class WebServer:
    def __init__(self, app: ASGIApp, listener: socket.socket, *, tls: Tls | None = None) -> None:
        self._listener = listener
        # Connections inherit this. asyncio sets it only on sockets that it made; without it a reply can wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"{'https' if tls else 'http'}://{address(*listener.getsockname()[:2])}"
        config = uvicorn.Config(
            app,
            http=_Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than exporters wait between batches
            timeout_graceful_shutdown=GRACE_SECONDS,
            ssl_certfile=tls.certificate if tls else None,
            ssl_keyfile=tls.key if tls else None,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Returns after `stop`, once the requests in progress have been answered."""
        self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True


def on_stop_signal(action: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: action())
