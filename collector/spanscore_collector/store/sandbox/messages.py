"""What the sandbox's two processes tell each other, as JSON."""

from msgspec import Struct

Cell = str | int | float | bool | None


class Limits(Struct, frozen=True, kw_only=True):
    seconds: float = 5.0
    """For the query itself. Writers wait for as long as it runs."""
    wait_seconds: float = 5.0
    """For its turn at the database."""
    rows: int = 1000
    cell_characters: int = 10_000
    total_characters: int = 16 * 2**20
    memory_mb: int = 512


class Request(Struct, frozen=True):
    database: str
    sql: str
    limits: Limits


class Answer(Struct, frozen=True, tag=True):
    columns: list[str]
    types: list[str]
    """DuckDB's names for them."""
    rows: list[list[Cell]]
    """Lists and structs are JSON text. Times, decimals, NaN and the like are text too."""
    rows_cut: bool
    """The result has more rows than these."""
    cells_cut: bool
    """Some cell was too long, and ends in an ellipsis."""
    seconds: float


class Failure(Struct, frozen=True, tag=True):
    message: str
    busy: bool = False
