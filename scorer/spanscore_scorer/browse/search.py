"""Finds traces by their words, spans by their values, and stored ids among any texts."""

import re
from collections.abc import Collection

from duckdb import DuckDBPyConnection

from spanscore_collector.store.access.extents import Extent
from spanscore_collector.store.tables import IN_JSON_LIST, json_list, timestamp
from spanscore_scorer.browse.conditions import Condition, all_of

_TERM = re.compile(r'"([^"]+)"|(\S+)')
_SIGNS = re.compile(r"[\\.+*?()|\[\]{}^$]")
_VALUES = "array_to_string(attributes->>'$.*', ' ')"


def search(text: str | None, *, across_turns: bool = False) -> Condition:
    """Every word somewhere in the question, the answer or the name; or else an id. `across_turns` aggregates."""
    if not (text := (text or "").strip()):
        return all_of()
    shape = "bool_or({})" if across_turns else "{}"
    if re.fullmatch("[0-9a-fA-F]{32}", text):
        return Condition(shape.format("? IN (trace_id, lower(session_id), lower(user_id))"), [text.lower()])
    # Twice as fast as lowering each text.
    anywhere = " OR ".join(f"regexp_matches({name}, ?, 'i')" for name in ("name", "input", "output"))
    words = all_of(*(Condition(shape.format(anywhere), [_plain(term)] * 3) for term in _terms(text)))
    by_id = shape.format("starts_with(trace_id, lower(?)) OR ? IN (session_id, user_id)")
    return Condition(f"{by_id} OR {words.sql}", [text, text, *words.params])


def find_spans(con: DuckDBPyConnection, trace: Extent, text: str) -> list[str]:
    """The ids of those that have every word in their name, id, status, attributes, events or log records."""
    words = all_of(*(Condition("regexp_matches(said, ?, 'i')", [_as_encoded(term)]) for term in _terms(text)))
    query = f"""
        SELECT span_id FROM (
            SELECT span_id, string_agg(said, ' ') AS said FROM (
                SELECT span_id, concat_ws(' ', span_id, name, status_message, {_VALUES}, events) AS said
                FROM spans WHERE trace_id = ? AND start_time BETWEEN ? AND ?
                UNION ALL
                SELECT span_id, concat_ws(' ', body, {_VALUES}) FROM logs WHERE trace_id = ? AND time BETWEEN ? AND ?
            ) GROUP BY span_id
        ) WHERE span_id IS NOT NULL AND {words.sql}"""
    place = [trace.trace_id, timestamp(trace.first_ns), timestamp(trace.last_ns)]
    return [span_id for (span_id,) in con.execute(query, [*place, *place, *words.params]).fetchall()]


def stored_ids(con: DuckDBPyConnection, texts: Collection[str]) -> tuple[set[str], set[str]]:
    """Those of the texts that are the id of a trace, and those that are the id of a conversation."""

    def among(column: str, condition: str = "true") -> set[str]:
        query = f"SELECT DISTINCT {column} FROM traces WHERE {condition} AND {column} {IN_JSON_LIST}"
        return {found for (found,) in con.execute(query, [json_list(list(texts))]).fetchall()} if texts else set()

    return among("trace_id"), among("session_id", "is_case")


def _terms(text: str) -> list[str]:
    """Words, and phrases in quotes. The longest, which rule out the most, come first. A list ends a cut text in "…"."""
    found = (phrase or word for phrase, word in _TERM.findall(text.rstrip("… ") or text))
    return sorted(dict.fromkeys(found), key=len, reverse=True)


def _plain(term: str) -> str:
    return r"\s+".join(_SIGNS.sub(r"\\\g<0>", word) for word in term.split())


def _as_encoded(term: str) -> str:
    """An attribute often holds JSON, in which a sign or letter may be escaped."""

    def either(letter: str) -> str:
        if letter.isascii():
            return r"\\*" * (letter in '"/\\') + _plain(letter)
        cases = sorted({letter.lower(), letter.upper()})
        escapes = ("".join(rf"\\+u{unit}" for unit in one.encode("utf-16-be").hex(" ", 2).split()) for one in cases)
        return f"(?:{letter}|{'|'.join(escapes)})"

    return r"(?:\s|\\+[nrt])+".join("".join(map(either, word)) for word in term.split())
