"""Reads a JSONL, JSON, CSV or YAML file into rows that remember where they stood.

A CSV file may use commas, semicolons, tabs or bars, and may have title lines and blank rows. An empty cell is a field
left out. Encodings other than UTF-8 and UTF-16 are refused, since they can only be guessed.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from spanscore.errors import SpanscoreError
from spanscore_scorer.files import adk
from spanscore_scorer.files.nested import column_rows, unnested

MAX_FILE_BYTES = 512 * 2**20
CSV_DELIMITERS = ",;\t|"
CSV_TITLE_LINES = 20


class Row(NamedTuple):
    place: str
    """Such as "goldens.csv, line 4": the start of an error message."""
    fields: Any


class Cell(str):
    """Text from a CSV file, which has no lists: a field that wants one may split or parse it."""


@lru_cache(maxsize=1024)
def field_name(header: str) -> str:
    """ "Expected Output" and "expectedOutput" both give expected_output."""
    return re.sub(r"[\s_-]+|(?<=[a-z])(?=[A-Z])", "_", header.strip()).lower()


def read_rows(path: Path, known: Collection[str]) -> list[Row]:
    return list(iter_rows(path, known))


def iter_rows(path: Path, known: Collection[str]) -> Iterator[Row]:
    """`known` holds the field names by which a CSV file's header is found."""
    readers: dict[str, Callable[[str], Iterator[tuple[str, Any]]]] = {
        **dict.fromkeys([".jsonl", ".ndjson", ".json"], _json_rows),
        **dict.fromkeys([".csv", ".tsv"], lambda text: _csv_rows(text, known)),
        **dict.fromkeys([".yaml", ".yml"], _yaml_rows),
    }
    reader = readers.get(path.suffix.lower())
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise SpanscoreError(f'{path}: a workbook cannot be read; save the sheet as CSV (in Excel, "CSV UTF-8")')
    if reader is None:
        raise SpanscoreError(f"{path}: cannot tell the format; the name should end in one of {', '.join(readers)}")
    is_empty = True
    try:
        for place, fields in reader(_text(path)):
            is_empty = False
            yield Row(f"{path}, {place}", fields)
    except OSError as error:
        raise SpanscoreError(f"cannot read {path}: {error.strerror}") from error
    except RecursionError as error:
        raise SpanscoreError(f"{path}: values are nested too deeply") from error
    except ValueError as error:
        raise SpanscoreError(f"{path}: {error}") from error
    if is_empty:
        raise SpanscoreError(f"{path} has no rows")


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"larger than {MAX_FILE_BYTES // 2**20} MB; split it")
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f'line {line} is not UTF-8; save the file as UTF-8 (in Excel, "CSV UTF-8")') from error


def _json_rows(text: str) -> Iterator[tuple[str, Any]]:
    """JSON values one after another, so JSON lines and one indented array read alike."""
    decoder = json.JSONDecoder(parse_constant=lambda _: None)  # pandas writes NaN for an empty cell
    next_value = re.compile(r"[^\s\ufeff]").search
    end, line = 0, 1
    while found := next_value(text, end):
        line, is_first = line + text.count("\n", end, found.start()), end == 0
        try:
            value, end = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            within = "" if error.lineno == line else f" in the value that starts on line {line}"
            raise ValueError(f"line {error.lineno}, column {error.colno}: bad JSON{within}: {error.msg}") from error
        if is_first and not next_value(text, end):
            value = column_rows(value) or value
        yield from _listed(value, f"line {line}")
        line += text.count("\n", found.start(), end)


def _yaml_rows(text: str) -> Iterator[tuple[str, Any]]:
    from spanscore_scorer.files.yaml_documents import load_documents

    for number, document in enumerate(load_documents(text), 1):
        if document is not None:
            yield from _listed(document, f"document {number}")


def _listed(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    """The rows of a list, of a list under "goldens" or "cases", or the value as one row."""
    if isinstance(value, dict):
        value = next((value[key] for key in ("goldens", "cases", "test_cases") if key in value), value)
    if isinstance(value, dict) and value.keys() == {"examples"}:  # LlamaIndex's; beside other keys it is a row's note
        value = value["examples"]
    if isinstance(value, dict) and (cases := adk.eval_cases(value)) is not None:
        value = cases
    if isinstance(value, list):
        yield from ((f"row {number}", adk.as_golden(unnested(row))) for number, row in enumerate(value, 1))
    else:
        yield place, adk.as_golden(unnested(value))


def _csv_rows(text: str, known: Collection[str]) -> Iterator[tuple[str, Any]]:
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = io.StringIO(text, newline="").readlines()
    title_lines, delimiter = _find_header(lines[:CSV_TITLE_LINES], known)
    reader = csv.reader(lines[title_lines:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = title_lines + 1
    try:
        header = [name.strip() for name in next(reader)]
        if twice := [name for name, count in Counter(map(field_name, filter(None, header))).items() if count > 1]:
            raise ValueError(f"line {line}: the column {twice[0]} appears twice")
        line = title_lines + reader.line_num + 1
        for raw in reader:
            cells = [Cell(cell.strip()) for cell in raw]
            if any(cells[len(header) :]):
                raise ValueError(f"line {line} has more cells than the header; quote text that holds {delimiter!r}")
            if any(cells) and cells != header:
                yield f"line {line}", {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
            line = title_lines + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: bad CSV, probably an unclosed quote: {error}") from error


def _find_header(lines: list[str], known: Collection[str]) -> tuple[int, str]:
    """The first line and delimiter that give the most known column names."""

    def names_found(choice: tuple[int, str]) -> int:
        cells = lines[choice[0]].split(choice[1])
        names = [field_name(cell.strip().strip('"')) for cell in cells]
        return sum(name in known or (name in ("query", "prompt") and "input" in known) for name in names)

    best = max(((at, mark) for at in range(len(lines)) for mark in CSV_DELIMITERS), key=names_found, default=None)
    if best is None or not names_found(best):
        wanted = " or ".join(name for name in ("case_id", "input", "scenario", "messages") if name in known)
        raise ValueError(f"found no header row; one column should be named {wanted}")
    return best
