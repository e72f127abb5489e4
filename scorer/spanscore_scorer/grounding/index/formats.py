"""Finds the data in a passage: JSON, Python's repr, XML, CSV, aligned columns, `key: value` lines, Markdown tables."""

import ast
import csv
import re
import warnings
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from xml.etree import ElementTree

from msgspec import DecodeError, json

from spanscore_scorer.grounding.text.tables import take_tables

_OBJECT_REPR = re.compile(r"[A-Z]\w*\(\w+=.*\)", re.S)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,9})?")
_CSV_HEADER = re.compile(r'"?\w[\w ]*"?([,\t])(?!\d{3}\b)"?\w[\w ]*"?(?:\1"?\w[\w ]*"?)*')
_COLUMN_GAP = re.compile(r" {2,}")
_KEY_AND_VALUE = re.compile(r"([\w-]+(?: [\w-]+){0,3}):(?: +(.+))?")
_TIME_IN_DIGITS = re.compile(
    r"(?P<seconds>[12][0-9]{9})(?:[0-9]{3}|\.[0-9]+)?|(?P<year>(?:19|20)[0-9]{2})(?P<month>0[1-9]|1[0-2])(?P<day>[0-3][0-9])"
)
_DATE_PART = re.compile("(year|month|day)$", re.I | re.A)
_NAMES_A_TIME = re.compile(
    r"(?i:time|date|created|modified|expir|period|start|sunrise|sunset|deadline)|(?:^|_)(?:at|on|ts|dt|end|due)$|(?:At|On)$"
)


def read_passage(text: str, *, is_result: bool) -> tuple[str, Any]:
    """Its prose, and its data or None. Only a tool's result is tried as the formats that prose can resemble."""
    data = parse_data(text)
    if data is None and is_result:
        text = text.strip()
        lines = [line.rstrip() for line in text.splitlines() if line.strip()]
        data = _xml(text) or (len(lines) > 1 and (_outline(lines) or _table(lines))) or None
    if data is not None:
        return "", _with_named_columns(data)
    prose, rows = take_tables(text)
    return prose, [{name: _scalar(cell) for name, cell in row.items()} for row in rows] or None


def _with_named_columns(data: Any) -> Any:
    """Database clients give the names once, beside rows that are plain lists."""
    match data:
        case {"columns": [str(), *_] as names, **rest}:
            for key, rows in rest.items():
                if isinstance(rows, list) and all(isinstance(row, list) and len(row) == len(names) for row in rows):
                    return rest | {key: [dict(zip(map(str, names), row, strict=True)) for row in rows]}
    return data


def dated(key: str, value: Any) -> Any:
    """Many APIs give a time as digits alone: 20270314, or the seconds or milliseconds since 1970."""
    if not (found := _TIME_IN_DIGITS.fullmatch(str(value))) or not _NAMES_A_TIME.search(key):
        return value
    if found["seconds"]:
        return f"{datetime.fromtimestamp(int(found['seconds']), UTC):%Y-%m-%dT%H:%M:%SZ} ({value})"
    return f"{found['year']}-{found['month']}-{found['day']} ({value})"


def date_from_parts(fields: list[tuple[str, Any]]) -> str:
    """The date that fields such as `exp_month` and `exp_year` give together, or nothing."""
    parts = {found[1].lower(): str(given) for key, given in fields if (found := _DATE_PART.search(key))}
    date = "-".join(parts[name].zfill(2) for name in ("year", "month", "day") if name in parts)
    return date if "month" in parts and re.fullmatch(r"[12][0-9]{3}-[01][0-9](?:-[0-3][0-9])?", date) else ""


def parse_data(text: str) -> dict[Any, Any] | list[Any] | None:
    """An object or a list, in JSON or as Python prints it."""
    text = text.strip()
    if text[:2] + text[-2:] in ('"{}"', '"[]"'):  # encoded twice
        with suppress(DecodeError, UnicodeError):
            text = json.decode(text)
    if text[:1] + text[-1:] not in ("{}", "[]") and not _OBJECT_REPR.fullmatch(text):
        return None
    try:
        data = json.decode(text)
    except (DecodeError, RecursionError, UnicodeError):
        try:
            with warnings.catch_warnings(action="ignore"):
                data = _python_value(ast.parse(text, mode="eval").body)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
    return data if isinstance(data, dict | list) else None


