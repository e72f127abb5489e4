"""Writes rows as an aligned table, JSON lines or CSV, without holding them all in memory."""

import csv
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain, islice
from typing import TextIO

import msgspec
from rich.cells import cell_len, set_cell_size

from spanscore_console.escaping import for_json_line, for_spreadsheet, for_terminal

Row = Sequence[object]

ROWS_MEASURED = 1000
NARROWEST_CUT_COLUMN = 32  # a trace id stays whole, so it can be copied
WIDEST_PADDING = 80
GAP = "  "

_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def write_rows(columns: Sequence[str], rows: Iterable[Row], row_format: str, out: TextIO | None = None) -> None:
    writer = {"table": _write_table, "jsonl": _write_jsonl, "csv": _write_csv}[row_format]
    writer(columns, iter(rows), out or sys.stdout)


def cell_text(value: object) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case bool() | list() | tuple() | dict() | msgspec.Raw() | msgspec.Struct():
            return _encode(value).decode()
        case bytes():
            return value.hex()
        case _:
            return str(value)


def _write_jsonl(columns: Sequence[str], rows: Iterator[Row], out: TextIO) -> None:
    keys = list(_distinct(columns))
    while batch := list(islice(rows, ROWS_MEASURED)):
        lines = b"\n".join([_encode(dict(zip(keys, row, strict=True))) for row in batch])
        out.write(for_json_line(lines.decode()) + "\n")


def _distinct(columns: Sequence[str]) -> Iterator[str]:
    """A join can give two columns one name, and a JSON object would keep only the last."""
    seen: Counter[str] = Counter()
    for name in columns:
        yield f"{name}:{seen[name]}" if seen[name] else name
        seen[name] += 1


def _write_csv(columns: Sequence[str], rows: Iterator[Row], out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    on_screen = out.isatty()
    for row in chain([columns], rows):
        cells = [for_spreadsheet(value) if isinstance(value, str) else cell_text(value) for value in row]
        writer.writerow(map(for_terminal, cells) if on_screen else cells)


def _write_table(columns: Sequence[str], rows: Iterator[Row], out: TextIO) -> None:
    """On a screen, long cells are cut to fit. In a pipe or file nothing is cut."""
    first = list(islice(rows, ROWS_MEASURED))
    header, shown = _table_cells(columns), [_table_cells(row) for row in first]
    widths = [max(map(cell_len, column)) for column in zip(header, *shown, strict=True)]
    numeric = [any(_is_number(row[index]) for row in first) for index in range(len(columns))]
    on_screen = out.isatty()
    widths = _fitted(widths) if on_screen else [min(width, WIDEST_PADDING) for width in widths]

    def aligned(text: str, width: int, right: bool) -> str:
        room = width - cell_len(text)
        if room < 0 and on_screen and width >= NARROWEST_CUT_COLUMN:
            return set_cell_size(text, width - 1) + "…"
        return " " * room + text if right else text + " " * room

    for cells in chain([header, ["-" * width for width in widths]], shown, map(_table_cells, rows)):
        out.write(GAP.join(map(aligned, cells, widths, numeric)).rstrip() + "\n")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _table_cells(row: Row) -> list[str]:
    return [for_terminal(_table_text(value)).replace("\n", "\\n").replace("\t", " ") for value in row]


def _table_text(value: object) -> str:
    match value:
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
