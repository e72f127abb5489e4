from support.tracing import tracing  # noqa: F401
