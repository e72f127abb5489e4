"""The HTTP API. Only `gateway` is loaded by the server; the rest runs in a process of its own, started on first use."""
