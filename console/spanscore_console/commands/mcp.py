"""`spanscore mcp`."""

from importlib.util import find_spec
from pathlib import Path

import click

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Store
from spanscore_console.options.common import db_option


@click.command("mcp")
@db_option
def command(db: Path | None) -> None:
    """Serve the store to a coding agent over MCP, on standard input and output, for reading only."""
    if find_spec("mcp") is None or find_spec("mcp.server.mcpserver") is None:
        raise SpanscoreError("`spanscore mcp` needs version 2 of the MCP SDK: pip install 'spanscore[mcp]'")
    store = Store(db, timeout=30)
    store.check()
    from spanscore_console.mcp_server.server import build_server

    build_server(store).run("stdio")
