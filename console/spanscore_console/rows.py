"""Writes rows as an aligned table, JSON lines or CSV, without holding them all in memory."""

import csv
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import islice
from types import SimpleNamespace
from typing import TextIO

import msgspec
from rich.cells import cell_len, set_cell_size

from spanscore_console.escaping import for_json_line, for_spreadsheet, for_terminal

Row = Sequence[object]

ROWS_AT_ONCE = 1000
NARROWEST_CUT_COLUMN = 32  # a trace id stays whole, so it can be copied
WIDEST_PADDING = 80
GAP = "  "

_encoder = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
# With "\n" as its line ending, csv would leave a cell that holds "\r" unquoted.
_AS_UNIX_LINE = SimpleNamespace(write=lambda line: line.removesuffix("\r\n") + "\n")


def write_rows(columns: Sequence[str], rows: Iterable[Row], row_format: str, out: TextIO | None = None) -> None:
    writer, rest = RowWriter(columns, row_format, out), iter(rows)
    writer.write(list(islice(rest, ROWS_AT_ONCE)))
    while batch := list(islice(rest, ROWS_AT_ONCE)):
        writer.write(batch)


class RowWriter:
    """Takes rows in batches. The first brings the header, and sets the widths of a table."""

    def __init__(self, columns: Sequence[str], row_format: str, out: TextIO | None = None) -> None:
        self._columns = columns
        self._format = {"table": self._table, "jsonl": self._jsonl, "csv": self._csv}[row_format]
        self._out = out
        self._on_screen = (out or sys.stdout).isatty()
        self._started = False

    def write(self, rows: Sequence[Row]) -> None:
        (self._out or sys.stdout).write(self._format(rows))  # looked up each time, as a progress bar redirects it
        self._started = True

    def _jsonl(self, rows: Sequence[Row]) -> str:
        keys = list(_distinct(self._columns))
        return for_json_line(_encoder.encode_lines([dict(zip(keys, row, strict=True)) for row in rows]).decode())

    def _csv(self, rows: Sequence[Row]) -> str:
        text = "".join(map(_csv_line, rows if self._started else [self._columns, *rows]))
        return for_terminal(text) if self._on_screen else text

    def _table(self, rows: Sequence[Row]) -> str:
        """On a screen, long cells are cut to fit. In a pipe or file nothing is cut."""
        lines = [_table_cells(row) for row in rows]
        if not self._started:
            header = _table_cells(self._columns)
            widths = [max(map(cell_len, column)) for column in zip(header, *lines, strict=True)]
            self._widths = _fitted(widths) if self._on_screen else [min(width, WIDEST_PADDING) for width in widths]
            self._numeric = [any(_is_number(row[index]) for row in rows) for index in range(len(header))]
            lines = [header, ["-" * width for width in self._widths], *lines]
        return "".join(GAP.join(map(self._padded, line, self._widths, self._numeric)).rstrip() + "\n" for line in lines)

    def _padded(self, text: str, width: int, right: bool) -> str:
        room = width - (len(text) if text.isascii() else cell_len(text))
        if room < 0 and self._on_screen and width >= NARROWEST_CUT_COLUMN:
            return set_cell_size(text, width - 1) + "…"
        return " " * room + text if right else text + " " * room


def cell_text(value: object) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case bool() | list() | tuple() | dict() | msgspec.Raw() | msgspec.Struct():
            return _encoder.encode(value).decode()
        case bytes():
            return value.hex()
        case _:
            return str(value)


def _csv_line(row: Row) -> str:
    cells = [for_spreadsheet(value) if isinstance(value, str) else cell_text(value) for value in row]
    line: str = csv.writer(_AS_UNIX_LINE).writerow(cells)
    return line


def _distinct(columns: Sequence[str]) -> Iterator[str]:
    """A join can give two columns one name, and a JSON object would keep only the last."""
    seen: Counter[str] = Counter()
    for name in columns:
        yield f"{name}:{seen[name]}" if seen[name] else name
        seen[name] += 1


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _table_cells(row: Row) -> list[str]:
    texts = map(_table_text, row)
    return [
        text if text.isprintable() else for_terminal(text).replace("\n", "\\n").replace("\t", " ") for text in texts
    ]


def _table_text(value: object) -> str:
    match value:
        case str():
            return value
        case float():
            return f"{value:.4g}" if abs(value) < 1 else str(round(value, 3)).removesuffix(".0")
        case datetime():
            return value.isoformat(" ", "milliseconds")
        case _:
            return cell_text(value)


def _fitted(widths: list[int]) -> list[int]:
    room = shutil.get_terminal_size().columns - len(GAP) * (len(widths) - 1)
    caps = range(room, NARROWEST_CUT_COLUMN, -1)
    cap = next((cap for cap in caps if sum(min(width, cap) for width in widths) <= room), NARROWEST_CUT_COLUMN)
    return [min(width, cap) for width in widths]
