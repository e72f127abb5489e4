"""Keeps scores in the store, and reads them back."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection
from msgspec import json, structs

from spanscore_collector.case import Case
from spanscore_collector.store import tables
from spanscore_collector.store.tables import IN_JSON_LIST, json_list
from spanscore_scorer.result import PROVISIONAL_KEY, Score, is_provisional
from spanscore_scorer.sampling.design import Chance

Rates = dict[tuple[str, str, str], float]
"""Sample rates by case id, metric and method."""

_CONVERTED = ("span_ids", "details", "settings")
_PLAIN = [name for name in Score.__struct_fields__ if name not in _CONVERTED]
_CHANCE = ("sample_rate", "inclusion_probability", "by_session")
_COLUMNS = [*_PLAIN, *_CONVERTED, "start_time", "scored_at", "run_id", *_CHANCE]
_NOT_IN_SAMPLE = (None, None, None)

_plain_values = attrgetter(*_PLAIN)
_encode = json.Encoder(enc_hook=str).encode
_key = attrgetter("case_id", "metric", "method")


class _Stored(NamedTuple):
    rowid: int
    status: str
    case_digest: str
    expected_digest: str | None
    chance: tuple[Any, ...]


def load_scores(con: DuckDBPyConnection, condition: str, params: Sequence[object] = ()) -> list[Score]:
    """The scores that meet a condition on the columns of `score_rows`, stale ones too."""
    columns = ", ".join([*_PLAIN, *_CONVERTED])
    rows = con.execute(f"SELECT {columns} FROM score_rows WHERE {condition}", params).fetchall()
    settings = {text: json.decode(text) for text in {row[-1] for row in rows}}
    return [
        Score(
            **dict(zip(_PLAIN, row, strict=False)),
            span_ids=tuple(row[-3]),
            details=row[-2] and json.decode(row[-2]),
            settings=settings[row[-1]],
        )
        for row in rows
    ]


def scores_of(con: DuckDBPyConnection, cases: Sequence[Case]) -> list[Score]:
    """The stored scores of these cases, outside any run."""
    return load_scores(con, *_about(cases))


def stored_score(con: DuckDBPyConnection, case_id: str, metric: str, method: str) -> Score | None:
    """Outside any run."""
    found = load_scores(con, "case_id = ? AND metric = ? AND method = ? AND run_id IS NULL", [case_id, metric, method])
    return found[0] if found else None


def _about(cases: Sequence[Case]) -> tuple[str, list[object]]:
    condition = f"run_id IS NULL AND case_id {IN_JSON_LIST}"
    params: list[object] = [json_list([case.id for case in cases])]
    if starts := [case.start_ns for case in cases if case.start_ns is not None]:
        condition += " AND start_time BETWEEN ? AND ?"  # lets DuckDB skip the rest of the table
        params += [tables.timestamp(min(starts)), tables.timestamp(max(starts))]
    return condition, params


def partial_rates(con: DuckDBPyConnection, cases: Sequence[Case]) -> Rates:
    """The sample rate of each stored score that was not certain to be made."""
    condition, params = _about(cases)
    rows = con.execute(
        "SELECT case_id, metric, method, coalesce(sample_rate, 0) FROM score_rows "
        f"WHERE sample_rate IS DISTINCT FROM 1 AND {condition}",
        params,
    ).fetchall()
    return {(case_id, metric, method): rate for case_id, metric, method, rate in rows}


def raise_rates(con: DuckDBPyConnection, scores: Sequence[Score], chances: Mapping[str, Chance]) -> None:
    """For stored scores that a later sample would also have made. Samples are nested, so the larger rate holds."""
    names = ("case_id", "metric", "method", *_CHANCE)
    rows = [(score.case_id, score.metric, score.method, *_values(chances[score.case_id])) for score in scores]
    con.execute(
        f"""
        UPDATE score_rows s SET {", ".join(f"{name} = later.{name}" for name in _CHANCE)}
        FROM (SELECT unnest(?::JSON::STRUCT(
            case_id VARCHAR, metric VARCHAR, method VARCHAR,
            sample_rate DOUBLE, inclusion_probability DOUBLE, by_session BOOLEAN
        )[], recursive := true)) later
        WHERE s.run_id IS NULL AND s.case_id = later.case_id AND s.metric = later.metric AND s.method = later.method
            AND coalesce(s.sample_rate, 0) < later.sample_rate
        """,
        [_encode([dict(zip(names, row, strict=True)) for row in rows]).decode()],
    )


def _values(chance: Chance) -> tuple[float, float | None, bool]:
    return chance.rate, chance.inclusion_probability, chance.by_session


def save_scores(
    con: DuckDBPyConnection,
    cases: Sequence[Case],
    scores: Sequence[Score],
    *,
    run_id: str | None = None,
    chances: Mapping[str, Chance] | None = None,
) -> int:
    """Each replaces the one for the same case, metric, method and run, but an error replaces no verdict that is fresh.

    Returns how many errors were withheld for that reason.

    `chances` are by case id, and a case that has none counts towards no rate. Without them every case was certain.
    """
    if chances is None:
        chances = {} if run_id else {score.case_id: Chance() for score in scores}
    drawn = {case_id: _values(chance) for case_id, chance in chances.items()}
    if run_id is None:
        scores = [_keyed_apart(score) if is_provisional(score) else score for score in scores]
    now = datetime.now(UTC)
    starts = {case.id: tables.timestamp(case.start_ns) for case in cases if case.start_ns is not None}
    stored = _stored(con, scores, run_id)
    withheld = [score for score in scores if score.status == "error" and _stands(stored.get(_key(score)), score)]
    if withheld:
        _note_withheld(con, withheld, starts, chances)
        spared = set(map(_key, withheld))
        scores = [score for score in scores if _key(score) not in spared]
    if rowids := [stored[key].rowid for key in map(_key, scores) if key in stored]:
        con.execute(
            "DELETE FROM score_rows WHERE rowid IN (SELECT unnest(?::JSON::BIGINT[]))", [_encode(rowids).decode()]
        )

    def chance_of(score: Score) -> tuple[Any, ...]:
        """New settings or a second try do not undo the sample that the unchanged case was in."""
        latest = drawn.get(score.case_id, _NOT_IN_SAMPLE)
        old = stored.get(_key(score)) if stored else None
        was_likelier = old and old.case_digest == score.case_digest and (old.chance[0] or 0) > (latest[0] or 0)
        return old.chance if old and was_likelier else latest

    settings: dict[str, Any] = {score.metric_key: score.settings for score in scores}
    settings = {key: _encode(value).decode() for key, value in settings.items()}
    rows = (
        (
            *_plain_values(score),
            list(score.span_ids),
            (score.details and _encode(score.details).decode()) or None,
            settings[score.metric_key],
            starts.get(score.case_id),
            now,
            run_id,
            *chance_of(score),
        )
        for score in scores
    )
    tables.insert_rows(con, "score_rows", rows, columns=_COLUMNS)
    return len(withheld)


def _keyed_apart(score: Score) -> Score:
    return structs.replace(score, metric_key=PROVISIONAL_KEY + score.metric_key)


def _stored(con: DuckDBPyConnection, scores: Sequence[Score], run_id: str | None) -> dict[tuple[str, ...], _Stored]:
    """The rows about the same cases, by case id, metric and method."""
    # A late span can move a case's start, so no range of time narrows this search. It is made once for all metrics.
    in_run, params = ("run_id IS NULL", []) if run_id is None else ("run_id = ?", [run_id])
    found = con.execute(
        f"SELECT case_id, metric, method, rowid, status, case_digest, expected_digest, {', '.join(_CHANCE)} "
        f"FROM score_rows WHERE {in_run} AND case_id {IN_JSON_LIST}",
        [*params, json_list(list({score.case_id for score in scores}))],
    ).fetchall()
    return {row[:3]: _Stored._make((*row[3:7], row[7:])) for row in found}


def _stands(old: _Stored | None, error: Score) -> bool:
    if old is None or old.status == "error" or old.case_digest != error.case_digest:
        return False
    return error.expected_digest in (None, old.expected_digest)


def _note_withheld(
    con: DuckDBPyConnection, errors: Sequence[Score], starts: Mapping[str, datetime], chances: Mapping[str, Chance]
) -> None:
    """The verdicts that stand were drawn by this sample too."""
    if drawn := [error for error in errors if error.case_id in chances]:
        raise_rates(con, drawn, chances)
    marks = json_list([error.case_digest + error.metric_key for error in errors])
    con.execute(f"DELETE FROM withheld_errors WHERE case_digest || metric_key {IN_JSON_LIST}", [marks])
    own = ("case_digest", "metric_key", "method", "trace_id", "session_id")
    columns = {
        **{name: [getattr(error, name) for error in errors] for name in own},
        "scored_at": [datetime.now(UTC)] * len(errors),
        "sample_rate": [chances[error.case_id].rate if error.case_id in chances else None for error in errors],
        "start_time": [starts.get(error.case_id) for error in errors],
    }
    tables.insert(con, "withheld_errors", columns)
