"""`spanscore sql`"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import click
import msgspec

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Spool, Store, recipes, spool_result
from spanscore_console.options.common import db_option, format_option
from spanscore_console.rows import write_rows


@click.command()
@click.argument("query", required=False)
@click.option("--file", "-f", type=click.File("rb"), help="Read the query from a file.")
@click.option("--recipe", type=click.Choice(list(recipes())), metavar="NAME", help=f"One of {', '.join(recipes())}.")
@click.option("--write", is_flag=True, help="Allow changes and the use of files. The statements are one transaction.")
@format_option
@db_option
def command(
    query: str | None, file: BinaryIO | None, recipe: str | None, write: bool, row_format: str, db: Path | None
) -> None:
    """Run QUERY, in DuckDB's SQL. With - or no QUERY, it is read from standard input.

    The main tables are spans, traces, llm_calls, tool_calls, retrievals, sessions and scores; `describe traces` lists
    the columns of one.
    """
    if sum(source is not None for source in (query, file, recipe)) > 1:
        raise click.UsageError("give only one of QUERY, --file and --recipe")
    store = Store(db)
    sql = recipes()[recipe].sql if recipe else _query_text(query, file)
    if "failure" in sql.lower():  # any other query is spared the import
        from spanscore_scorer.failures import refresh_for

        refresh_for(store, sql)
    with Spool() as spool:
        with store.write(files=True) if write else store.read() as con:
            columns = spool_result(con, sql, spool, write=write)
        as_json = [index for index, (_, kind) in enumerate(columns) if row_format == "jsonl" and kind == "JSON"]
        if columns:
            write_rows([name for name, _ in columns], _with_json(spool, as_json) if as_json else spool, row_format)


def _query_text(query: str | None, file: BinaryIO | None) -> str:
    if query is not None and query != "-":
        return query
    source = file or sys.stdin.buffer
    if source.isatty() and query is None:
        raise click.UsageError('give a query, such as: spanscore sql "from traces limit 10"')
    try:
        return source.read().decode("utf-8-sig")
    except UnicodeError as error:
        raise SpanscoreError(f"the query is not UTF-8 text: {error}") from error


def _with_json(rows: Iterable[tuple[Any, ...]], indexes: list[int]) -> Iterator[list[object]]:
    for row in rows:
        cells = list(row)
        for index in indexes:
            # DuckDB's JSON may span lines, or hold a bare NaN, which stays text.
            with suppress(msgspec.DecodeError, RecursionError):
                cells[index] = row[index] and msgspec.Raw(msgspec.json.format(row[index], indent=-1))
        yield cells
