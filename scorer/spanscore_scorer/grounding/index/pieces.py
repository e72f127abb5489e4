"""Cuts a passage into pieces that can be shown alone: sentences, and records under what they belong to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from spanscore_scorer.grounding.evidence import EvidencePassage
from spanscore_scorer.grounding.index.formats import date_from_parts, dated, parse_data, read_passage
from spanscore_scorer.grounding.text.notation import in_english_notation, with_decimal_points
from spanscore_scorer.grounding.text.sentences import split_sentences
from spanscore_scorer.grounding.text.units import UNITS, Unit, unit_in_key
from spanscore_scorer.grounding.text.values import Value, find_values
from spanscore_scorer.grounding.text.words import WORD, terms_in

NAMES_UNIT = re.compile("currency|unit", re.I)

_LONGEST = 260  # characters of a record that stay together
_LONGEST_HEAD = 150
_DEEPEST = 12
_TOKEN = re.compile(r"[^\W\d_]{1,10}|\d{1,4}|[^\s_]")
_HEADING = re.compile(r"#{1,6} .*|.{1,120}:\**")
_DECORATION = re.compile(r"\*\*|__|`")


@dataclass(eq=False, slots=True)
class Piece:
    text: str
    passage: EvidencePassage
    parent: "Piece | None"
    """What must be shown with it: its record, its heading or the call that returned it."""
    fields: list[tuple[str, Any]] = field(default_factory=list)
    """The keys and plain values of a record. Prose has none."""
    rows: int = 0
    """For the head of a list, its length."""
    values: list[Value] = field(init=False)
    keys: frozenset[str] = field(init=False)
    """Its terms, and the keys of its values."""
    size: int = field(init=False)
    """About as many as its tokens."""
    place: int = 0
    """In the order of arrival."""
    successor: "Piece | None" = None
    """The head of a later result about the same record."""

    def __post_init__(self) -> None:
        if self.fields:
            self.values = [*_field_values(self.fields)]
        else:
            self.values = [*find_values(with_decimal_points(self.text) if self.passage.is_foreign else self.text)]
        if self.passage.is_foreign and (rewritten := in_english_notation(self.text)) != self.text:
            self.values += [value for value in find_values(rewritten) if value.text not in self.text]
        self.keys = frozenset(terms_in(self.text)).union(*(value.keys for value in self.values))
        self.size = len(_TOKEN.findall(self.text))

    @property
    def lineage(self) -> Iterator["Piece"]:
        piece: Piece | None = self
        while piece:
            yield piece
            piece = piece.parent

    @property
    def categories(self) -> Iterator[tuple[str, set[str]]]:
        """The keys and terms of the fields that hold a name or a state."""
        for key, given in self.fields:
            if isinstance(given, str) and len(given) <= 40 and (terms := set(terms_in(given))):
                yield key, terms

    def unit_of_kind(self, like: Unit) -> Unit | None:
        """The one that a field such as `currency` gives for the record's bare numbers."""
        named = (field for each in self.lineage for key, field in each.fields if NAMES_UNIT.search(key))
        units = [unit for field in named if (unit := UNITS.get(str(field).lower())) and unit.family == like.family]
        return like if like in units else next(iter(units), None)


def cut(passage: EvidencePassage, call: Piece | None = None) -> list[Piece]:
    """Parents come before their children. `call` is the piece of the call whose result this is."""
    prose, data = read_passage(passage.text, is_result=passage.source == "tool_result")
    if passage.source == "tool_call":
        return [_call("Called {} ({}):", passage, passage.text)]
    if passage.source == "tool_error":
        call = _call("The call to {} ({}) failed:", passage, passage.arguments)
    elif passage.source == "user":
        call = Piece("User:", passage, None)
    own = [call] if call and call.passage is passage else []
    records = _records("", data, passage, call, 0) if data is not None else ()
    return [*own, *_prose(prose, passage, call), *records]


def _call(form: str, passage: EvidencePassage, arguments: str) -> Piece:
    given = parse_data(arguments) or arguments.strip("{}")
    text = form.format(_spaced(passage.name or "a tool"), _inline(given, 0)[: 2 * _LONGEST]).replace(" ()", "")
    return Piece(text, passage, None, list(_fields("", given, 0)))


def _prose(text: str, passage: EvidencePassage, parent: Piece | None) -> Iterator[Piece]:
    section = heading = parent
    for line in text.splitlines():
        is_section = line.startswith("#")
        for sentence in split_sentences(_DECORATION.sub("", line)):
            is_item = sentence.start > 0 and not line[0].isalnum()
            above = parent if is_section else heading if is_item else section
            piece = Piece(sentence.text, passage, above)
            yield piece
            if _HEADING.fullmatch(line.strip()) and not is_item:
                heading = piece
            if is_section and _HEADING.fullmatch(line.strip()):
                section = heading = piece


