"""The rows of a CSV or Parquet file."""

import csv
import glob
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import Raw

from spanscore_collector.importing.exports.fields import Record
from spanscore_collector.otlp.decode import BadRequest
from spanscore_collector.otlp.json_text import load_record

_ROWS_AT_ONCE = 256


def csv_rows(file: Any, encoding: str, most_bytes: int) -> Iterator[tuple[Record, int]]:
    """Each row, with None for an empty cell, and its size."""
    csv.field_size_limit(max(most_bytes, csv.field_size_limit()))
    with io.TextIOWrapper(file, encoding, errors="replace", newline="") as text:
        header = text.readline(most_bytes)
        delimiter = max(",;\t", key=header.count)  # a spreadsheet may have saved it again
        reader = csv.DictReader(chain([header], text), delimiter=delimiter, strict=True)
        try:
            for row in reader:
                cells = {name: cell or None for name, cell in row.items() if name}
                yield cells, sum(len(cell) for cell in cells.values() if cell)
        except csv.Error as error:
            raise BadRequest(f"line {reader.line_num}: not valid CSV ({error})") from error


def parquet_rows(path: Path) -> Iterator[tuple[Record, int]]:
    import duckdb

    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as con:
            con.execute("SELECT to_json(row) FROM read_parquet(?) AS row", [glob.escape(str(path.absolute()))])
            while rows := con.fetchmany(_ROWS_AT_ONCE):
                yield from ((load_record(Raw(text)), len(text)) for (text,) in rows)
    except duckdb.Error as error:
        raise BadRequest("not a Parquet file, or damaged") from error