def _python_value(node: ast.expr) -> Any:
    """As `ast.literal_eval`, and also `Order(total=Decimal('4.50'), due=datetime.date(2025, 3, 14))`."""
    match node:
        case ast.Dict(keys, values):
            return {_python_value(key): _python_value(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.List(members) | ast.Tuple(members) | ast.Set(members):
            return list(map(_python_value, members))
        case ast.Call(ast.Attribute(attr="date" | "datetime"), [_, _, _, *_] as parts):
            year, month, day, *clock = map(ast.literal_eval, parts)
            return f"{year}-{month:02}-{day:02}" + (f"T{clock[0]:02}:{clock[1]:02}" if len(clock) > 1 else "")
        case ast.Call(args=[only], keywords=[]):
            return _python_value(only)
        case ast.Call(args=[], keywords=keywords):
            return {keyword.arg: _python_value(keyword.value) for keyword in keywords}
    return ast.literal_eval(node)


def _scalar(cell: str) -> Any:
    return json.decode(cell) if _NUMBER.fullmatch(cell) else cell


def _xml(text: str) -> Any:
    if text[:1] + text[-1:] != "<>" or "<!DOCTYPE" in text:  # which could declare entities that expand without bound
        return None
    try:
        root = ElementTree.fromstring(text)
        has_prose = any((each.tail or "").strip() or (len(each) and (each.text or "").strip()) for each in root.iter())
        return None if has_prose else {root.tag.rpartition("}")[2]: _element_value(root)}
    except (ElementTree.ParseError, RecursionError, ValueError):
        return None


def _element_value(element: ElementTree.Element) -> Any:
    text = (element.text or "").strip()
    members = defaultdict(list, {name: [_scalar(value)] for name, value in element.attrib.items()})
    for child in element:
        members[child.tag.rpartition("}")[2]].append(_element_value(child))
    if not members:
        return _scalar(text) if text else None
    if text:
        members["value"].append(_scalar(text))
    return {name: values[0] if len(values) == 1 else values for name, values in members.items()}


def _table(lines: list[str]) -> list[dict[str, Any]] | None:
    """CSV, or columns lined up with spaces, as command-line tools print them."""
    if header := _CSV_HEADER.fullmatch(lines[0]):
        try:
            names, *rows = csv.reader(lines, delimiter=header[1])
        except csv.Error:
            return None
    else:
        names, *rows = (_COLUMN_GAP.split(line.strip()) for line in lines if line == lines[0] or line.strip("-= "))
        if len(names) < 3:  # two columns are as often a list of keys and values, or sentences typed with two spaces
            return None
    if any(len(row) != len(set(names)) or len(row) != len(names) for row in rows):
        return None
    return [{name: _scalar(cell) for name, cell in zip(names, row, strict=True)} for row in rows]


def _outline(lines: list[str]) -> Any:
    """Indented `key: value` lines and `-` lists. A YAML parser would drop "#1042" as a comment, and repeated keys."""
    try:
        return _nested(lines, depth=0)
    except ValueError:
        return None


def _nested(lines: list[str], depth: int) -> Any:
    margin = _indent(lines[0])
    is_list = lines[0].startswith("- ", margin)
    entries: list[list[str]] = []
    for line in lines:
        if _indent(line) <= margin and (is_list or not line.lstrip().startswith("- ")):
            entries.append([])
        entries[-1].append(line)
    if depth > 8 or (is_list and not all(first.startswith("- ", margin) for first, *_ in entries)):
        raise ValueError("not an outline")
    if is_list:
        items = [[first.replace("-", " ", 1), *rest] for first, *rest in entries]
        return [_nested(item, depth + 1) if item[1:] or not depth else _scalar(item[0].strip()) for item in items]
    records: list[dict[str, Any]] = [{}]
    for first, *rest in entries:
        pair = _KEY_AND_VALUE.fullmatch(first.strip())
        if not pair or (pair[2] and rest):
            raise ValueError("not an outline")
        if pair[1] in records[-1]:
            records.append({})
        records[-1][pair[1]] = _nested(rest, depth + 1) if rest else _scalar(pair[2] or "")
    return records if len(records) > 1 else records[0]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
