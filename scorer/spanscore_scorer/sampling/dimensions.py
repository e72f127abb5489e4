"""What traffic can be split by, for the strata of a sample and the groups of a trend."""

from typing import Any

from duckdb import DuckDBPyConnection

from spanscore.errors import SpanscoreError
from spanscore_collector.store.tables import identifier, literal

METADATA = "metadata."
_MODEL = "(SELECT arg_max(c.model, c.position) FROM llm_calls c WHERE c.trace_id = traces.trace_id)"


def dimension_sql(name: str) -> str:
    """A column of `traces`, "route" (its name), "model" (that of its last call) or "metadata.KEY", as text.

    A KEY with dots is tried as it stands, and then as a path into nested objects.
    """
    if name.startswith(METADATA):
        flat = "/" + name.removeprefix(METADATA).replace("~", "~0").replace("/", "~1")
        pointers = dict.fromkeys([flat, flat.replace(".", "/")])
        return f"coalesce({', '.join(f'(traces.metadata->>{literal(pointer)})' for pointer in pointers)})"
    if name == "model":
        return _MODEL
    return f"traces.{identifier('name' if name == 'route' else name)}::VARCHAR"


def metadata_value(metadata: dict[str, Any], key: str) -> Any:
    """What `dimension_sql` gives for "metadata.KEY", of a case that is in no store."""
    value: Any = metadata
    for part in [key] if key in metadata else key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def check_dimension(con: DuckDBPyConnection, name: str) -> None:
    columns = {column[0] for column in con.execute("FROM traces LIMIT 0").description}
    if not (name.startswith(METADATA) or name in ("route", "model") or name.lower() in columns):
        raise SpanscoreError(
            f"traffic cannot be split by {name!r}: give version, route, model, another column of `traces`, "
            f"or {METADATA}{name} for a key of the metadata"
        )
