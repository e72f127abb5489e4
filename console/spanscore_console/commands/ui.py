"""`spanscore ui`"""

import threading
import webbrowser
from pathlib import Path

import click

from spanscore.errors import SpanscoreError
from spanscore_collector.receivers import Access, is_loopback
from spanscore_collector.store import Store
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import EXISTING_FILE, db_option
from spanscore_console.server.app import create_app
from spanscore_console.server.listening import WebServer, listen, on_stop_signal, read_tls
from spanscore_console.server.pages import Pages


@click.command("ui", context_settings={"show_default": True})
@db_option
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs --read-token.")
@click.option("--port", type=click.IntRange(0, 65535), default=4319, help="0 takes a free port.")
@click.option("--read-token", envvar="SPANSCORE_READ_TOKEN", show_envvar=True, help="What readers must show.")
@click.option("--tls-cert", type=EXISTING_FILE, help="A PEM certificate chain.")
@click.option("--tls-key", type=EXISTING_FILE, help="Its PEM key.")
@click.option("--open/--no-open", "in_browser", default=True, help="Open the pages in a browser.")
def command(
    db: Path | None,
    host: str,
    port: int,
    read_token: str | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    in_browser: bool,
) -> None:
    """Open the web pages, without the receivers. Other commands can use the database meanwhile."""
    if not (is_loopback(host) or read_token):
        raise SpanscoreError(
            f"other machines can reach {host or 'that address'}, so readers must have a token: "
            "set SPANSCORE_READ_TOKEN or --read-token"
        )
    access = Access(read_token=read_token)
    tls = read_tls(tls_cert, tls_key)
    with listen(host, port, option="--port") as listener:
        store = Store(db, create=db is None)  # a mistyped --db must not look like lost data
        store.check()
        pages = Pages(store.path)
        pages.start_loading()
        app = create_app(access, health=lambda: {"status": "ok"}, reader_routes=[pages])
        server = WebServer(app, listener, tls=tls)
        on_stop_signal(server.stop)
        if not (is_loopback(host) or tls):
            click.echo("Warning: without TLS, here or in a proxy, the token and the traces travel in clear.", err=True)
        click.echo(for_terminal(f"Reading {store.path}\nPages on {server.url} (Ctrl-C stops them)"), err=True)
        if in_browser and is_loopback(host):
            # A terminal browser would not return until it is closed, and needs the server meanwhile.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.run()
