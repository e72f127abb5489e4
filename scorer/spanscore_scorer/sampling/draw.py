"""Draws a sample in SQL.

Each trace or session has a fixed number between 0 and 1, a hash of its id, and is taken if that lies below its rate.
So any two samples are nested, and a case's chance of being in either is the larger of its two rates. The hash is not
the one that applications sample by, so that their rate and ours multiply.
"""

from collections.abc import Collection, Sequence

from msgspec import json

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case
from spanscore_scorer.sampling.design import Chance, Sample
from spanscore_scorer.sampling.dimensions import METADATA, metadata_value

NUMBER = "(md5_number('spanscore sample ' || unit) >> 75)::UBIGINT / 2 ** 53"

# Strata share the sample equally, and what a small one cannot use goes to the others. Their rates are rounded so that
# they do not move with every new trace. A limit is priority sampling: the first priority left out sets the chances.
_DRAW = """
WITH
frame AS {materialized} ({frame}),
units AS {materialized} (SELECT *, {number} AS number, if(failed, {failures}, 1) AS favour FROM {units}),
strata AS (SELECT stratum, count(*) AS size FROM units GROUP BY stratum),
shares AS (
    SELECT ({rate} * sum(size) OVER () - sum(size) OVER smaller + size) / count(*) OVER larger AS share
    FROM strata
    WINDOW smaller AS (ORDER BY size, stratum), larger AS (ORDER BY size DESC, stratum DESC)
),
rated AS NOT MATERIALIZED ({rated}),
cutoff AS (SELECT {cutoff} AS priority),
drawn AS (
    SELECT rated.*, least(1, favour * stratum_rate, priority * favour / size) AS rate
    FROM rated, cutoff
    WHERE number < favour * stratum_rate AND number * size / favour < priority
)
{result}
"""
_EVENLY = "SELECT *, 1 AS size, {rate} AS stratum_rate FROM units"
_STRATIFIED = """
    SELECT units.*, size, stratum_rate
    FROM units JOIN (
        SELECT *, printf('%.1e', least(1, (SELECT max(share) FROM shares) / size))::DOUBLE AS stratum_rate FROM strata
    ) USING (stratum)
"""
_CUTOFF = """coalesce(
    (SELECT number * size / favour FROM rated WHERE isfinite(favour) ORDER BY 1 LIMIT 1 OFFSET {limit}), 'inf'
)"""
_SESSIONS = """(
    SELECT unit, arg_min(stratum, (first_us, case_id)) AS stratum, bool_or(failed) AS failed FROM frame GROUP BY unit
)"""


def draw_sql(frame: str, sample: Sample, *, shared_units: bool) -> str:
    """The rows of the query `frame` that the sample takes, with their `rate`.

    The frame has `case_id`, `unit` (the id that is hashed), `stratum`, `failed` and `first_us`. Unless `shared_units`,
    each row is a unit of its own.
    """
    if sample.takes_all:
        return f"SELECT *, 1::DOUBLE AS rate FROM ({frame})"
    rate = _double(sample.rate)
    return _DRAW.format(
        frame=frame,
        materialized="MATERIALIZED" if shared_units or sample.strata or sample.limit else "NOT MATERIALIZED",
        number=NUMBER,
        rate=rate,
        failures=_double(sample.failures),
        units=_SESSIONS if shared_units else "frame",
        rated=(_STRATIFIED if sample.strata else _EVENLY).format(rate=rate),
        cutoff=_CUTOFF.format(limit=int(sample.limit)) if sample.limit else "'inf'::DOUBLE",
        result="SELECT frame.*, rate FROM frame JOIN drawn USING (unit)" if shared_units else "FROM drawn",
    )


def _double(number: float) -> str:
    return f"'{float(number)}'::DOUBLE"


def draw_cases(cases: Sequence[Case], sample: Sample, failed: Collection[str] = ()) -> dict[str, Chance]:
    """The ids of the cases that the sample takes, as the same ids would be taken from a store.

    Strata are keys of the cases' metadata. `failed` are the ids of those that failed a free metric.
    """
    import duckdb

    keys = [name.removeprefix(METADATA) for name in sample.strata]
    if absent := [key for key in keys if all(metadata_value(case.metadata, key) is None for case in cases)]:
        raise SpanscoreError(f"no case has the key {absent[0]!r} to stratify by")
    rows = [
        {
            "case_id": case.id,
            "unit": (sample.by_session and (case.session_id or case.metadata.get("session_id"))) or case.id,
            "stratum": repr([metadata_value(case.metadata, key) for key in keys]),
            "failed": bool(case.error) or case.id in failed,
            "first_us": position,
        }
        for position, case in enumerate(cases)
    ]
    row_type = "STRUCT(case_id VARCHAR, unit VARCHAR, stratum VARCHAR, failed BOOLEAN, first_us BIGINT)"
    query = draw_sql(f"SELECT unnest(?::JSON::{row_type}[], recursive := true)", sample, shared_units=sample.by_session)
    with duckdb.connect() as con:
        drawn = con.execute(f"SELECT case_id, rate FROM ({query})", [json.encode(rows).decode()]).fetchall()
    return {case_id: Chance(rate, upstream=1.0) for case_id, rate in drawn}