def _records(key: str, data: Any, passage: EvidencePassage, parent: Piece | None, depth: int) -> Iterator[Piece]:
    label = f"{_spaced(key)}: " if key else ""
    if depth > _DEEPEST or not _holds_rows(data, depth):
        text = _inline(data, depth)
        if len(text) <= _LONGEST or depth > _DEEPEST:
            yield Piece(f"{label}{text[: 4 * _LONGEST]};", passage, parent, list(_fields(key, data, depth)))
            return
    if isinstance(data, dict):
        yield from _large_object(label, data, passage, parent, depth)
    elif isinstance(data, list):
        yield (head := Piece(f"{label}{len(data)} listed:", passage, parent, rows=len(data)))
        for member in data:
            yield from _records("", member, passage, head, depth + 1)
    else:
        head_or_parent = Piece(label.strip(), passage, parent) if label else parent
        if label and head_or_parent:
            yield head_or_parent
        yield from _prose(str(data), passage, head_or_parent)


def _holds_rows(data: Any, depth: int) -> bool:
    """Then it is never one piece, in which one row's value would pass for another's."""
    if isinstance(data, list) and len(data) > 1 and isinstance(data[0], dict | list):
        return True
    members = data.values() if isinstance(data, dict) else data[:1] if isinstance(data, list) else ()
    return depth <= _DEEPEST and any(_is_table(member) or _holds_rows(member, depth + 1) for member in members)


def _is_table(data: Any) -> bool:
    members = list(data.values()) if isinstance(data, dict) else data if isinstance(data, list) else []
    return len(members) > 1 and all(isinstance(member, dict) for member in members)


def _large_object(
    label: str, data: dict[Any, Any], passage: EvidencePassage, parent: Piece | None, depth: int
) -> Iterator[Piece]:
    """Its first short fields are its head, which names it. The rest go under that."""
    short = {key: value for key, value in data.items() if _is_short(value)}
    runs: list[dict[Any, Any]] = [{}]
    length = 0
    for key in sorted(short, key=lambda key: short[key] is None):
        length += (added := len(str(key)) + len(str(short[key])) + 4)
        starts_nulls = short[key] is None and len(runs) == 1
        if (length > _LONGEST_HEAD or starts_nulls) and runs[-1]:
            runs.append({})
            length = added
        runs[-1][key] = short[key]
    rows = len(data) if _is_table(data) else 0
    head = parent
    for run in runs:
        if text := label + (f"{_inline(run, depth)};" if run else f"{rows} listed:" if rows else ""):
            yield (piece := Piece(text.strip(), passage, head, list(_fields("", run, depth)), rows))
            head, label = piece if run is runs[0] else head, ""
    for key, value in data.items():
        if key not in short:
            is_repeated = isinstance(value, dict) and key in value.values()  # records by their own ids
            yield from _records("" if is_repeated else str(key), value, passage, head, depth + 1)


def _is_short(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) <= 8 and all(not isinstance(each, dict | list) and len(str(each)) <= 30 for each in value)
    return not isinstance(value, dict) and len(str(value)) <= 100


def _inline(data: Any, depth: int) -> str:
    """Data as text with few tokens: no quotes, and words apart."""
    if isinstance(data, dict | list) and (not data or depth > 2 * _DEEPEST):
        return "…" if data else "none"
    if isinstance(data, dict):
        return ", ".join(
            f"{_spaced(str(key))} ({_inline(value, depth + 1)})"
            if value and isinstance(value, dict | list)
            else f"{_spaced(str(key))}: {_inline(dated(str(key), value), depth + 1)}"
            for key, value in data.items()
        )
    if isinstance(data, list):
        return ("; " if isinstance(data[0], dict | list) else ", ").join(_inline(each, depth + 1) for each in data)
    if isinstance(data, str):
        return " ".join(data.split())
    return "null" if data is None else str(data).lower().removesuffix(".0")


def _spaced(name: str) -> str:
    return " ".join(WORD.findall(name)).lower() if name.replace("_", "").isalpha() else name.replace("_", " ")


def _fields(key: str, data: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if not isinstance(data, dict | list):
        yield key, dated(key, data)
    elif depth <= 2 * _DEEPEST:
        if isinstance(data, list):
            yield "", len(data)
        for name, member in data.items() if isinstance(data, dict) else ((key, each) for each in data):
            yield from _fields(str(name), member, depth + 1)


def _field_values(fields: list[tuple[str, Any]]) -> Iterator[Value]:
    yield from find_values(date_from_parts(fields))
    for key, given in fields:
        yield from find_values(key.replace("_", " "))
        if given is not None and not isinstance(given, bool):
            unit = unit_in_key(tuple(word.lower() for word in WORD.findall(key)))
            for value in find_values(f"{given:.10f}".rstrip("0") if isinstance(given, float) else str(given)):
                yield value.of_field(key, unit)
