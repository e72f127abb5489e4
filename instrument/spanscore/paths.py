"""Where a store's files are."""

import os
from pathlib import Path

DEFAULT_DATABASE = "spanscore.duckdb"
CONFIG_NAME = "spanscore.toml"


def database_path(db: str | os.PathLike[str] | None = None) -> Path:
    """The given path, else $SPANSCORE_DB, else spanscore.duckdb here. Absolute, so a later chdir does not move it."""
    return Path(db or os.environ.get("SPANSCORE_DB") or DEFAULT_DATABASE).expanduser().resolve()


def inbox_path(database: Path) -> Path:
    """The folder where OTLP requests wait until some process opens the database."""
    return database.with_name(database.name + ".inbox")


def verdict_cache_path(database: Path) -> Path:
    """The judge's cached replies. Deleting the file loses no score."""
    return database.with_name(database.name + ".verdicts")


def config_path(database: Path) -> Path:
    """Beside the database, so that every process that drains the inbox reads spans in the same way."""
    return database.with_name(CONFIG_NAME)


def find_config(database: Path) -> Path:
    """Where collections of metrics are looked for: the current folder, else beside the database."""
    return Path(CONFIG_NAME) if Path(CONFIG_NAME).exists() else config_path(database)
