"""Keeps scores in the store, and reads them back."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore_collector.case import Case
from spanscore_collector.store import tables
from spanscore_scorer.result import Score

_CONVERTED = ("span_ids", "details", "settings")
_PLAIN = [name for name in Score.__struct_fields__ if name not in _CONVERTED]
_COLUMNS = [*_PLAIN, *_CONVERTED, "start_time", "scored_at", "run_id", "inclusion_probability"]

_plain_values = attrgetter(*_PLAIN)
_encode = json.Encoder(enc_hook=str).encode


def json_list(values: Sequence[str]) -> str:
    """A parameter for `IN_JSON_LIST`. DuckDB takes a long list many times faster as JSON than as Python objects."""
    return _encode(values).decode()


IN_JSON_LIST = "IN (SELECT unnest(?::JSON::VARCHAR[]))"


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
    condition = f"run_id IS NULL AND case_id {IN_JSON_LIST}"
    params: list[object] = [json_list([case.id for case in cases])]
    if starts := [case.start_ns for case in cases if case.start_ns is not None]:
        condition += " AND start_time BETWEEN ? AND ?"  # lets DuckDB skip the rest of the table
        params += [tables.timestamp(min(starts)), tables.timestamp(max(starts))]
    return load_scores(con, condition, params)


def save_scores(
    con: DuckDBPyConnection,
    cases: Sequence[Case],
    scores: Sequence[Score],
    *,
    run_id: str | None = None,
    probabilities: Mapping[str, float | None] | None = None,
) -> None:
    """Each replaces the one for the same case, metric, method and run. `probabilities` are by case id."""
    replaced: dict[tuple[str, str], list[str]] = {}
    for score in scores:
        replaced.setdefault((score.metric, score.method), []).append(score.case_id)
    for (metric, method), case_ids in replaced.items():
        con.execute(
            "DELETE FROM score_rows "
            f"WHERE metric = ? AND method = ? AND run_id IS NOT DISTINCT FROM ? AND case_id {IN_JSON_LIST}",
            [metric, method, run_id, json_list(case_ids)],
        )
    now, probabilities = datetime.now(UTC), probabilities or {}
    starts = {case.id: tables.timestamp(case.start_ns) for case in cases if case.start_ns is not None}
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
            probabilities.get(score.case_id),
        )
        for score in scores
    )
    tables.insert_rows(con, "score_rows", rows, columns=_COLUMNS)
